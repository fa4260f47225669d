# dist.sh gives this file to nfpm, in a folder that holds the built files.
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
umask: 0o022

# The units run kill and modprobe.
overrides:
  deb:
    depends: [systemd, procps, kmod]
  rpm:
    depends: [systemd, /usr/bin/kill, kmod]

contents:
  - {src: ibarp-coredns, dst: /usr/bin/ibarp-coredns}
  - {src: ibarpctl, dst: /usr/bin/ibarpctl}
  - {src: libnss_ibarp.so.2, dst: "/usr/lib/${TRIPLET}/libnss_ibarp.so.2", expand: true, packager: deb}
  - {src: libnss_ibarp.so.2, dst: /usr/lib64/libnss_ibarp.so.2, packager: rpm}
  - {src: slurm, dst: /usr/libexec/ibarp, type: tree}
  - {dst: /etc/ibarp, type: dir}
  - {src: host/Corefile, dst: /etc/ibarp/Corefile, type: config|noreplace}
  - {src: host/ibarp.service, dst: /usr/lib/systemd/system/ibarp.service}
  - {src: host/ibarp-modules.service, dst: /usr/lib/systemd/system/ibarp-modules.service}
  - {src: host/ibarp.sysusers, dst: /usr/lib/sysusers.d/ibarp.conf}
  - {src: host/70-ibarp.rules, dst: /usr/lib/udev/rules.d/70-ibarp.rules}
  - {src: host/ibarpctl.bash, dst: /usr/share/bash-completion/completions/ibarpctl}
  - {src: host/ibarpctl.fish, dst: /usr/share/fish/vendor_completions.d/ibarpctl.fish}
  - {src: host/ibarpctl.zsh, dst: /usr/share/zsh/vendor-completions/_ibarpctl, packager: deb}
  - {src: host/ibarpctl.zsh, dst: /usr/share/zsh/site-functions/_ibarpctl, packager: rpm}
  - {dst: /usr/share/ibarp, type: dir}
  - {src: host/60-ibarp.conf, dst: /usr/share/ibarp/60-ibarp.conf}
  - {src: man/*.1.gz, dst: /usr/share/man/man1/}
  - {src: man/*.8.gz, dst: /usr/share/man/man8/}
  - {src: doc, dst: /usr/share/doc/ibarp, type: tree}

scripts:
  postinstall: ../postinstall.sh
  preremove: ../preremove.sh
  postremove: ../postremove.sh
