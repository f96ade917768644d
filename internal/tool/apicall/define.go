// Package apicall is the api_call tool: an HTTP request that the model writes
// itself, below base_url or to a listed host.
package apicall

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// argumentsSchema has no enum for method, so that Prepare can accept any case.
const argumentsSchema = `{"type":"object","properties":{` +
	`"method":{"type":"string","description":"The HTTP method: GET to read; POST, PUT, PATCH or DELETE to change something."},` +
	`"url":{"type":"string","description":%s},` +
	`"query":{"type":["object","null"],"description":"Query parameters, as names and values."},` +
	`"body":{"description":"The request body: a JSON object, or text. Not for GET."},` +
	`"form":{"type":["object","null"],"description":"Instead of body: fields to send form-encoded."},` +
	`"multipart":{"type":["object","null"],"description":"Instead of body: fields and files to upload as multipart/form-data, as in ` +
	`{\"title\":\"Q3\",\"file\":{\"from\":\"report.csv\",\"filename\":\"q3.csv\"}}. from is as for body_from. A list repeats its field."},` +
	`"body_from":{"type":["string","null"],"description":"Instead of body: a file's name, or the id of a call from an earlier turn. The whole file or result is sent."}` +
	`},"required":%s,"additionalProperties":false}`

// Define is the tool.DefineFunc of api_call.
func Define(_ context.Context, spec agent.Tool, _ tool.Env) (tool.Catalog, error) {
	hosts := strings.Join(spec.Hosts, ", ")
	usage, url, required := "Makes one HTTP request.", "", `["method"]`
	switch {
	case spec.BaseURL == "":
		url, required = "A full URL on one of these hosts: "+hosts+".", `["method","url"]`
	case outbound.IsSecret(spec.BaseURL):
		url = "Leave it out to call this tool's own URL, or give a path to append to that URL."
	default:
		base, err := outbound.Shown(spec.BaseURL, "")
		if err != nil {
			return tool.Catalog{}, fmt.Errorf("base_url: %w", err)
		}
		base, _, _ = strings.Cut(base, "?")
		usage = "Makes one HTTP request to " + base + "."
		url = "A path that starts with /. It is appended to " + strings.TrimSuffix(base, "/") + "."
	}
	if spec.BaseURL != "" && hosts != "" {
		url += " Or a full URL on one of these hosts: " + hosts + "."
	}
	if spec.Auth != nil || len(tool.Secrets(spec)) > 0 {
		usage += " Credentials are added for you."
	}
	return tool.Catalog{Definitions: []tool.Definition{{
		Name:        spec.Name,
		Tool:        spec.Name,
		Description: strings.TrimSpace(strings.TrimSpace(spec.Description) + "\n" + usage + " Returns the status and the body."),
		Schema:      json.RawMessage(fmt.Sprintf(argumentsSchema, outbound.EncodeJSON(url), required)),
	}}}, nil
}
