.PHONY: test-gitea

GITEA_VERSION := 1.25.5
GITEA_PREFIX := $(CURDIR)/.cache/gitea/$(GITEA_VERSION)
GITEA ?= $(GITEA_PREFIX)/bin/gitea

$(GITEA_PREFIX)/bin/gitea:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set GITEA to the path of gitea." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(GITEA_PREFIX) --override-channels --channel conda-forge gitea=$(GITEA_VERSION)

test-gitea: build $(GITEA) ## Triage 300 issues in a real Gitea on loopback, with one program (Linux, micromamba)
	CORDON_BINARY=$(CURDIR)/bin/cordon GITEA=$(abspath $(GITEA)) go test -tags gitea -count=1 -v ./test/gitea
