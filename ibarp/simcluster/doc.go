// Package simcluster is a ready-made cluster on the simulated fabric: dual-port
// hosts named node01 onward, on two rails. The caller runs node01's engine. Every
// fourth host is legacy, and the others are aware. node05 to node07 publish the service demo.
//
// Host N has 10.0.0.N/24 on the first rail and 10.0.1.N/24 on the second. Above
// 254 hosts the prefixes widen: 1,000 hosts take 10.0.0.0/22 and 10.0.4.0/22.
//
// Up to [MaxEngines] hosts, each aware peer runs a real engine. Engines cache
// every peer that they hear, so larger clusters have stand-ins instead: these
// answer extended requests with real messages, but never ask or learn anything.
package simcluster
