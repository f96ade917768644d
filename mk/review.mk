.PHONY: review-lines

# part prints a row: its name, and the lines of its files that are not blank, comments or imports.
define part
@printf '| %s | %s | %d |\n' "$(1)" "$$(echo '$(2)' | sed -E 's/[^ ]+/`&`/g; s/ /, /g')" \
	"$$(for path in $(2); do git ls-files ":(glob)$$path" ":(glob)$$path/*.go"; done | sort -u | grep '[.]go$$' | grep -v _test.go | xargs sed '/^import (/,/^)/d' | grep -cvE '^\s*(//.*)?$$')"
endef

review-lines: ## Count the lines that the promises rest on, as docs/security.md has them
	$(call part,May this call go now?,internal/core/run/claim.go internal/core/run/report.go internal/loop/attempt.go internal/loop/send.go)
	$(call part,Who decided what?,internal/core/run/approval.go internal/core/run/batch.go internal/core/run/state.go internal/front/service/decide.go internal/front/service/apply.go internal/front/service/approvals.go internal/front/service/caller.go)
	$(call part,What is stored together?,internal/core/ledger/update.go internal/core/ledger/calls.go internal/core/ledger/ledger.go)
	$(call part,What is the verdict?,internal/core/gate internal/core/rules)
	$(call part,What may a program ask for?,internal/loop/program.go internal/loop/code.go internal/core/run/program.go internal/tool/code/job.go)
	$(call part,Where can a connection go?,egress)
	$(call part,What does a tool send?,internal/tool/field.go internal/tool/outbound internal/tool/apicall internal/tool/connector internal/tool/mcp)
	$(call part,What can code reach?,internal/tool/code/worker/worker.go sandbox/journal.go sandbox/internal/isolate sandbox/internal/rewrite sandbox/internal/memory)
	$(call part,Can a secret come back?,internal/core/secret)
