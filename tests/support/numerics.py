"""docs/reference/numerics.md in numpy, following that page alone, to show that it defines every bit."""

import math

import gguf
import numpy as np
import synthetic

F = np.float32
H = float.fromhex
LOG2E = F(H("0x1.715476p0"))
LN2 = 0.6931471805599453
EXP2 = "0x1.62e430p-1 0x1.ebfbdcp-3 0x1.c6aee8p-5 0x1.3b2d4cp-7 0x1.5f3e58p-10 0x1.41fbcap-13"
EXP2_COARSE = "0x1.62f5fcp-1 0x1.f00c7cp-3 0x1.c2a248p-5"
SINE = "0x1.921fb6p2 -0x1.4abbc2p5 0x1.4668b0p6 -0x1.324ccap6 0x1.3dafdap5"


def fma(a, b, c):
    """The product is exact in f64. Rounding the sum to odd keeps the second rounding right."""
    product, addend = np.broadcast_arrays(np.float64(F(a)) * np.float64(F(b)), np.float64(F(c)))
    total = np.asarray(product + addend)
    taken = total - product
    lost = (product - (total - taken)) + (addend - taken)
    inexact_and_even = (lost != 0) & (total.view(np.int64) % 2 == 0)
    return F(np.where(inexact_and_even, np.nextafter(total, np.copysign(np.inf, lost)), total))


def flush(x):
    return np.where(np.abs(x) < 2.0**-60, F(0), x)


def round_wide(x):
    return np.float64(np.float16(np.float64(x) * 2.0**-24)) * 2.0**24


def seed(constant, x, shift):
    return np.asarray(np.uint32(constant) - (np.asarray(x, F).view(np.uint32) >> np.uint32(shift))).view(F)


def reciprocal(x):
    y = seed(0x7EF311C7, x, 0)
    for _ in range(3):
        y = fma(y, fma(-x, y, 1), y)
    return y


def rsqrt(x):
    y = seed(0x5F375A86, x, 1)
    for _ in range(3):
        y = fma(y * F(0.5), fma(-(F(x) * y), y, 1), y)
    return y


def poly(x, coefficients):
    *earlier, total = map(H, coefficients.split())
    for coefficient in reversed(earlier):
        total = fma(x, total, coefficient)
    return total


def exp2(x, coefficients=EXP2):
    return np.ldexp(poly(x - np.rint(x), "1 " + coefficients), np.rint(x).astype(np.int32))


def logistic2(x):
    return reciprocal(exp2(np.clip(x, F(-100), F(100))) + F(1))


def silu(x):
    return x * logistic2(x * -LOG2E)


def gelu(x):
    return x * logistic2(x * fma(x * x, -0.10294324, -2.3022082))


def sine(phase):
    phase = np.where((phase + 2**30) % 2**32 >= 2**31, 2**31 - phase, phase)
    turns = F((phase + 2**31) % 2**32 - 2**31) * F(2.0**-32)
    return poly(turns * turns, SINE) * turns


def tree(lanes):
    while lanes.shape[-1] > 1:
        lanes = np.add(*np.split(lanes, 2, axis=-1))
    return lanes


def grouped(x, size):
    """[rows][columns] to [rows][groups][size], padded with zeros."""
    return np.pad(x, ((0, 0), (0, -x.shape[1] % size))).reshape(len(x), -1, size)


def peak(x, top):
    """Codes are f64, in which their sums are exact. The models here have no empty groups."""
    largest = np.abs(x).max(-1, keepdims=True)
    return np.float64(np.rint(x * (F(top) * reciprocal(largest)))), largest * reciprocal(top)


def wide(x):
    top_bit, target = (12, 4076) if x.shape[-1] <= 128 else (11, 4048)
    prescale = np.ldexp(F(1), top_bit - np.frexp(np.abs(x).max(-1, keepdims=True))[1])
    squares = (np.float64(np.rint(x * prescale)) ** 2).sum(-1, keepdims=True)
    inverse = F(target) * rsqrt(F(squares)) * prescale
    return round_wide(x * inverse), reciprocal(inverse)


def stored_fields(tensor):
    """A block's halves, and for each the integers that it multiplies: the weights with it as 1."""
    kind = synthetic.gguf_type(tensor.encoding)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = tensor.data.reshape(len(tensor.data), -1, size)
    if tensor.encoding == "mxfp4":
        scales = np.ldexp(F(1), np.int32(blocks[..., 0]) - 128)
        yield np.float64(grouped(tensor.values(), weights)) / scales[..., None], flush(scales)
        return
    if tensor.encoding == "nvfp4":
        unit = np.concatenate([np.full_like(blocks[..., :4], 0x40), blocks[..., 4:]], axis=-1)
        integers = np.float64(grouped(gguf.dequantize(unit, kind).reshape(len(blocks), -1), 32))
        scales = gguf.quants.NVFP4.ue4m3_to_fp32(blocks[..., :4]).reshape(len(blocks), -1, 2)
        for half in range(2):
            yield integers * (np.arange(32) // 16 == half), scales[..., half]
        return
    if tensor.encoding in synthetic.CODEBOOK_ENCODINGS:
        unit, with_one = F({"iq3_xxs": 1 / 4, "iq3_s": 1}.get(tensor.encoding, 1 / 8)), blocks.copy()
        if tensor.encoding == "iq1_m":
            synthetic.set_iq1_m_halves(with_one, np.ones(1))
        else:
            with_one.view(np.float16)[..., 0] = 1
        integers = gguf.dequantize(with_one, kind) / unit
        yield np.float64(integers), grouped(tensor.values(), weights)[..., 0] / integers[..., 0]
        return
    halves = blocks.view(np.float16)
    places = list(synthetic.HALVES.get(tensor.encoding, [0, 1] if tensor.encoding.endswith("_1") else [0]))
    for place in places:
        unit = halves.copy()
        unit[..., places] = 0
        unit[..., place] = 1
        integers = gguf.dequantize(unit.view(np.uint8).reshape(tensor.data.shape), kind)
        yield np.float64(grouped(integers, weights)), F(halves[..., place])


def product(x, tensor):
    if tensor.encoding in synthetic.FLOAT_ENCODINGS:
        codes, scales = wide(grouped(tensor.values(), 128))
        fields = [(codes, scales[..., 0])]
    elif tensor.encoding in synthetic.ROW_ENCODINGS:
        x = x if tensor.column_scales is None else x * F(tensor.column_scales)
        codes = np.float64(grouped(tensor.data, 256))
        fields = [(codes, np.ones(codes.shape[:2], F))]
    else:
        fields = list(stored_fields(tensor))
    _, groups, size = fields[0][0].shape
    a, s = wide(grouped(x, size)) if size == 128 else peak(grouped(x, size), 127)
    per_term = 8 if size == 32 else 1
    total = F(0)
    for first in range(0, groups, per_term):
        chain = F(0) if size == 32 else total
        for group in range(first, min(first + per_term, groups)):
            term = F(a[:, group] @ fields[0][0][:, group].T) * fields[0][1][:, group]
            for offsets, offset_scale in fields[1:]:
                term = fma(a[:, group] @ offsets[:, group].T, offset_scale[:, group], term)
            chain = fma(term, s[:, group], chain)
        total = total + chain if size == 32 else chain
    return total * F(tensor.row_scales) if tensor.encoding in synthetic.ROW_ENCODINGS else total


def vector(model, name):
    return flush(model.values(name)) if name in model.tensors else F(0)


def linear(model, stem, x, activation=None, residual=0):
    y = flush(flush(product(x, model.tensors[f"{stem}.weight"])) + vector(model, f"{stem}.bias"))
    return flush((flush(activation(y)) if activation else y) + F(residual))


def gather(tensor, ids):
    rows = tensor.values()[ids]
    if tensor.encoding in synthetic.FLOAT_ENCODINGS:
        codes, scales = wide(grouped(rows, 128))
        rows = (F(codes) * scales).reshape(len(rows), -1)[:, : rows.shape[1]]
    return flush(rows)


def norm(model, stem, x):
    def mean(step):
        lanes = np.zeros((len(x), 1024), F)
        for part in grouped(x, 1024).transpose(1, 0, 2):
            lanes = step(lanes, part)
        return flush(tree(lanes) * reciprocal(x.shape[1]))

    if model.architecture == "gpt2":
        x = flush(x - mean(np.add))
    factor = rsqrt(mean(lambda lanes, part: fma(part, part, lanes)) + F(model.epsilon))
    return flush(flush(x * factor) * vector(model, f"{stem}.weight") + vector(model, f"{stem}.bias"))


def precise_exp2(x):
    rest, series = (x - round(x)) * LN2, 1.0
    for k in range(14, 0, -1):
        series = 1 + series * (rest / k)
    return math.ldexp(series, round(x))


def precise_log2(x):
    factor, exponent = math.frexp(x)
    if factor < H("0x1.6a09e667f3bcdp-1"):
        factor, exponent = factor * 2, exponent - 1
    ratio, series = (factor - 1) / (factor + 1), 0.0
    for k in range(23, 0, -2):
        series = 1 / k + series * (ratio * ratio)
    return exponent + ratio * series * (2 / LN2)


def rotate(model, heads, window):
    """[heads][positions][width]"""
    pairs = model.head_width // 2
    is_local = window and model.architecture == "gemma3"
    base, amplitude = (10000, F(1)) if is_local else (model.rope_theta, F(model.rope_amplitude))
    factors = model.values("rope_freqs.weight") if model.rope_scaling and not is_local else np.ones(pairs)
    radians = [precise_exp2(-precise_log2(base) * i / pairs) for i in range(pairs)]
    steps = [int(r / float(f) / 6.283185307179586 * 2**64) for r, f in zip(radians, factors, strict=True)]
    phases = np.array([[(step * p >> 32) % 2**32 for step in steps] for p in range(heads.shape[1])])
    c, s = sine(phases + 2**30) * amplitude, sine(phases) * amplitude
    first, second = np.s_[0::2, 1::2] if model.architecture == "llama" else np.s_[:pairs, pairs:]
    x, y, rotated = heads[..., first], heads[..., second], np.empty_like(heads)
    rotated[..., first], rotated[..., second] = fma(x, c, y * -s), fma(y, c, x * s)
    return flush(rotated)


def attend(query, qs, keys, values, window):
    """One position's heads, each with its own [position][...] codes and scales up to that position."""

    def power(n):
        return np.where(n < -40, F(0), np.ldexp(F(1), np.int32(np.maximum(n, -41))))

    def lanes(x):
        return tree(grouped(x, 64)[:, 0])

    top, denominator, sums = F(-(2**22)), F(0), F(0)
    start = max(keys[0].shape[1] - window, 0) if window else 0
    for first in range(start - start % 64, keys[0].shape[1], 64):
        (k, key_scales), (v, value_scales) = ([x[:, first : first + 64] for x in kv] for kv in (keys, values))
        z = F(np.einsum("hi,hji->hj", query, k)) * key_scales[..., 0]
        seen = first + np.arange(z.shape[1]) >= start
        level = np.ceil(z[:, seen].max(-1, keepdims=True) * qs)
        p = exp2(np.maximum(fma(z * seen, qs, -level), F(-40)) * seen, EXP2_COARSE) * seen
        u = p * value_scales[..., 0]
        o = np.einsum("hj,hji->hi", round_wide(u * (F(16320) * reciprocal(lanes(u)))), v)
        before, top = top, np.maximum(top, level)
        keep, share = power(before - top), power(level - top)
        scale = lanes(u) * F(1 / 16320)
        sums = fma(o, flush(scale * share), np.where(keep == 1, sums, flush(sums * keep)))
        denominator = fma(lanes(p), share, denominator * keep)
    return flush(sums * reciprocal(denominator)).ravel()


def hadamard(x, length):
    distance = 1
    while distance < length:
        low, high = np.moveaxis(x.reshape(*x.shape[:-1], -1, 2, distance), -2, 0)
        x, distance = np.stack([low + high, low - high], -2).reshape(x.shape), 2 * distance
    return x


def fitted(x):
    codes, scale = peak(x, 127)
    scaled = x * (F(127) * reciprocal(np.abs(x).max(-1, keepdims=True)))
    misses, squares = (
        F((codes * y).sum(-1, keepdims=True)) for y in (np.rint((scaled - codes) * 256), codes)
    )
    return codes, fma(misses * reciprocal(squares * F(256)), scale, scale)


def attention(model, stem, window, narrow, *projections):
    q, k, v = (x.reshape(len(x), -1, model.head_width).transpose(1, 0, 2) for x in projections)
    if f"{stem}.attn_q_norm.weight" in model.tensors:
        q = norm(model, f"{stem}.attn_q_norm", q.reshape(-1, model.head_width)).reshape(q.shape)
        k = norm(model, f"{stem}.attn_k_norm", k.reshape(-1, model.head_width)).reshape(k.shape)
    if model.architecture != "gpt2":
        q, k = rotate(model, q, window), rotate(model, k, window)
    k, v = (np.repeat(x, model.heads // model.key_heads, axis=0) for x in (k, v))
    run = model.head_width & -model.head_width if narrow else 1
    value_run = min(run, 32)
    q, k, v = hadamard(q, run), hadamard(k, run), hadamard(v, value_run)
    (codes, scales), cache = wide(q), (fitted(k), fitted(v)) if narrow else (wide(k), peak(v, 1023))
    qs = scales * (LOG2E * rsqrt(model.head_width) / F(run))
    results = [
        attend(codes[:, p], qs[:, p], *([x[:, : p + 1] for x in kv] for kv in cache), window)
        for p in range(q.shape[1])
    ]
    return flush(hadamard(np.array(results), value_run) / F(value_run))


def route(scores, choices):
    chosen = np.argsort(-scores, axis=1, kind="stable")[:, :choices]
    best = np.take_along_axis(scores, chosen, axis=1)
    masses = exp2(np.maximum((best - best[:, :1]) * LOG2E, F(-40)))
    return chosen, masses * reciprocal(sum(masses.T, F(0)))[:, None]


def experts(model, stem, h, residual):
    def of_expert(part, x, expert, activation=None):
        """Every row of a stack is a product of its own, so all are computed and the expert's are picked."""
        return linear(model, f"{stem}.ffn_{part}_exps", x, activation).reshape(len(x), model.experts, -1)[
            np.arange(len(x)), expert
        ]

    chosen, weights = route(linear(model, f"{stem}.ffn_gate_inp", h), model.choices)
    total = F(0)
    for expert, weight in zip(chosen.T, weights.T, strict=True):
        hidden = of_expert("gate", h, expert, silu) * of_expert("up", h, expert)
        total = fma(of_expert("down", hidden, expert), weight[:, None], total)
    return flush(flush(total) + residual)


def add_linear(model, stem, x, result_norm, residual):
    if model.architecture == "gemma3":
        return flush(norm(model, result_norm, linear(model, stem, x)) + residual)
    return linear(model, stem, x, residual=residual)


def feed_forward(model, stem, x):
    h = norm(model, f"{stem}.ffn_norm", x)
    if model.experts:
        return experts(model, stem, h, x)
    if model.architecture == "gpt2":
        h = linear(model, f"{stem}.ffn_up", h, gelu)
    else:
        activation = gelu if model.architecture == "gemma3" else silu
        h = linear(model, f"{stem}.ffn_gate", h, activation) * linear(model, f"{stem}.ffn_up", h)
    return add_linear(model, f"{stem}.ffn_down", h, f"{stem}.post_ffw_norm", x)


def logits(model, tokens, cache_type="f16"):
    x = gather(model.tensors["token_embd.weight"], tokens)
    if model.architecture == "gemma3":
        x = flush(x * (F(model.width) * rsqrt(model.width)))
    if model.architecture == "gpt2":
        x = flush(gather(model.tensors["position_embd.weight"], np.arange(len(tokens))) + x)
    for layer in range(model.layers):
        stem = f"blk.{layer}"
        h = norm(model, f"{stem}.attn_norm", x)
        if model.architecture == "gpt2":
            projections = np.split(linear(model, f"{stem}.attn_qkv", h), 3, axis=1)
        else:
            projections = [linear(model, f"{stem}.attn_{part}", h) for part in "qkv"]
        window = 0 if model.architecture == "gemma3" and layer % 2 else model.window
        h = attention(model, stem, window, cache_type == "q8", *projections)
        x = feed_forward(
            model, stem, add_linear(model, f"{stem}.attn_output", h, f"{stem}.post_attention_norm", x)
        )
    return linear(model, "token_embd" if model.tied else "output", norm(model, "output_norm", x))
