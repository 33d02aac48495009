"""Tiny seeded models, written as GGUF files or, for a plain llama or gpt2, as Hugging Face folders.

    model = synthetic.llama(encoding="q4_k", tied=True)
    path = model.write_gguf(tmp_path / "model.gguf", alignment=64, shards=2)
    folder = synthetic.gpt2().write_folder(tmp_path / "folder")

They have no tokenizer unless `keys` adds one, so feed them token ids.
"""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import gguf
import numpy as np
from families.llama import LLAMA3_SCALING  # noqa: F401

FLOAT_ENCODINGS = ("f32", "f16", "bf16")
ROW_ENCODINGS = ("q8_row", "q8_2f")
USUAL_K_ENCODINGS = ("q4_k", "q5_k", "q6_k", "q2_k", "q3_k", "iq4_nl", "iq4_xs")
CODEBOOK_ENCODINGS = ("iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s")
K_ENCODINGS = (*USUAL_K_ENCODINGS, *CODEBOOK_ENCODINGS, "nvfp4")  # the gguf package only reads these
MIXED = (
    *FLOAT_ENCODINGS,
    "q8_0",
    "q4_0",
    "q5_0",
    "q4_1",
    "q5_1",
    "mxfp4",
    *USUAL_K_ENCODINGS,
    *ROW_ENCODINGS,
)
ENCODINGS = (*MIXED, *CODEBOOK_ENCODINGS, "nvfp4")

# The places of a block's halves. With each as 1 over its number here, random blocks have a deviation near 1.
HALVES = {
    "q4_k": {0: 34 * 7.5, 1: 34},
    "q5_k": {0: 34 * 15.5, 1: 34},
    "q6_k": {-1: 1370},
    "q2_k": {-2: 10 * 1.5, -1: 10},
    "q3_k": {-1: 43},
    "iq4_nl": {0: 68},
    "iq4_xs": {0: 1260},
    "iq1_s": {0: 7.5},
    "iq2_xxs": {0: 52},
    "iq2_xs": {0: 56},
    "iq2_s": {0: 56},
    "iq3_xxs": {0: 150},
    "iq3_s": {0: 145},
}
SHARING_AN_INPUT = (("attn_q", "attn_k", "attn_v"), ("ffn_gate", "ffn_up"))

FOLDER_NAMES = {
    "llama": {
        "token_embd": "model.embed_tokens",
        "output_norm": "model.norm",
        "output": "lm_head",
        "blk": "model.layers",
        "attn_norm": "input_layernorm",
        "attn_q": "self_attn.q_proj",
        "attn_k": "self_attn.k_proj",
        "attn_v": "self_attn.v_proj",
        "attn_output": "self_attn.o_proj",
        "ffn_norm": "post_attention_layernorm",
        "ffn_gate": "mlp.gate_proj",
        "ffn_up": "mlp.up_proj",
        "ffn_down": "mlp.down_proj",
    },
    "gpt2": {
        "token_embd": "wte",
        "position_embd": "wpe",
        "output_norm": "ln_f",
        "output": "lm_head",
        "blk": "h",
        "attn_norm": "ln_1",
        "attn_qkv": "attn.c_attn",
        "attn_output": "attn.c_proj",
        "ffn_norm": "ln_2",
        "ffn_up": "mlp.c_fc",
        "ffn_down": "mlp.c_proj",
    },
}


def gguf_type(encoding):
    return gguf.GGMLQuantizationType["I8" if encoding in ROW_ENCODINGS else encoding.upper()]


@dataclass
class Tensor:
    encoding: str
    data: np.ndarray  # as the file stores it, a row of the tensor to a row
    row_scales: np.ndarray | None = None
    column_scales: np.ndarray | None = None

    def sides(self, name):
        sides = {"row_scale": self.row_scales, "column_scale": self.column_scales}
        return {name.removesuffix("weight") + kind: side for kind, side in sides.items() if side is not None}

    def values(self):
        if self.row_scales is not None:
            values = self.data * self.row_scales.astype(np.float32)[:, None]
            return values if self.column_scales is None else values * self.column_scales
        return gguf.dequantize(self.data, gguf_type(self.encoding))


def scale_half(values):
    return np.maximum(np.float32(values).astype(np.float16), np.float16(2**-14))


def encode(values, encoding, sharing=None):
    """For all but K_ENCODINGS. `sharing` is the rows that set q8_2f's column scales, if there are more."""
    values = np.ascontiguousarray(values, np.float32)
    if encoding not in ROW_ENCODINGS:
        return Tensor(encoding, gguf.quantize(values, gguf_type(encoding)))
    columns = None
    if encoding == "q8_2f":
        rows = np.float64(values if sharing is None else np.float32(sharing))
        columns = scale_half(np.sqrt((rows**2).mean(axis=0)))
        values = values / columns
    scales = scale_half(np.abs(values).max(axis=1) / 127)
    codes = np.clip(np.rint(values / scales.astype(np.float32)[:, None]), -127, 127)
    return Tensor(encoding, codes.astype(np.int8), scales, columns)


def set_iq1_m_halves(blocks, values):
    """Each of a block's last four words has a nibble of its half."""
    words, nibbles = (
        blocks.view(np.uint16)[..., -4:],
        np.float16(values).view(np.uint16)[..., None] >> np.uint16([0, 4, 8, 12]),
    )
    words[:] = words & 0xFFF | nibbles << 12


def random_k_blocks(random, rows, columns, encoding, deviation):
    """Random codes and sub-block scales, under half scales that centre them at this deviation."""
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[gguf_type(encoding)]
    if columns % block_weights:
        raise ValueError(f"{encoding} cannot hold rows of {columns}")
    blocks = random.integers(0, 256, (rows, columns // block_weights, block_bytes), np.uint8)
    halves = blocks.view(np.float16)
    step = deviation * random.uniform(0.7, 1.3, blocks.shape[:2])
    if encoding == "iq4_nl":  # its values have a mean, and no signed scale to cancel it
        step *= random.choice([-1, 1], step.shape)
    if encoding == "iq1_m":
        set_iq1_m_halves(blocks, step / HALVES["iq1_s"][0])
    if (
        encoding == "nvfp4"
    ):  # E4M3 counts in units of 2^-9 as far as 16, and the codes have a deviation near 3
        blocks[..., :4] = np.ceil(deviation / 3 * 2**9 * random.uniform(0.5, 1.2, (*step.shape, 4)))
    for place, divisor in HALVES.get(encoding, {}).items():
        halves[..., place] = step / divisor
    return Tensor(encoding, blocks.reshape(rows, -1))


def mixed(name):
    """An `encoding` that gives neighbouring matrices different encodings."""
    return MIXED[zlib.crc32(name.encode()) % len(MIXED)]


def llama3_factors(theta, head_width, scaling):
    """What Llama 3 divides each RoPE frequency by: the tensor `rope_freqs.weight`."""
    frequencies = theta ** (-np.arange(0, head_width, 2) / head_width)
    turns = scaling["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    unscaled_share = np.clip((turns - low) / (high - low), 0, 1)
    return 1 / (unscaled_share + (1 - unscaled_share) / scaling["factor"])


class AlignedWriter(gguf.GGUFWriter):
    """States an unusual alignment in every shard, not just the first."""

    def add_shard_kv_data(self):
        super().add_shard_kv_data()
        if self.data_alignment != gguf.GGUF_DEFAULT_ALIGNMENT:
            for keys in self.kv_data:
                keys["general.alignment"] = gguf.GGUFValue(self.data_alignment, gguf.GGUFValueType.UINT32)


def finish_gguf(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_key(writer, key, value):
    """A value is a Python value, or a pair of one and its gguf.GGUFValueType."""
    if isinstance(value, tuple):
        writer.add_key_value(key, *value)
    elif type(value) is int and value >= 0:
        writer.add_uint32(key, value)
    else:
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))


def write_safetensors(path, tensors):
    """The safetensors package cannot take bfloat16 from numpy."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, tensor in tensors.items():
        header[name] = {
            "dtype": tensor.encoding.upper(),
            "shape": tensor.values().shape,
            "data_offsets": [len(data), len(data) + tensor.data.nbytes],
        }
        data += tensor.data.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@dataclass
class Model:
    """`tensors` has GGUF's names and row order, and may be edited before writing."""

    architecture: str
    encoding: object = "f32"  # of the matrices: a name, or a function from a tensor's name to one
    layers: int = 2
    width: int = 256
    feed_forward: int = 512
    heads: int = 4
    key_heads: int = 0  # default: heads
    head_width: int = 0  # default: width / heads
    vocabulary: int = 301
    context: int = 1024
    tied: bool = False
    biases: bool = False
    epsilon: float = 1e-5
    rope_theta: float = 10000.0
    rope_scaling: dict | None = None  # such as LLAMA3_SCALING; GGUF gets it as rope_freqs.weight
    rope_amplitude: float = 1.0
    window: int = 0  # gemma3 has it in its even layers
    experts: int = 0
    choices: int = 2
    seed: int = 0
    tensors: dict = field(default_factory=dict, repr=False)

    def __post_init__(self):
        self._unshared = {}
        self.key_heads = self.key_heads or self.heads
        self.head_width = self.head_width or self.width // self.heads
        self._add_matrix("token_embd", self.vocabulary, self.width, 2 / self.width**0.5)
        if self.architecture == "gpt2":
            self._add_vector("position_embd.weight", (self.context, self.width), 0)
        for layer in range(self.layers):
            self._add_layer(f"blk.{layer}")
        self._add_norm("output_norm")
        if not self.tied:
            self._add_matrix("output", self.vocabulary, self.width, 2 / self.width**0.5)
        if self.rope_scaling:
            self.set("rope_freqs.weight", llama3_factors(self.rope_theta, self.head_width, self.rope_scaling))

    def set(self, name, values, encoding="f32"):
        self.tensors[name] = encode(values, encoding)

    def values(self, name):
        return self.tensors[name].values()

    def _random(self, name):
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def _add_vector(self, name, shape, mean):
        self.set(name, self._random(name).normal(mean, 0.1, shape))

    def _add_matrix(self, stem, rows, columns, deviation):
        name = f"{stem}.weight"
        encoding = self.encoding(name) if callable(self.encoding) else self.encoding
        if encoding in K_ENCODINGS:
            self.tensors[name] = random_k_blocks(self._random(name), rows, columns, encoding, deviation)
            return
        values = self._random(name).normal(0, deviation, (rows, columns))
        self.set(name, values, encoding)
        if encoding == "q8_2f":
            self._unshared[stem] = values

    def _share_column_scales(self, layer):
        for stems in SHARING_AN_INPUT:
            found = {stem: self._unshared.get(f"{layer}.{stem}") for stem in stems}
            found = {stem: values for stem, values in found.items() if values is not None}
            for stem, values in found.items():
                self.tensors[f"{layer}.{stem}.weight"] = encode(values, "q8_2f", np.vstack([*found.values()]))

    def _add_linear(self, stem, rows, columns):
        self._add_matrix(stem, rows, columns, columns**-0.5)
        if self.biases:
            self._add_vector(f"{stem}.bias", rows, 0)

    def _add_norm(self, stem):
        self._add_vector(f"{stem}.weight", self.width, 1)
        if self.architecture == "gpt2":
            self._add_vector(f"{stem}.bias", self.width, 0)

    def _add_layer(self, stem):
        self._add_norm(f"{stem}.attn_norm")
        if self.architecture == "gpt2":
            self._add_linear(f"{stem}.attn_qkv", 3 * self.width, self.width)
        else:
            for part, heads in (("q", self.heads), ("k", self.key_heads), ("v", self.key_heads)):
                self._add_linear(f"{stem}.attn_{part}", heads * self.head_width, self.width)
        self._add_linear(f"{stem}.attn_output", self.width, self.heads * self.head_width)
        self._add_norm(f"{stem}.ffn_norm")
        if self.architecture not in ("llama", "gpt2"):
            for part in "qk":
                self._add_vector(f"{stem}.attn_{part}_norm.weight", self.head_width, 1)
        if self.architecture == "gemma3":
            self._add_norm(f"{stem}.post_attention_norm")
            self._add_norm(f"{stem}.post_ffw_norm")
        (self._add_experts if self.experts else self._add_feed_forward)(stem)

    def _add_experts(self, stem):
        self._add_vector(f"{stem}.ffn_gate_inp.weight", (self.experts, self.width), 0)
        for part in ("gate", "up", "down"):
            rows, columns = (self.feed_forward, self.width)[:: -1 if part == "down" else 1]
            self._add_matrix(f"{stem}.ffn_{part}_exps", self.experts * rows, columns, columns**-0.5)

    def _add_feed_forward(self, stem):
        if self.architecture != "gpt2":
            self._add_linear(f"{stem}.ffn_gate", self.feed_forward, self.width)
        self._add_linear(f"{stem}.ffn_up", self.feed_forward, self.width)
        self._add_linear(f"{stem}.ffn_down", self.width, self.feed_forward)
        self._share_column_scales(stem)

    def gguf_keys(self):
        keys = {
            "context_length": self.context,
            "embedding_length": self.width,
            "feed_forward_length": self.feed_forward,
            "block_count": self.layers,
            "attention.head_count": self.heads,
        }
        if self.architecture == "gpt2":
            keys["attention.layer_norm_epsilon"] = self.epsilon
        else:
            keys |= {
                "vocab_size": self.vocabulary,
                "attention.head_count_kv": self.key_heads,
                "attention.key_length": self.head_width,
                "attention.value_length": self.head_width,
                "attention.layer_norm_rms_epsilon": self.epsilon,
                "rope.dimension_count": self.head_width,
                "rope.freq_base": self.rope_theta,
            }
        if self.rope_amplitude != 1:
            keys["rope.scaling.attn_factor"] = self.rope_amplitude
        if self.window:
            keys["attention.sliding_window"] = self.window
        if self.architecture == "gemma3":
            keys["attention.sliding_window_pattern"] = 2
        if self.experts:
            keys |= {"expert_count": self.experts, "expert_used_count": self.choices}
        return {f"{self.architecture}.{key}": value for key, value in keys.items()}

    def _stored_tensors(self):
        for name, tensor in self.tensors.items():
            stack = (self.experts, -1, tensor.data.shape[-1]) if "_exps" in name else tensor.data.shape
            yield name, tensor.data.reshape(stack), gguf_type(tensor.encoding)
            for side_name, side in tensor.sides(name).items():
                yield side_name, side, gguf_type("f16")

    def write_gguf(self, path, alignment=32, shards=1, keys=None, end_padding=True, big_endian=False):
        """Returns the path of the file or its first shard. A value of None in `keys` drops that key."""
        keys = {"general.architecture": self.architecture} | self.gguf_keys() | (keys or {})
        stored = list(self._stored_tensors())
        writer = AlignedWriter(
            path,
            self.architecture,
            endianess=gguf.GGUFEndian.BIG if big_endian else gguf.GGUFEndian.LITTLE,
            split_max_tensors=-(-len(stored) // shards) if shards > 1 else 0,
        )
        writer.data_alignment = alignment
        writer.kv_data[0].clear()
        for key, value in keys.items():
            if value is not None:
                add_key(writer, key, value)
        for name, data, kind in stored:
            writer.add_tensor(name, data, raw_dtype=kind)
        paths = writer.format_shard_names(Path(path))
        finish_gguf(writer)
        if not end_padding:
            with paths[-1].open("r+b") as file:
                file.truncate(paths[-1].stat().st_size - -stored[-1][1].nbytes % writer.data_alignment)
        return paths[0]

    def folder_config(self):
        common = {"model_type": self.architecture, "vocab_size": self.vocabulary}
        common["tie_word_embeddings"] = self.tied
        if self.architecture == "gpt2":
            return common | {
                "architectures": ["GPT2LMHeadModel"],
                "activation_function": "gelu_new",
                "n_positions": self.context,
                "n_embd": self.width,
                "n_inner": self.feed_forward,
                "n_layer": self.layers,
                "n_head": self.heads,
                "layer_norm_epsilon": self.epsilon,
            }
        return common | {
            "architectures": ["LlamaForCausalLM"],
            "hidden_act": "silu",
            "max_position_embeddings": self.context,
            "hidden_size": self.width,
            "intermediate_size": self.feed_forward,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.key_heads,
            "head_dim": self.head_width,
            "attention_bias": self.biases,
            "mlp_bias": self.biases,
            "rms_norm_eps": self.epsilon,
            "rope_theta": self.rope_theta,
            "rope_scaling": self.rope_scaling,
        }

    def _folder_tensor(self, name):
        """Its name and contents in a folder, where quantized tensors become f32."""
        values, encoding = self.values(name), self.tensors[name].encoding
        encoding = encoding if encoding in FLOAT_ENCODINGS else "f32"
        if ".attn_q." in name or ".attn_k." in name:
            pairs = values.reshape(-1, self.head_width // 2, 2, *values.shape[1:])
            values = pairs.swapaxes(1, 2).reshape(values.shape)
        if self.architecture == "gpt2" and name.startswith("blk."):
            values = values.T
        names = FOLDER_NAMES[self.architecture]
        return ".".join(names.get(part, part) for part in name.split(".")), encode(values, encoding)

    def write_folder(self, path, shards=1, config=None):
        """`config` overrides entries of config.json."""
        path = Path(path)
        path.mkdir(parents=True, exist_ok=True)
        (path / "config.json").write_text(json.dumps(self.folder_config() | (config or {})))
        tensors = [self._folder_tensor(name) for name in self.tensors if name != "rope_freqs.weight"]
        weight_map = {}
        for shard in range(shards):
            stem = f"model-{shard + 1:05}-of-{shards:05}" if shards > 1 else "model"
            part = dict(tensors[shard::shards])
            write_safetensors(path / f"{stem}.safetensors", part)
            weight_map |= dict.fromkeys(part, f"{stem}.safetensors")
        if shards > 1:
            index = {"metadata": {}, "weight_map": weight_map}
            (path / "model.safetensors.index.json").write_text(json.dumps(index))
        return path


def llama(**options):
    return Model("llama", **{"key_heads": 2} | options)


def gpt2(**options):
    return Model("gpt2", **{"tied": True, "biases": True} | options)


def tokens(count, vocabulary=Model.vocabulary, seed=0):
    return np.random.default_rng(seed).integers(0, vocabulary, count).tolist()
