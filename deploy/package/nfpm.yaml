# Read by dist.sh, which runs nfpm in a folder that holds the built files.
name: ibarp
arch: ${GOARCH}
platform: linux
version: ${VERSION}
section: net
maintainer: The ibarp authors
homepage: https://github.com/ibarp/coredns-ibarp
license: Apache-2.0
description: |
  DNS for InfiniBand addresses and paths
  CoreDNS with the ibarp plugin, which learns peers' GIDs, LIDs and paths by ARP
  and serves each peer's best live port. It installs beside any other CoreDNS.
depends: [systemd]
umask: 0o022

contents:
  - {src: ibarp-coredns, dst: /usr/bin/ibarp-coredns}
  - {src: ibarpctl, dst: /usr/bin/ibarpctl}
  - {src: host/Corefile, dst: /etc/ibarp/Corefile, type: config|noreplace}
  - {src: host/ibarp.service, dst: /usr/lib/systemd/system/ibarp.service}
  - {src: host/ibarp.sysusers, dst: /usr/lib/sysusers.d/ibarp.conf}
  - {src: host/70-ibarp.rules, dst: /usr/lib/udev/rules.d/70-ibarp.rules}
  - {src: host/ibarpctl.bash, dst: /usr/share/bash-completion/completions/ibarpctl}
  - {src: doc, dst: /usr/share/doc/ibarp, type: tree}

scripts:
  postinstall: ../postinstall.sh
  preremove: ../preremove.sh
