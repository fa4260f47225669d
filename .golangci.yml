version: "2"

run:
  build-tags: [compat, fabric]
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
        below-plugin:
          files: ["${base-path}/hw/**", "${base-path}/ibarp/**", "${base-path}/resolver/**", "!$test"]
          deny:
            - {pkg: github.com/coredns, desc: only the plugin knows CoreDNS}
            - {pkg: github.com/ibarp/coredns-ibarp/plugin, desc: only the mains import the plugin}
  exclusions:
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
