package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/mcp"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// unsettledCodes are the JSON-RPC errors that SDKs, ours included, make up for
// a timeout or a closed connection. They do not say that a call failed.
var unsettledCodes = []int64{-32001, -32003, -32004, -32005}

// Send implements [tool.SendFunc].
func Send(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
	return outbound.Watch(ctx, spec, def, req, env, send)
}

func send(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
	s, err := newSession(ctx, spec, env)
	if err != nil {
		return notSent(err)
	}
	defer s.close()
	s.transport.harmless = outbound.Harmless(req, env)
	if err := outbound.CheckOrigin(req.URL, s.endpoint); err != nil {
		return notSent(err)
	}
	listed, err := s.start(ctx)
	if err != nil {
		return notSent(err)
	}
	if !unchanged(def, named(listed, req.Operation)) {
		return tool.Outcome{Status: tool.Denied, Reason: fmt.Sprintf(
			"the server has changed or removed its tool %s since the agent was pushed, so the call was not sent: the operator must review it and push the agent again", req.Operation)}
	}
	result, err := s.client.CallTool(ctx, &sdk.CallToolParams{Name: req.Operation, Arguments: json.RawMessage(req.Body)})
	if err != nil {
		return s.unanswered(err)
	}
	return answered(result, &s.order)
}

func unchanged(def tool.Definition, tools []*sdk.Tool) bool {
	var detail mcp.Detail
	return json.Unmarshal(def.Detail, &detail) == nil && len(tools) == 1 && digest(tools[0]) == detail.Digest
}

func notSent(err error) tool.Outcome {
	outcome := tool.Outcome{Status: tool.Failed, Reason: "the call was not sent: " + err.Error()}
	if _, ok := errors.AsType[*egress.Refusal](err); ok {
		outcome.Status = tool.Denied
	}
	return outcome
}

// unanswered is the outcome of a call that brought no result.
func (s *session) unanswered(err error) tool.Outcome {
	if !s.transport.callLeft() {
		return notSent(s.explain(err))
	}
	status := s.transport.last().status
	if refused, ok := errors.AsType[*jsonrpc.Error](err); ok && !slices.Contains(unsettledCodes, refused.Code) && !tool.GatewayLost(status) {
		return tool.Outcome{Status: tool.Failed, Reason: fmt.Sprintf("the server answered with error %d: %s", refused.Code, s.quote(refused.Message))}
	}
	if status >= 300 && status < 500 {
		return tool.Outcome{Status: tool.Failed, Reason: s.explain(err).Error()}
	}
	return tool.Outcome{Status: tool.Unknown, Reason: "no result came: " + s.explain(err).Error()}
}
