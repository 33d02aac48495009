#!/usr/bin/env bash
# Usage: gpu_check.sh BUILD DEVICE...
# The gate for GPU changes. It runs BUILD's programs on each device (cuda, vulkan, webgpu, cuda:1 and so on), in every tier.
# The cores share the small cases, since scalar and the shader compiler take most of their time.
set -uo pipefail
build=$1
cores=$(getconf _NPROCESSORS_ONLN)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A full-size job needs about 5 GiB, and only NVIDIA's tool tells whether there is room for several.
free_mib=$(nvidia-smi --query-gpu=memory.free --format=csv,noheader,nounits 2>/dev/null | sort -n | head -n 1)
full_size_jobs=1
[[ ! $free_mib =~ ^[0-9]+$ || $free_mib -lt 16384 ]] || full_size_jobs=$((free_mib / 8192))
shards=4

# Usage: queue LIST TITLE COMMAND...
queue() {
    printf '%q ' "${@:2}" >>"$scratch/$1"
    printf '\0' >>"$scratch/$1"
}

# Usage: run_one TITLE COMMAND...
run_one() {
    local start=$SECONDS output
    if output=$("${@:2}" 2>&1); then
        printf 'ok      %-44s %4d s  %s\n' "$1" $((SECONDS - start)) "$(grep -m 1 -o '[0-9]\+ of [0-9]\+ .*' <<<"$output")"
    else
        printf 'FAILED  %s: %s\n%s\n' "$1" "${*:2}" "$(tail -n 40 <<<"$output")"
        return 1
    fi
}
export -f run_one

# Usage: run_list LIST JOBS [WRAPPER]
run_list() {
    "${@:3}" xargs -0 -n 1 -P "$2" bash -c 'eval "run_one $0"' <"$scratch/$1"
}

check=("$build/samebits" devices --check)

for device in "${@:2}"; do
    "$build/samebits" devices --device "$device" || exit 1
    case $device in
    cuda*) tiers=(sm90 sm80) ;;
    vulkan*) tiers=(vk-matrix vk-dot vk-plain) ;;
    webgpu*)
        # Its shaders are Vulkan's, whose small cases have run, so whole jobs suffice.
        # Only its NaNs are the translator's own work.
        queue full "$device: full size" "${check[@]}" --device "$device" --full-size
        queue small "$device: an overflow" "${check[@]}" --device "$device" --filter "17 overflow"
        for ((shard = 0; shard < shards; shard++)); do
            queue small "$device: golden hashes $shard" "${check[@]}" --device "$device" --filter golden \
                --shards "$shards" --shard "$shard"
        done
        continue
        ;;
    *)
        echo "error: $device is no GPU" >&2
        exit 2
        ;;
    esac
    if [[ $device == cuda* ]]; then
        command -v compute-sanitizer >/dev/null || {
            echo "error: compute-sanitizer, which comes with the CUDA toolkit, is not on the PATH" >&2
            exit 1
        }
        queue full "$device: experts on the CPU" "${check[@]}" --device "$device" --cpu-moe --expert-cache 40 \
            --full-size --filter "30b-a3b q4_k_m"
        queue small "$device from PTX: golden hashes" env CUDA_FORCE_PTX_JIT=1 "${check[@]}" --device "$device" --filter golden
    fi
    for tier in "${tiers[@]}"; do
        own=("${check[@]}" --device "$device" --isa "$tier")
        queue full "$device $tier: full size" "${own[@]}" --full-size
        for ((shard = 0; shard < shards; shard++)); do
            part=(--shards "$shards" --shard "$shard")
            queue small "$device $tier: small cases $shard" "${own[@]}" "${part[@]}"
            [[ $device != cuda* ]] ||
                queue small "$device $tier: memcheck $shard" compute-sanitizer --error-exitcode 1 "${own[@]}" "${part[@]}"
        done
        # Racecheck would take minutes for all cases, so it gets one in so many of each kind.
        for sample in "large step:6" matmul:80 attention:16 conv:8; do
            [[ $device != cuda* ]] ||
                queue small "$device $tier: racecheck of ${sample%:*}" compute-sanitizer --error-exitcode 1 \
                    --tool racecheck "${own[@]}" --filter "${sample%:*}" --shards "${sample#*:}"
        done
    done
    queue small "$device: property tests" "$build/properties" "$device" 3
done

if [[ " ${*:2} " == *" cuda "* && " ${*:2} " == *" vulkan "* ]]; then
    queue small "a cut over CUDA, Vulkan and the CPU" "${check[@]}" --device cuda,vulkan --split 1,1 --n-cpu-moe 1 \
        --expert-cache 3 --stream-rows 8 --filter moe
fi

failed=0
run_list full "$full_size_jobs" &
full=$!
# The full-size jobs take longest, and cannot be shared out.
run_list small "$cores" nice || failed=1
wait "$full" || failed=1
if [[ $failed == 0 ]]; then
    echo "The GPU check passed in $SECONDS s."
else
    echo "error: the GPU check failed" >&2
    exit 1
fi
