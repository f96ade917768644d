.PHONY: lint

LINT_TOOLS := $(CURDIR)/.cache/lint
GOLANGCI_VERSION := v2.15.0
GOLANGCI_LINT ?= $(LINT_TOOLS)/$(GOLANGCI_VERSION)/golangci-lint
# Run as modules, since a venv's scripts name the checkout that installed them.
PYTHON_LINTERS := $(LINT_TOOLS)/python/bin

# Every tag that a test sits behind.
TEST_TAGS := $(shell sed -n 's/^  build-tags: \[\(.*\)\]/\1/p' .golangci.yml | tr -d ' ')

$(LINT_TOOLS)/$(GOLANGCI_VERSION)/golangci-lint:
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(PYTHON_LINTERS)/installed: .ci/requirements.txt
	python3 -m venv $(LINT_TOOLS)/python
	$(PYTHON_LINTERS)/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

lint: $(GOLANGCI_LINT) $(PYTHON_LINTERS)/installed ## Run gofmt, go vet, golangci-lint, ruff, mypy and shellcheck (Python 3, shellcheck)
	! git ls-files -z '*.go' | xargs -0 gofmt -l | grep .
	go mod tidy -diff
	go vet -tags $(TEST_TAGS) ./...
	$(GOLANGCI_LINT) run
	cd test/sdks && go mod tidy -diff && go vet ./... && $(GOLANGCI_LINT) run
	git ls-files -z '*.py' | xargs -0 $(PYTHON_LINTERS)/python -m ruff check --no-cache
	git ls-files -z '*.py' ':!test/' | xargs -0 $(PYTHON_LINTERS)/python -m mypy --strict --python-version 3.13 --cache-dir $(LINT_TOOLS)/mypy
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
