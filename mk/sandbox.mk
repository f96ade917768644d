.PHONY: guests test-cpython

guests: ## Rebuild the interpreters from pinned sources (Debian or Ubuntu, micromamba, cargo)
	bash sandbox/guests/build.sh

test-cpython: ## Run CPython's own tests inside the sandbox (Debian or Ubuntu)
	bash sandbox/guests/build.sh cpython_tests
	CPYTHON_TESTS=$(CURDIR)/.cache/guests/cpython-tests.zip go test -tags cpython -count=1 -timeout 30m -v -run TestCPython ./sandbox
