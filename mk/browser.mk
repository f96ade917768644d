.PHONY: test-browser screenshots

test-browser: ## Test the browser tool and the console in real Chromium (on PATH, or CORDON_CHROMIUM)
	go test -tags browser -count=1 -p 1 ./internal/tool/browser/... ./test/browser/...

screenshots: ## Picture every page in .cache/screenshots, and remake docs/images
	mkdir -p .cache/screenshots docs/images
	go test -tags browser -count=1 ./test/browser -run TestEveryPageReadsWell -screenshots "$(CURDIR)/.cache/screenshots"
	cp .cache/screenshots/approval-desktop.png docs/images/approval.png
	cp .cache/screenshots/round-desktop.png docs/images/batch.png
	cp .cache/screenshots/run-program-desktop.png docs/images/run.png
