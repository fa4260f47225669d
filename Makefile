# build, run and test need only Go and make, and no root.

GO       ?= go
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 1m

# The race detector needs a C compiler.
RACE ?= $(if $(shell [ "$$($(GO) env CGO_ENABLED)" = 1 ] && command -v "$$($(GO) env CC)"),-race)

export GO VERSION FUZZTIME

.PHONY: build run test test-fabric lint clean help

build: ## Write bin/coredns and bin/ibarpctl
	CGO_ENABLED=0 $(GO) build -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/...

run: build ## Serve a simulated fabric as ib.internal on 127.0.0.1:1053
	bin/coredns -conf Corefile.example

test: ## Run every test that needs no InfiniBand
	$(GO) test $(RACE) ./...

test-fabric: ## Run the tests on stock IPoIB and OpenSM, in a virtual machine
	test/fabric/run

lint: ## Run go vet and golangci-lint
	$(GO) vet -tags fabric ./...
	golangci-lint run

clean: ## Remove what was built
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' Makefile
