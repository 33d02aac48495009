"""FP8 tensors for numpy, which has no such type. An array of int8 stands for one."""

import json

import numpy as np

CODES = np.arange(127)
MAGNITUDES = np.float32(np.where(CODES < 8, CODES * 2.0**-9, (8 + CODES % 8) * 2.0 ** (CODES // 8 - 10)))
DTYPES = {"int8": "F8_E4M3", "uint8": "U8", "int64": "I64", "float16": "F16", "float32": "F32"}


def quantize(weights, block):
    """The codes, a scale for each block of a matrix or a stack, and the values that both stand for."""
    peaks = np.abs(np.float32(weights))
    for axis in (-1, -2):
        peaks = np.maximum.reduceat(peaks, range(0, weights.shape[axis], block), axis)
    scales = peaks / np.float32(448)
    spread = scales.repeat(block, -1)[..., : weights.shape[-1]].repeat(block, -2)[..., : weights.shape[-2], :]
    codes = np.searchsorted((MAGNITUDES[1:] + MAGNITUDES[:-1]) / 2, np.abs(weights) / spread)
    return (
        np.uint8(codes + 128 * (weights < 0)).view(np.int8),
        scales,
        np.copysign(MAGNITUDES[codes] * spread, weights, dtype=np.float32),
    )


def save(tensors, path):
    header, end = {}, 0
    for name, values in tensors.items():
        header[name] = {
            "dtype": DTYPES[values.dtype.name],
            "shape": values.shape,
            "data_offsets": [end, end := end + values.nbytes],
        }
    text = json.dumps(header).encode()
    path.write_bytes(
        len(text).to_bytes(8, "little") + text + b"".join(values.tobytes() for values in tensors.values())
    )
