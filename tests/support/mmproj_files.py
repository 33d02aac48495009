"""Compares the vision towers that `convert` writes with those of llama.cpp's converter."""

import re

import gguf
import numpy as np
import pytest

# llama.cpp does not read the list of deepstack layers, and its converter takes Qwen's epsilon from the text.
LEFT_OUT = "audio|is_deepstack|epsilon"


def read(path):
    reader = gguf.GGUFReader(path)
    keys = {name: field.contents() for name, field in reader.fields.items() if name.startswith("clip.")}
    keys["clip.projector_type"] = keys.pop("clip.vision.projector_type", keys.get("clip.projector_type"))
    return keys, {each.name: gguf.dequantize(each.data, each.tensor_type) for each in reader.tensors}


def check_converted_tower(cli, folder, their_file, path):
    """A folder's tower for sound is left out, and its picture settings may add keys."""
    their_keys, theirs = read(their_file)
    their_keys = {name: value for name, value in their_keys.items() if not re.search(LEFT_OUT, name)}
    for source, kind, parts in (folder, "f16", 1000), (folder, "q8_0", 200), (their_file, "q8_0", 200):
        cli("convert", source, "--mmproj", "--type", kind, "-o", path)
        keys, ours = read(path)
        assert {name: keys.get(name) for name in their_keys} == {
            name: pytest.approx(value) for name, value in their_keys.items()
        }
        cli("convert", path, "-o", path.with_name("again.gguf"))
        assert ours.keys() <= theirs.keys()
        for name, values in theirs.items():
            if source == their_file or not name.startswith(("a.", "mm.a.")):
                assert ours[name].shape == values.shape, name
                np.testing.assert_allclose(ours[name], values, 0, np.abs(values).max() / parts, err_msg=name)
