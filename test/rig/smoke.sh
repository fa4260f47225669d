# shellcheck shell=bash
# Shows that the rig itself works, with no part of ibarp: test/rig/run test/rig/smoke.sh
fabric
on a ping -c 2 10.0.0.2 || exit 1
on b rping -s -a 10.0.0.2 -C 2 &
await "on b rdma resource show cm_id | grep LISTEN"
on c timeout 20 rping -c -a 10.0.0.2 -C 2 -v -V
