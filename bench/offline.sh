#!/bin/bash
# Runs its arguments where loopback is the only network. Needs root, unshare and ip.
exec unshare --net bash -ec 'ip link set dev lo up; exec "$@"' offline "$@"
