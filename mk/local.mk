.PHONY: load test-kill test-disk bench-turn fixture

SEED ?= 1
WITH_BINARY = CORDON_BINARY=$(CURDIR)/bin/cordon go test -count=1 -timeout 40m -v

load: build ## Put `cordon serve` under load, on loopback (Linux, 3 GB of memory, 12 GB of disk)
	$(WITH_BINARY) -tags load ./test/load

test-kill: build ## Kill the real program 100 times in runs with approvals (Linux; SEED=n)
	$(WITH_BINARY) -tags crash -run Kill ./test/crash -args -seed $(SEED)

test-disk: build ## Fill a small private disk under the real program (Linux, with user namespaces)
	$(WITH_BINARY) -tags crash -run FullDisk -exec 'unshare --map-root-user --mount' ./test/crash

bench-turn: ## Measure the runtime's own time for a turn on the local stack
	go test -run '^$$' -bench Turn -benchtime 30x ./internal/stack/local

fixture: ## Write this release's sample data folder, which later releases must open
	go test -count=1 -run TestStoredData ./internal/stack/local -args -write-fixture
