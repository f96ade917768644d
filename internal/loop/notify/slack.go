package notify

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
)

// slackTextLimit is under Slack's 3,000 characters for a block, even if every
// character is escaped.
const slackTextLimit = 550

var slackEscape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackMessage keeps whatever the model wrote in plain_text blocks, where
// Slack makes no links or mentions of it. Only the link's line has markup.
func slackMessage(d Message) []byte {
	type object = map[string]any
	plain := func(s string) object {
		shown := slackEscape.Replace(text.Cut(text.Visible(s), slackTextLimit))
		return object{"type": "section", "text": object{"type": "plain_text", "text": shown, "emoji": false}}
	}
	first := d.Record.Calls[slices.IndexFunc(d.Record.Calls, func(c run.CallRecord) bool { return c.ID == d.Call })]
	asked := slices.DeleteFunc(slices.Clone(d.Record.Calls), func(c run.CallRecord) bool { return !d.InBatch[c.ID] })
	headline, what := "Agent "+d.Record.Agent+" needs an approval.", "the whole request"
	id, url, details := first.Approval.ID, first.Approval.URL, []string{first.Request.Method + " " + first.Request.URL}
	var body string
	var abridged run.Summary
	if d.Asked != nil && len(asked) > 1 {
		headline, what = fmt.Sprintf("Agent %s needs an approval for %d requests.", d.Record.Agent, len(asked)), "all of them"
		id, url, details = d.Asked.ID, d.Asked.URL, append([]string{tally(asked)}, partLines(asked, true)...)
	} else if len(first.Request.Parts) > 0 {
		details = append(details, partLines([]run.CallRecord{first}, false)...)
	} else if json.Unmarshal(first.Request.Body, &body) == nil && strings.TrimSpace(body) != "" {
		details = append(details, body)
	} else if json.Unmarshal(first.Request.Body, &abridged) == nil {
		details = append(details, fmt.Sprintf("The body has %d bytes, which are not shown here.", abridged.Size))
	}
	blocks := []object{plain(headline)}
	for _, detail := range details {
		blocks = append(blocks, plain(detail))
	}

	link := "Decide with `cordon approve " + id + "`."
	if url != "" {
		link = fmt.Sprintf("<%s|Review %s and decide>.", slackEscape.Replace(url), what)
	}
	link += " It expires at " + first.Approval.ExpiresAt.Format("2006-01-02 15:04 MST") + "."
	blocks = append(blocks, object{"type": "section", "text": object{"type": "mrkdwn", "text": link, "verbatim": true}})
	return run.JSON(object{"text": slackEscape.Replace(headline) + " " + link, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

// partLines describes the first few parts of multipart bodies, and counts the rest.
func partLines(calls []run.CallRecord, onlyFiles bool) (lines []string) {
	const most = 10
	for _, c := range calls {
		for _, p := range c.Request.Parts {
			start := p.Start
			if p.Cut() {
				start += "…"
			}
			switch {
			case p.Binary:
				lines = append(lines, fmt.Sprintf("%s: the file %q, %d bytes, not text\n%s", p.Name, p.Filename, p.Size, start))
			case p.Filename != "":
				lines = append(lines, fmt.Sprintf("%s: the file %q, %d bytes\n%s", p.Name, p.Filename, p.Size, start))
			case !onlyFiles:
				lines = append(lines, fmt.Sprintf("%s = %q", p.Name, start))
			}
		}
	}
	if len(lines) > most {
		return append(lines[:most], fmt.Sprintf("… and %d more", len(lines)-most))
	}
	return lines
}

// tally counts requests by tool, method and host, in the order in which each first comes.
func tally(calls []run.CallRecord) string {
	var kinds []string
	counts := map[string]int{}
	for _, c := range calls {
		_, address, _ := strings.Cut(c.Request.URL, "://")
		host, _, _ := strings.Cut(address, "/")
		kind := fmt.Sprintf("%s to %s (%s)", c.Request.Method, host, c.Tool)
		if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%d × %s", counts[kind], kind)
	}
	return strings.Join(kinds, "\n")
}
