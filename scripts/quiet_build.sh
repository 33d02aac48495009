# Sourced by the scripts that test a build of their own.

# Usage: quiet_build SOURCE FOLDER TARGET CMAKE OPTIONS...
# Prints nothing unless it fails, and then exits.
quiet_build() {
    mkdir -p "$2"
    if ! {
        cmake -S "$1" -B "$2" -DCMAKE_RULE_MESSAGES=OFF "${@:4}" && cmake --build "$2" --target "$3"
    } >"$2/build.log" 2>&1; then
        cat "$2/build.log" >&2
        exit 1
    fi
}

# Usage: build_for_cpu FOLDER TARGET COMPILER FLAGS CMAKE OPTIONS...
# Optimises only the kernels that build/samebits uses on this machine.
build_for_cpu() {
    quiet_build . "$1" "$2" -DSAMEBITS_CUDA=OFF -DSAMEBITS_VULKAN=OFF -DCMAKE_BUILD_TYPE=None \
        -DSAMEBITS_OPTIMISED_SETS="$(scripts/instruction_sets.sh)" -DCMAKE_C_COMPILER="$3" -DCMAKE_C_FLAGS="$4" "${@:5}"
}
