#!/usr/bin/env bash
# Usage: loopback_only.sh COMMAND...
# Runs a command in a network namespace of its own, where it can reach no other host.
set -euo pipefail

options=(--net)
((EUID == 0)) || options+=(--map-root-user)
exec unshare "${options[@]}" bash -c 'ip link set lo up && exec "$@"' bash "$@"
