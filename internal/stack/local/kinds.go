package local

import (
	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/anthropic"
	"github.com/cordon/cordon/internal/provider/bedrock"
	"github.com/cordon/cordon/internal/provider/openai"
	"github.com/cordon/cordon/internal/provider/script"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/browser/chromium"
	"github.com/cordon/cordon/internal/tool/kinds"
)

var providers = map[string]provider.Open{
	agent.Bedrock:   bedrock.Open,
	agent.Anthropic: anthropic.Open,
	agent.OpenAI:    openai.Open,
	agent.Script:    script.Open,
}

func tools(network egress.Policy) tool.Kinds {
	missing := func() error { _, err := chromium.Find(); return err }
	return kinds.All(kinds.Browser{Missing: missing, Visit: chromium.Browser{Network: network}.Visit})
}
