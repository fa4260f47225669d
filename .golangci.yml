version: "2"

run:
  build-tags: [fabric, nss]
  timeout: 15m
  allow-serial-runners: true # wait for another run on this machine, rather than fail

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|mono\.Now|rate\.Limiter\.(Allow|Reserve|Wait|WaitN))$
          msg: the rules are told the time
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports point one way: plugin, resolver, ibarp, hw.
      rules:
        hw:
          files: ["${base-path}/hw/**", "!$test"]
          deny:
            - {pkg: github.com/ibarp/coredns-ibarp/ibarp, desc: hw is the lowest layer}
            - {pkg: github.com/ibarp/coredns-ibarp/resolver, desc: hw is the lowest layer}
            - {pkg: github.com/ibarp/coredns-ibarp/plugin, desc: hw is the lowest layer}
        engine:
          files: ["${base-path}/ibarp/**", "!$test"]
          deny:
            - {pkg: github.com/ibarp/coredns-ibarp/resolver, desc: the engine is below the resolver}
            - {pkg: github.com/ibarp/coredns-ibarp/hw/linux, desc: the engine reaches the fabric through hw.Host}
            - {pkg: github.com/miekg/dns, desc: the engine knows nothing of DNS}
            - {pkg: github.com/prometheus, desc: the plugin collects metrics from Stats}
            - {pkg: golang.org/x/sys, desc: the engine makes no system calls}
            - {pkg: syscall, desc: the engine makes no system calls}
        # Within the engine: wire, self, neigh, then probe and choose, then core. paths stands alone.
        rules:
          files: ["${base-path}/ibarp/internal/**", "!$test"]
          deny:
            - {pkg: sync, desc: the rules have no lock}
            - {pkg: context, desc: the rules never wait}
            - {pkg: log, desc: the rules return what has happened}
            - {pkg: github.com/ibarp/coredns-ibarp/internal/logqueue, desc: the rules return what has happened}
        wire-self-paths:
          files: ["${base-path}/ibarp/internal/{wire,self,paths}/**", "!$test"]
          deny:
            - {pkg: github.com/ibarp/coredns-ibarp/ibarp/internal/self, desc: wire and paths know nothing of this node}
            - {pkg: github.com/ibarp/coredns-ibarp/ibarp/internal/neigh, desc: these know nothing of the cache}
        below-core:
          files: ["${base-path}/ibarp/internal/{wire,self,paths,neigh,probe,choose}/**", "!$test"]
          deny:
            - {pkg: github.com/ibarp/coredns-ibarp/ibarp/internal/probe, desc: only core joins the parts}
            - {pkg: github.com/ibarp/coredns-ibarp/ibarp/internal/paths, desc: only core joins the parts}
            - {pkg: github.com/ibarp/coredns-ibarp/ibarp/internal/choose, desc: only core joins the parts}
            - {pkg: github.com/ibarp/coredns-ibarp/ibarp/internal/core, desc: only core joins the parts}
            - {pkg: github.com/ibarp/coredns-ibarp/internal/view, desc: only core joins the parts}
        view:
          files: ["${base-path}/internal/{view,mono,logqueue}/**", "!$test"]
          deny:
            - {pkg: github.com/ibarp/coredns-ibarp/ibarp, desc: these know nothing of how answers are made}
            - {pkg: github.com/ibarp/coredns-ibarp/resolver, desc: these know nothing of how answers are made}
        below-plugin:
          files: ["${base-path}/hw/**", "${base-path}/ibarp/**", "${base-path}/resolver/**", "!$test"]
          deny:
            - {pkg: github.com/coredns, desc: only the plugin knows CoreDNS}
            - {pkg: github.com/ibarp/coredns-ibarp/plugin, desc: only the mains import the plugin}
  exclusions:
    rules:
      - {linters: [forbidigo], path-except: ^ibarp/internal/}
      - {linters: [forbidigo], path: _test\.go$}
    presets:
      - std-error-handling # Close, Flush, Print and the like

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ibarp/coredns-ibarp]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
