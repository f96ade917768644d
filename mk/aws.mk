.PHONY: test-aws test-aws-upgrade sam-local browser-layer

# `sam build` runs build-<Function> for each function in template.yaml, in this folder.
LAMBDA_ARCH ?= $(if $(shell grep 'Architectures: \[arm64\]' template.yaml),arm64,amd64)
LAMBDA_CGO ?= 0

build-%Function:
	CGO_ENABLED=$(LAMBDA_CGO) GOOS=linux GOARCH=$(LAMBDA_ARCH) go build -buildvcs=false -tags lambda.norpc -ldflags '-s -w' \
		-o "$(ARTIFACTS_DIR)/bootstrap" ./functions/$$(echo $* | tr A-Z a-z)

AWS_TOOLS := $(CURDIR)/.cache/aws
LAMBDA_EMULATOR := github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie@v0.0.0-20261030222936-bef5c4ba774d
AWS_INSTALLED := $(AWS_TOOLS)/sam/installed $(AWS_TOOLS)/moto/installed $(AWS_TOOLS)/settings/metadata.json

# SAM and moto want different releases of boto3, so each has its own environment.
$(AWS_TOOLS)/%/installed: test/aws/rig/%-requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	touch $@

# SAM looks for a newer release of itself unless it believes that it just has.
$(AWS_TOOLS)/settings/metadata.json:
	mkdir -p $(@D)
	echo '{"telemetryEnabled": false, "lastVersionCheck": 32503680000}' >$@

$(AWS_TOOLS)/bin/aws-lambda-rie:
	GOBIN=$(@D) go install $(LAMBDA_EMULATOR)

BROWSER_LAYER := $(AWS_TOOLS)/layer/bin/chromium
$(BROWSER_LAYER): functions/browser/layer.sh
	$< $(AWS_TOOLS)/layer

browser-layer: $(BROWSER_LAYER) ## Build dist/browser-layer.zip, the optional Chromium layer (Node.js, Python 3)
	mkdir -p dist
	cd $(AWS_TOOLS)/layer && python3 -m zipfile --create $(CURDIR)/dist/browser-layer.zip *

# These targets never see your AWS account, whatever is configured.
NO_ACCOUNT := env -u AWS_PROFILE -u AWS_SESSION_TOKEN AWS_ACCESS_KEY_ID=none AWS_SECRET_ACCESS_KEY=none \
	AWS_DEFAULT_REGION=us-east-1 AWS_ENDPOINT_URL=http://127.0.0.1:9 AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null \
	__SAM_CLI_APP_DIR=$(AWS_TOOLS)/settings
# Not bin/sam, whose first line names the checkout that installed it: several may share .cache.
SAM := $(NO_ACCOUNT) $(AWS_TOOLS)/sam/bin/python -m samcli

# The tests run the functions on this machine. They are built as other Go code is
# here, to share its cache, and into a folder that `sam deploy` never reads.
test-aws: build $(AWS_INSTALLED) $(AWS_TOOLS)/bin/aws-lambda-rie $(BROWSER_LAYER) ## Build the stack with SAM and run it on moto (Linux x86_64, Python 3, Node.js)
	$(SAM) validate --lint
	LAMBDA_ARCH=$$(go env GOARCH) LAMBDA_CGO=$$(go env CGO_ENABLED) $(SAM) build --build-dir $(AWS_TOOLS)/build
	$(NO_ACCOUNT) go test -tags aws -count=1 -timeout 15m ./test/aws/...

# FIXTURE=-write-fixture also records test/aws/testdata/format-1.json, which test-aws plays back.
RELEASE := ba3dc05
test-aws-upgrade: ## After test-aws: build the first release's functions, and replace them under a paused run (takes minutes)
	rm -rf $(AWS_TOOLS)/release && mkdir $(AWS_TOOLS)/release
	git archive $(RELEASE) | tar -x -C $(AWS_TOOLS)/release
	cd $(AWS_TOOLS)/release && for function in Api Think Approval Request; do \
		$(MAKE) build-$${function}Function LAMBDA_ARCH=$$(go env GOARCH) LAMBDA_CGO=$$(go env CGO_ENABLED) ARTIFACTS_DIR=build/$${function}Function || exit; \
	done
	$(NO_ACCOUNT) go test -tags aws -count=1 -v -run 'TestStack/(compile|upgrade)' ./test/aws -release $(AWS_TOOLS)/release/build $(FIXTURE)

sam-local: $(AWS_INSTALLED) ## Run the stack under `sam local`, with moto for the other services (needs Docker)
	$(SAM) build
	$(NO_ACCOUNT) go run ./test/aws/samlocal
