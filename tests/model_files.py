"""What the tests of model files, folders, conversion and downloads share."""

import functools
import re

import gguf
import synthetic

SMALL = {"width": 64, "feed_forward": 96, "vocabulary": 50, "context": 64}


def small(architecture="llama", **options):
    return getattr(synthetic, architecture)(**SMALL | options)


@functools.cache
def one_of_each(base):
    """A folder with the models of small_models, and a second of sound."""
    import small_models
    import speech

    root = small_models.write_all(base / "one-of-each")
    speech.write_wav(root / "sound.wav", speech.babble(1))
    return root


def logits_hash(cli, model, **options):
    digest = cli("logits", "-m", model, "--tokens", "1,7,3,49,0,12", "-t", 1, **options).stdout.strip()
    assert re.fullmatch("[0-9a-f]{64}", digest)
    return digest


def convert(cli, source, output, encoding="f16"):
    cli("convert", source, "-o", output, "--type", encoding)
    return output


def read_gguf(path):
    """The keys and tensors, as the gguf package sees them."""
    reader = gguf.GGUFReader(path)
    keys = {name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")}
    return keys, {tensor.name: tensor for tensor in reader.tensors}


def replace_bytes(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new, 1))
    return path
