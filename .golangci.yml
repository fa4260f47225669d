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
        - pattern: ^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|mono\.Now|rand\.(N|IntN|Int64N|Uint64|Float64|Shuffle|Perm)|rate\.Limiter\.(Allow|Reserve|Wait|WaitN))$
          msg: the rules are given the time and their source of chance
    gocritic:
      enabled-checks:
        - initClause # It refuses "if call(); condition".
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # The layout. Each rule lists all that some packages may import of this project.
        # A name that ends in $ stands for that package alone, and any other for those under it too.
        internal:
          <<: &only-these
            list-mode: lax
            deny: [{pkg: github.com/ibarp/coredns-ibarp, desc: see the layout in docs/maintainers/architecture.md}]
          files: ["${base-path}/internal/**", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/internal/
        hw:
          <<: *only-these
          files: ["${base-path}/hw/**", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw
            - github.com/ibarp/coredns-ibarp/internal/
        query-and-timers:
          <<: *only-these
          files: ["${base-path}/ibarp/query/*", "${base-path}/ibarp/internal/timers/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
        sahealth-and-wire:
          <<: *only-these
          files: ["${base-path}/ibarp/internal/{sahealth,wire}/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/ibarp/internal/timers
        self:
          <<: *only-these
          files: ["${base-path}/ibarp/internal/self/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/ibarp/internal/timers
            - github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth
            - github.com/ibarp/coredns-ibarp/ibarp/internal/wire
        paths-and-directory:
          <<: *only-these
          files: ["${base-path}/ibarp/internal/{paths,directory}/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/ibarp/internal/timers
            - github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth
        neigh:
          <<: *only-these
          files: ["${base-path}/ibarp/internal/neigh/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/ibarp/internal/timers
            - github.com/ibarp/coredns-ibarp/ibarp/internal/wire
            - github.com/ibarp/coredns-ibarp/ibarp/internal/self
        probe-and-choose:
          <<: *only-these
          files: ["${base-path}/ibarp/internal/{probe,choose}/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/ibarp/internal/timers
            - github.com/ibarp/coredns-ibarp/ibarp/internal/wire
            - github.com/ibarp/coredns-ibarp/ibarp/internal/self
            - github.com/ibarp/coredns-ibarp/ibarp/internal/neigh
        core-and-engine:
          <<: *only-these
          files: ["${base-path}/ibarp/internal/core/*", "${base-path}/ibarp/*.go", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/ibarp/internal/
        beside-the-engine:
          <<: *only-these
          files: ["${base-path}/ibarp/{takeover,neighbours,traps}/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp$
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/ibarp/internal/timers
            - github.com/ibarp/coredns-ibarp/ibarp/internal/wire
        simcluster:
          <<: *only-these
          files: ["${base-path}/ibarp/simcluster/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/hw/sim
            - github.com/ibarp/coredns-ibarp/ibarp$
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/ibarp/internal/timers
            - github.com/ibarp/coredns-ibarp/ibarp/internal/wire
        inventory-and-record:
          <<: *only-these
          files: ["${base-path}/resolver/{inventory,record}/**", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
        client-and-api:
          <<: *only-these
          files: ["${base-path}/resolver/client/*", "${base-path}/resolver/control/api/*", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/resolver/record
            - github.com/ibarp/coredns-ibarp/resolver/control/api
        resolver:
          <<: *only-these
          files: ["${base-path}/resolver/*.go", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp$
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/resolver/inventory
        history:
          <<: *only-these
          files: ["${base-path}/resolver/history/*.go", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp/query
            - github.com/ibarp/coredns-ibarp/resolver/control/api
        control:
          <<: *only-these
          files: ["${base-path}/resolver/control/*.go", "!$test"]
          allow:
            - github.com/ibarp/coredns-ibarp/hw$
            - github.com/ibarp/coredns-ibarp/internal/
            - github.com/ibarp/coredns-ibarp/ibarp
            - github.com/ibarp/coredns-ibarp/resolver
        # What each layer may not import from elsewhere.
        engine:
          files: ["${base-path}/ibarp/**", "!$test"]
          deny:
            - {pkg: github.com/miekg/dns, desc: the engine knows nothing of DNS}
            - {pkg: github.com/prometheus, desc: the plugin collects metrics from Stats}
            - {pkg: golang.org/x/sys, desc: the engine makes no system calls}
            - {pkg: syscall, desc: the engine makes no system calls}
        rules:
          files: ["${base-path}/ibarp/internal/**", "!$test"]
          deny:
            - {pkg: sync, desc: the rules have no lock}
            - {pkg: context, desc: the rules never wait}
            - {pkg: log, desc: the rules return what has happened}
            - {pkg: github.com/ibarp/coredns-ibarp/internal/logqueue, desc: the rules return what has happened}
        below-plugin:
          files: ["${base-path}/{hw,ibarp,resolver,internal}/**", "!$test"]
          deny:
            - {pkg: github.com/coredns, desc: only the plugin knows CoreDNS}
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
