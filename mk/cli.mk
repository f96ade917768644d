.PHONY: demo dist test-install test-dist

demo: ## Run examples/refunds: one program, 400 charges and one approval
	@echo "Building Cordon. The first time takes a few minutes."
	@go build -o bin/ ./cmd/cordon
	@go build -o .cache/demo/payments ./examples/refunds/server
	@sh examples/refunds/demo.sh bin/cordon .cache/demo/payments

dist: ## Build release archives, bills of materials and checksums in dist/; PLATFORMS="linux/arm64" picks some
	rm -rf dist
	go run ./mk/dist $(if $(PLATFORMS),-platforms "$(PLATFORMS)")

test-install: ## Install the command and use it outside the checkout; import sandbox and egress from another module
	go test -tags install -count=1 -timeout 20m -run 'TestGoInstall|TestImport' ./test/install

test-dist: ## Check what `make dist` built, and use this machine's archive outside the checkout
	go test -tags install -count=1 -run TestArchives ./test/install
