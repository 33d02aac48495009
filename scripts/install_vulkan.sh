#!/usr/bin/env bash
# Usage: install_vulkan.sh FOLDER
# Installs a shader compiler, the Vulkan headers and loader, lavapipe and the validation layers from conda-forge.
# Debian 12's compiler lacks cooperative matrices, and its lavapipe never fuses a multiply-add.
# Build with -DSAMEBITS_VULKAN_SDK=FOLDER.
set -euo pipefail

folder=$(realpath -m "$1")
packages=(shaderc libvulkan-headers libvulkan-loader 'mesa-lavapipe>=26.2.3' vulkan-validation-layers)
[[ $(cat "$folder/installed" 2>/dev/null) != "${packages[*]}" ]] || exit 0
if ! command -v micromamba >/dev/null; then
    echo "error: micromamba is needed to install ${packages[*]}" >&2
    exit 1
fi
echo "Installing the Vulkan tools into $folder" >&2
action=create
[[ ! -d $folder/conda-meta ]] || action=install
micromamba "$action" --yes --quiet --prefix "$folder" --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$folder/installed"
