.PHONY: bench bench-loop bench-build

LANGGRAPH := .cache/langgraph
MONTY := .cache/monty

bench/node_modules: bench/package-lock.json
	cd bench && npm ci --no-audit --no-fund --ignore-scripts && touch node_modules

$(LANGGRAPH)/installed: bench/loop/requirements.txt
$(MONTY)/installed: bench/requirements.txt
$(LANGGRAPH)/installed $(MONTY)/installed:
	python3 -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $^
	touch $@

# One recipe, so that make -j cannot time the two at once.
bench: build bench/node_modules $(LANGGRAPH)/installed $(MONTY)/installed ## Measure the sandbox and the loop against their peers (npm, Python 3)
	cd bench && go run . $(BENCH_FLAGS)
	go run ./bench/loop $(BENCH_FLAGS)

bench-loop: build $(LANGGRAPH)/installed ## Measure only the loop, against LangGraph (Python 3)
	go run ./bench/loop $(BENCH_FLAGS)

bench-build: ## Measure a cold build and the binary against the first release's (takes minutes)
	go run ./bench/build $(BENCH_FLAGS)
