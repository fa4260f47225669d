apiVersion: v2
name: ibarp
description: DNS for InfiniBand addresses and paths, on every InfiniBand node
type: application
version: 0.1.0
home: https://github.com/ibarp/coredns-ibarp
