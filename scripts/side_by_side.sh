#!/usr/bin/env bash
# Usage: side_by_side.sh COMMAND...
# Runs the commands at once, since each leaves cores idle. The first prints as it goes, and the others when it is done.
set -uo pipefail

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
set -m # a process group for each, so that an interrupt can end them whole
others=("${@:2}")
jobs=()
for i in "${!others[@]}"; do
    bash -c "${others[i]}" >"$logs/$i" 2>&1 </dev/null &
    jobs+=($!)
done
set +m
trap 'kill -- "${jobs[@]/#/-}" 2>/dev/null; exit 130' INT TERM

failed=()
bash -c "$1" || failed+=("$1")
for i in "${!others[@]}"; do
    wait "${jobs[i]}" || failed+=("${others[i]}")
    cat "$logs/$i"
done

if [[ ${#failed[@]} -gt 0 ]]; then
    printf 'failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
