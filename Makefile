# build, run and test need only Go and make, and no root.

GO       ?= go
VERSION  ?= $(shell git describe --tags --dirty 2>/dev/null || echo 0.0.0-g$$(git rev-parse --short HEAD 2>/dev/null || echo unknown))
ARCHES   ?= amd64 arm64
FUZZTIME ?= 1m
PACKAGES ?= ./...

# Further flags for `go test` in `make test`, such as -count 1.
TESTFLAGS ?=

# The race detector needs a C compiler.
RACE ?= $(if $(shell [ "$$($(GO) env CGO_ENABLED)" = 1 ] && command -v "$$($(GO) env CC)"),-race)

# A race build shares nothing with any other, so a first `make test` is mostly compiling.
# docs/maintainers/testing.md explains these flags. Of several -gcflags, a package gets the last that matches.
QUICK = -vet off -toolexec 'env GOGC=400' -p $$(($$(getconf _NPROCESSORS_ONLN) + 2)) \
	-gcflags 'all=-dwarf=false -l' -gcflags std=-dwarf=false -gcflags ./...=-dwarf=false \
	-gcflags 'crypto/...=-dwarf=false -l' -gcflags 'net/http/...=-dwarf=false -l'

.PHONY: build run run-gpu test test-fabric test-nss test-package test-slurm test-kubernetes test-monitoring lint fuzz soak bench bench-fabric dist image manifest clean help

build: ## Write bin/coredns and bin/ibarpctl
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/...

run: build ## Serve a simulated fabric as ib.internal on 127.0.0.1:1053
	bin/coredns -conf Corefile.example

run-gpu: build ## The same, with eight more rails on each host, as on a GPU server
	sed 's/^ *simulate$$/& 16 gpu/' Corefile.example >bin/Corefile.gpu
	bin/coredns -conf bin/Corefile.gpu

test: ## Run every test that needs no InfiniBand
	$(GO) test $(if $(RACE),$(RACE) $(QUICK)) $(TESTFLAGS) $(PACKAGES)

test-fabric: ## Run the tests on stock IPoIB and OpenSM, in a virtual machine
	test/fabric/run

test-nss: ## Lint, test and fuzz the NSS module; needs micromamba
	nss/test/run

test-package: ## Build the packages, and check them without installing them here; needs micromamba
	test/package/run

test-slurm: ## Run the prolog and the health check under Debian's Slurm; needs root or sudo
	test/slurm/run

test-kubernetes: ## Check the image, and the chart on a real API server; needs micromamba
	test/kubernetes/run

test-monitoring: ## Check the alerts, and run the dashboards' queries on Debian's Prometheus
	test/monitoring/run

# golangci-lint includes go vet. It compiles the dependencies, and with the flags of `make build` it shares that work.
lint: ## Lint the Go, the shell scripts, and the examples in Python and C
	CGO_ENABLED=0 GOFLAGS="$$($(GO) env GOFLAGS) -trimpath" GOGC=400 golangci-lint run
	cd deploy/grafana && CGO_ENABLED=0 GOFLAGS="$$($(GO) env GOFLAGS) -trimpath" golangci-lint run
	test/shellcheck
	/usr/bin/python3 -m mypy --strict --cache-dir /dev/null examples/lookup.py
	/usr/bin/python3 -m flake8 --max-line-length 100 examples/lookup.py
	$(CC) -Wall -Wextra -Werror -fanalyzer -O2 -c -o /dev/null examples/lookup.c

fuzz: ## Run each fuzz target in PACKAGES for FUZZTIME
	@set -e; for package in $$($(GO) list $(PACKAGES)); do \
		for target in $$($(GO) test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s $$package; \
		done; \
	done

soak: ## Run ten minutes of queries, reloads and faults, and check for leaks
	$(GO) test -timeout 15m -count 1 -v -run Soak ./test/e2e -soak 10m

# One package at a time, so that none disturbs another's timing.
BENCH = $(GO) test -p 1 -timeout 60m -run '^$$' -bench .

# The tests whose figures are in virtual time.
FIGURES = AllToAll|Flood|JobsStart|SlowSA|OnePeer|LosesPower|UnderLoss|Window|DeadHosts|LegacyHosts|Launchers|Speaks|Pool|Survey|Unmodified|Monitor

bench: ## Print each figure beside its peer or baseline; some need dnsperf, ibsim-utils and opensm
	$(BENCH) -benchmem ./ibarp/... ./resolver/... ./cmd/...
	$(BENCH) -benchtime 9x ./test/inventorybench
	$(BENCH) -benchtime 1x ./test/bench ./test/ibsim
	nss/test/bench
	$(MAKE) bench-fabric
	$(GO) test -timeout 90m -count 1 -v -run '$(FIGURES)' ./ibarp/simcluster -full

bench-fabric: ## Time failover beside ibacm, and takeover beside a bond, in a virtual machine
	test/fabric/run -bench .

dist: ## Write tarballs, .deb and .rpm packages for ARCHES to dist/
	GO='$(GO)' VERSION='$(VERSION)' ARCHES='$(ARCHES)' deploy/package/dist.sh

image: ## Write the container image to bin/ibarp-image.tar; needs buildah
	GO='$(GO)' VERSION='$(VERSION)' deploy/image/build bin/ibarp-image.tar

manifest: ## Make the plain Kubernetes manifest from the Helm chart; needs micromamba
	test/kubernetes/generate

clean: ## Remove what was built
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' Makefile
