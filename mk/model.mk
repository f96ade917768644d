.PHONY: test-model test-sdks

MODEL_TOOLS := $(CURDIR)/.cache/model
MODEL_WEIGHTS := $(MODEL_TOOLS)/smollm2-1.7b-instruct.gguf
LLAMA_SERVER ?= $(MODEL_TOOLS)/llama/bin/llama-server

$(MODEL_TOOLS)/llama/bin/llama-server:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set LLAMA_SERVER to the path of llama.cpp's llama-server." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(MODEL_TOOLS)/llama --channel conda-forge 'llama.cpp=9222=cpu*'

$(MODEL_WEIGHTS):
	python3 -m venv $(MODEL_TOOLS)/python
	$(MODEL_TOOLS)/python/bin/python -m pip install --quiet --disable-pip-version-check --requirement test/model/requirements.txt
	HF_HUB_DISABLE_TELEMETRY=1 $(MODEL_TOOLS)/python/bin/python test/model/fetch.py $@

test-model: build $(LLAMA_SERVER) $(MODEL_WEIGHTS) ## Run the example agents on a small real model (Python 3, micromamba; downloads 3.4 GB)
	for example in connector refunds report triage; do go build -o $(MODEL_TOOLS)/servers/$$example ./examples/$$example/server || exit; done
	CORDON_BINARY=$(CURDIR)/bin/cordon EXAMPLE_SERVERS=$(MODEL_TOOLS)/servers LLAMA_SERVER=$(LLAMA_SERVER) MODEL_WEIGHTS=$(MODEL_WEIGHTS) \
		go test -tags model -count=1 -timeout 90m -v ./test/model $(MODEL_TEST_FLAGS)

test-sdks: ## Compare the requests to OpenAI and Anthropic with those of their own SDKs
	go -C test/sdks test ./...
