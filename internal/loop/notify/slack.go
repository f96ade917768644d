package notify

import (
	"encoding/json"
	"fmt"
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
func slackMessage(record *run.Record, c run.CallRecord) []byte {
	type object = map[string]any
	plain := func(s string) object {
		shown := slackEscape.Replace(text.Cut(text.Visible(s), slackTextLimit))
		return object{"type": "section", "text": object{"type": "plain_text", "text": shown, "emoji": false}}
	}
	headline := "Agent " + record.Agent + " needs an approval."
	blocks := []object{plain(headline), plain(c.Request.Method + " " + c.Request.URL)}
	var body string
	if json.Unmarshal(c.Request.Body, &body) == nil && strings.TrimSpace(body) != "" {
		blocks = append(blocks, plain(body))
	}

	link := "Decide with `cordon approve " + c.Approval.ID + "`."
	if c.Approval.URL != "" {
		link = fmt.Sprintf("<%s|Review the whole request and decide>.", slackEscape.Replace(c.Approval.URL))
	}
	link += " It expires at " + c.Approval.ExpiresAt.Format("2006-01-02 15:04 MST") + "."
	blocks = append(blocks, object{"type": "section", "text": object{"type": "mrkdwn", "text": link, "verbatim": true}})
	return run.JSON(object{"text": slackEscape.Replace(headline) + " " + link, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}
