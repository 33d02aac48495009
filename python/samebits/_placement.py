"""Where a model's parts go, as the library's options take it."""

from typing import Any

from . import _arguments as check

MOST = (
    2**32 - 1
)  # as a count of layers it means all, as a count of rows never, and as a count of experts none


def placement_fields(
    split: object,
    device_memory: object,
    gpu_layers: object,
    cpu_moe: object,
    stream_rows: object,
    expert_cache: object,
) -> dict[str, Any]:
    fields: dict[str, Any] = dict.fromkeys(["split", "memory", "gpu_layers", "stream_rows", "expert_cache"])
    if split is not None:
        if not (isinstance(split, list | tuple) and all(isinstance(share, int | float) for share in split)):
            check.refuse("split", "a list of numbers", split)
        fields["split"] = ",".join(f"{share:f}" for share in split)
    if gpu_layers is not None:
        fields["gpu_layers"] = check.integer("gpu_layers", gpu_layers)
    for name, value in [("stream_rows", stream_rows), ("expert_cache", expert_cache)]:
        if value is not None:
            count = check.integer(name, value, -1)
            fields[name] = MOST if count == -1 else count
    if device_memory is not None:
        fields["memory"] = check.integer("device_memory", device_memory, 1, 2**62)
    fields["cpu_moe_layers"] = (
        cpu_moe * MOST if isinstance(cpu_moe, bool) else check.integer("cpu_moe", cpu_moe)
    )
    return fields
