#!/usr/bin/env bash
# Generates text with a small real model, then shows that its logits have the same bits everywhere.
set -euo pipefail
cd "$(dirname "$0")/.."
exec </dev/null # or `run` would take a pipe for a part of its prompt

samebits=${SAMEBITS_BINARY:-build/samebits}
model=${MODEL:-hf:HuggingFaceTB/SmolLM2-135M-Instruct}
story="Once upon a time, in a small village by the sea,"
# Short, because the scalar device is written to be read and not to be fast.
prompt="The same bits on every device, at every batch size."

echo "== Text from $model"
"$samebits" info -m "$model" >/dev/null # downloads now, so that no progress bar cuts into the text
printf '%s' "$story"
"$samebits" run -m "$model" -p "$story" -n 48 --temp 0
[[ -t 1 ]] || echo # `run` ends its line only on a terminal

echo
echo "== Devices"
devices=$("$samebits" devices)
echo "$devices"

echo
echo "== SHA-256 of the logits of \"$prompt\""
hashes=()
show_hash() {
    hash=$("$samebits" logits -m "$model" -p "$prompt" "$@")
    hashes+=("$hash")
    echo "$hash  $*"
}

for device in $(awk '$2 != "unavailable:" { print $1 }' <<<"$devices"); do
    show_hash --device "$device"
    if [[ $device != scalar ]]; then
        show_hash --device "$device" -b 1
        show_hash --device "$device" -b 5
        show_hash --device "$device" -np 8
    fi
done
for threads in 1 3 16; do
    show_hash --device cpu -t "$threads"
done

if [[ $(printf '%s\n' "${hashes[@]}" | sort -u | wc -l) -ne 1 ]]; then
    echo "error: the hashes differ; \`$samebits devices --check\` finds the kernel at fault" >&2
    exit 1
fi
echo "All ${#hashes[@]} are the same (-b: rows in a step, -np: sequences in the batch, -t: threads)."

echo
echo "== Next, a chat page at http://127.0.0.1:8080"
echo "$samebits serve -m $model"
