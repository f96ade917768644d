package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/sandbox"
)

const description = "Runs JavaScript or Python in a new sandbox with no network, and keeps nothing between calls. " +
	"Use it for arithmetic and for data too large to read. The last expression, or a top-level return, is the result. " +
	"Globals: input; run_input (the run's own input); artifacts (each listed call's whole body, or file, as text: parse it yourself); " +
	"and save(name, text or bytes), which keeps a file for the user."

const programs = `Code can call your other tools from %s, by the same names and with the same arguments, and gets each whole result. Prefer this for paging and for many calls.
JavaScript:
  const page = await tools.NAME({…});
  await Promise.all(page.body.map(item => tools.NAME({…})));
Python:
  page = await tools.NAME(key=value)
  await asyncio.gather(*(tools.NAME(…) for item in page["body"]))
Start all the writes together like that, never one await at a time, so that a person approves them at once. A call that does not succeed throws ToolError, with status, reason and result. Return a short summary.`

// Define implements tool.DefineFunc. It is here because it quotes the sandbox.
func Define(_ context.Context, spec agent.Tool, _ tool.Env) (tool.Catalog, error) {
	def, parts := tool.Definition{Name: spec.Name, Tool: spec.Name, Schema: run.JSON(json.RawMessage(code.ArgumentsSchema))}, []string{description}
	if len(spec.Tools) > 0 {
		parts = append(parts, fmt.Sprintf(programs, strings.Join(spec.Tools, " and ")))
		def.Detail = run.JSON(code.Detail{JournalBytes: map[string]int{
			string(sandbox.JavaScript): sandbox.JavaScript.JournalBytes(spec.JavaScript.MemoryMB),
			string(sandbox.Python):     sandbox.Python.JournalBytes(spec.Python.MemoryMB),
		}})
	}
	if names := spec.Secrets.Names; len(names) > 0 {
		parts = append(parts, "The global secrets holds "+strings.Join(names, ", ")+". Never print or return a secret.")
	}
	def.Description = strings.TrimSpace(strings.Join(append(parts, sandbox.JavaScript.Describe(), sandbox.Python.Describe(), spec.Description), "\n"))
	return tool.Catalog{Definitions: []tool.Definition{def}}, nil
}
