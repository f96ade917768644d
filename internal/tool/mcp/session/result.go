package session

import (
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// maxAttachments bounds the files that one call adds to a run.
const maxAttachments = 16

// inertTypes may keep the media type that the server gave. HTML and SVG could run in a reviewer's browser.
var inertTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "audio/wav", "audio/mpeg", "audio/ogg"}

// result is all of a call's result but its body.
type result struct {
	IsError bool   `json:"is_error"`
	Text    string `json:"text,omitempty"` // where the body is something else
	Parts   []part `json:"parts,omitempty"`

	attachments []tool.Artifact
}

// part is content other than plain text.
type part struct {
	Type        string `json:"type"`
	URI         string `json:"uri,omitempty"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	MediaType   string `json:"media_type,omitempty"`
	Text        string `json:"text,omitempty"`
	Size        int    `json:"size,omitempty"`
	Attachment  int    `json:"attachment,omitempty"` // its place among the call's attachments, from 1
}

func answered(answer *sdk.CallToolResult, order *wireOrder) tool.Outcome {
	if answer.NeedsInput() || answer.InputRequests != nil || answer.RequestState != "" {
		return tool.Outcome{Status: tool.Failed, Reason: "the server asks for more input before it will finish this call, and there is no way to give it"}
	}
	r := result{IsError: answer.IsError}
	r.read(answer.Content)
	body := r.takeBody(answer.StructuredContent, order)
	outcome := tool.Outcome{
		Status:        tool.Succeeded,
		Result:        outbound.EncodeJSON(r),
		Artifact:      &body,
		ArtifactField: "body",
		Attachments:   r.attachments,
	}
	if answer.IsError {
		outcome.Status, outcome.Reason = tool.Failed, "the tool reported an error"
	}
	return outcome
}

func (r *result) read(contents []sdk.Content) {
	var texts []string
	for _, content := range contents {
		switch c := content.(type) {
		case *sdk.TextContent:
			texts = append(texts, c.Text)
		case *sdk.ImageContent:
			r.add(part{Type: "image", MediaType: c.MIMEType}, c.Data)
		case *sdk.AudioContent:
			r.add(part{Type: "audio", MediaType: c.MIMEType}, c.Data)
		case *sdk.ResourceLink:
			r.add(part{Type: "resource_link", URI: c.URI, Name: c.Name, Description: c.Description, MediaType: c.MIMEType}, nil)
		case *sdk.EmbeddedResource:
			if resource := c.Resource; resource != nil {
				r.add(part{Type: "resource", URI: resource.URI, MediaType: resource.MIMEType, Text: resource.Text}, resource.Blob)
			}
		}
	}
	r.Text = strings.Join(texts, "\n")
}

func (r *result) add(p part, data []byte) {
	if p.Size = len(data); p.Size > 0 && len(r.attachments) < maxAttachments {
		mediaType := tool.MediaType(p.MediaType)
		if !slices.Contains(inertTypes, mediaType) {
			mediaType = "application/octet-stream"
		}
		r.attachments = append(r.attachments, tool.Artifact{MediaType: mediaType, Data: data})
		p.Attachment = len(r.attachments)
	}
	r.Parts = append(r.Parts, p)
}

// takeBody moves out the part that code would want to read: the structured
// content, or else a lone text resource, or else the text.
func (r *result) takeBody(structured any, order *wireOrder) tool.Artifact {
	if data := order.encode(structured); string(data) != "null" {
		// Servers repeat structured content as text, for older clients.
		if spells([]byte(r.Text), structured) {
			r.Text = ""
		}
		return tool.Artifact{MediaType: outbound.JSON, Data: data}
	}
	source := &r.Text
	if len(r.Parts) == 1 && r.Parts[0].Text != "" {
		source = &r.Parts[0].Text
	}
	body := tool.Artifact{MediaType: "text/plain; charset=utf-8", Data: []byte(*source)}
	*source = ""
	if tool.HoldsJSON(body.MediaType, body.Data) {
		body.MediaType = outbound.JSON
	}
	return body
}
