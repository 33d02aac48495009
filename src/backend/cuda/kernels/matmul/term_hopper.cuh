// One warpgroup folds one term of 64 weight rows and PARTS x 64 tokens into its sums, with wgmma.
// While one part is on the matrix units, the other's results are being scaled.
#pragma once

#include "backend/cuda/kernels/hopper.cuh"
#include "backend/cuda/kernels/matmul/term.cuh"

#include <type_traits>

constexpr uint32_t PART_BYTES = 8 * SB_TILE_BYTES;

// Each way has a kernel of its own, so that none spills registers for another's sake.
enum class Way { BLOCK_SCALED, OTHER_BLOCKS, SLICED, OTHER_SLICES, DIRECT };

constexpr __host__ __device__ Way way_of(uint32_t scaling, uint32_t planes) {
    if (sb_scaling_has(scaling, SB_BLOCK_SCALES))
        return is_usual(scaling, planes) ? Way::BLOCK_SCALED : Way::OTHER_BLOCKS;
    if (!is_usual(scaling, planes))
        return Way::OTHER_SLICES;
    return sb_is_direct(scaling) ? Way::DIRECT : Way::SLICED;
}

// A K-quant's code times its sub-block's scale is too wide for a byte, so it is upper << SHIFT + lower.
// That doubles the products, which costs less than scaling each sub-block's sums apart. Premultiplied
// codes need only `lower`.
template <class F>
struct Slices {
    static constexpr int shift = F::is_signed ? 8 : 3;
    static constexpr float unit = F::is_signed ? F::code_unit : 1.0f;
    uint4 upper[8], lower[8];

    // Codes are under 32 and each half of the scale under 8, so four multiply at once.
    static SB_DEVICE uint2 split_scale(uint32_t codes, uint4 header, int step, int) {
        const uint32_t scales = word_of(header, 1 + step / 4), pick = 0x4440 + step % 4;
        codes = codes >> (8 - F::planes) & 0x01010101U * ((1U << F::planes) - 1);
        return make_uint2(codes * __byte_perm(scales >> 3 & 0x07070707U, 0, pick),
                          codes * __byte_perm(scales & 0x07070707U, 0, pick));
    }

    // Makes two 16-bit products at once, and keeps them positive so that neither borrows from the other.
    static SB_DEVICE uint2 split_product(uint32_t codes, uint4 header, int step, int half) {
        const int32_t scale =
            F::has(SB_FINE_SCALES) ? scale_of_16(header, 2 * step + half) : table_scale(header, step);
        const uint32_t offset = uint32_t(scale) * (0U - 0x00800080U) + 0x80008000U;
        codes ^= 0x80808080U;
        const uint32_t first = __byte_perm(codes, 0, 0x4140) * uint32_t(scale) + offset;
        const uint32_t second = __byte_perm(codes, 0, 0x4342) * uint32_t(scale) + offset;
        return make_uint2(__byte_perm(first, second, 0x7531) ^ 0x80808080U,
                          __byte_perm(first, second, 0x6420));
    }

    SB_DEVICE explicit Slices(const SlabInRegisters<F> &slab) {
        if constexpr (F::is_premultiplied) {
            SB_EACH (step, 8)
                lower[step] = unpack_step<F>(slab, step);
        } else {
            split(slab);
        }
        pin(lower);
    }

    SB_DEVICE void split(const SlabInRegisters<F> &slab) {
        SB_EACH (step, 8) {
            const uint4 codes = unpack_step<F>(slab, step);
            uint2 words[4];
            SB_EACH (i, 4)
                words[i] = F::is_signed ? split_product(word_of(codes, i), slab.header(i % 2), step, i / 2)
                                        : split_scale(word_of(codes, i), slab.header(i % 2), step, i / 2);
            upper[step] = make_uint4(words[0].x, words[1].x, words[2].x, words[3].x);
            lower[step] = make_uint4(words[0].y, words[1].y, words[2].y, words[3].y);
        }
        pin(upper);
    }
};

template <class F, class Dot>
SB_DEVICE void scale_tile(const TermScaling<F> &scaling, const Dot (&dots)[4], const float (&offsets)[4],
                          float (&terms)[4]) {
    SB_EACH (i, 4)
        terms[i] = std::is_same_v<Dot, float> ? float(dots[i]) : float(int32_t(dots[i]));
    scaling.apply(offsets, terms);
}

template <int SHIFT, int TILES>
SB_DEVICE void shift_up_all(uint32_t (&dots)[TILES][4]) {
    pin(dots);
    SB_EACH (t, TILES)
        SB_EACH (i, 4)
            dots[t][i] <<= SHIFT;
    pin(dots);
}

// Computes one term of a few tiles. It waits for each batch, so other warpgroups must keep the matrix units
// busy.
template <class F, int TILES>
SB_DEVICE void compute_group_term(SlabInRegisters<F> slab, const uint8_t *operand, float (&terms)[TILES][4]) {
    const SharedOperand b(operand, 128, SB_TILE_BYTES);
    std::conditional_t<F::has(SB_WIDE_GROUPS), float, uint32_t> dots[TILES][4];
    float offsets[TILES][4], unit = 1.0f;
    if constexpr (sb_is_direct(F::scaling)) {
        pin(slab.planes);
        start_products<F::has(SB_ROW_SCALES), false>(dots, slab.planes, b, 256);
    } else {
        const Slices<F> slices(slab);
        uint4 minimums[1];
        if constexpr (F::has(SB_MINIMUMS))
            pin(minimums[0] = minimum_fragment<F>(slab));
        start_products<F::is_signed, false>(dots, slices.upper, b, 256);
        wait_for_batches<0>();
        shift_up_all<slices.shift>(dots);
        start_products<false, true>(dots, slices.lower, b, 256);
        if constexpr (F::has(SB_MINIMUMS))
            start_products<false, false>(offsets, minimums, b + SB_TILE_EXTRAS, 0);
        unit = slices.unit;
    }
    const TermScaling<F> scaling(slab, unit);
    wait_for_batches<0>();
    pin(dots);
    if constexpr (F::has(SB_MINIMUMS))
        pin(offsets);
    SB_EACH (t, TILES)
        scale_tile(scaling, dots[t], offsets[t], terms[t]);
}

// `token_scales` gives a tile's scales, by the tile's index.
template <class F, class Dot, class Scales>
SB_DEVICE void fold_part(const TermScaling<F> &scaling, Dot (&dots)[8][4], const float (&offsets)[8][4],
                         float (&sums)[8][4], Scales token_scales) {
    pin(dots);
    SB_EACH (t, 8) {
        float terms[4];
        scale_tile(scaling, dots[t], offsets[t], terms);
        const float2 scales = token_scales(t);
        SB_EACH (i, 4)
            sums[t][i] = sb_fma(terms[i], token_of(scales, i), sums[t][i]);
    }
}

// Folds weights that the matrix units take as they are. Shared memory is slow while they run, so its loads go
// first. It calls `release` when it has done with shared memory.
template <class F, int PARTS, class Action>
SB_DEVICE void fold_direct_term(SlabInRegisters<F> slab, const uint8_t *operand, const Baton &baton,
                                float (&sums)[PARTS][8][4], Action release) {
    const SharedOperand b(operand, 128, SB_TILE_BYTES);
    std::conditional_t<F::has(SB_WIDE_GROUPS), float, uint32_t> dots[PARTS][8][4];
    const TermScaling<F> scaling(slab, 1.0f);
    float2 scales[PARTS][8];
    SB_EACH (t, PARTS * 8)
        scales[t / 8][t % 8] = Tile{operand + t * SB_TILE_BYTES}.token_scales();
    pin(slab.planes);
    baton.take();
    SB_EACH (part, PARTS)
        start_products<F::has(SB_ROW_SCALES), false>(dots[part], slab.planes, b + part * PART_BYTES, 256);
    baton.pass();
    SB_EACH (part, PARTS) {
        if (part + 1 < PARTS) {
            wait_for_batches<1>();
        } else {
            wait_for_batches<0>();
            release();
        }
        fold_part(scaling, dots[part], {}, sums[part], [&](int t) { return scales[part][t]; });
    }
}

// Folds K-quants. The parts take turns in `offsets`, since there are no registers for two.
template <class F, int PARTS>
SB_DEVICE void fold_sliced_term(const SlabInRegisters<F> &slab, const uint8_t *operand, const Baton &baton,
                                float (&sums)[PARTS][8][4]) {
    static_assert(PARTS <= 2, "the waits below count on it");
    constexpr bool OFFSETS = F::has(SB_MINIMUMS), BOTH = !F::is_premultiplied;
    const SharedOperand b(operand, 128, SB_TILE_BYTES);
    uint32_t dots[PARTS][8][4];
    float offsets[8][4];
    Slices<F> slices(slab);
    uint4 minimums;
    if constexpr (OFFSETS)
        pin(minimums = minimum_fragment<F>(slab));
    const auto start_offsets = [&](int part) {
        begin_batch();
        wgmma<false, false>(offsets, minimums, b + (part * PART_BYTES + SB_TILE_EXTRAS));
        end_batch();
    };
    baton.take();
    if constexpr (BOTH)
        SB_EACH (part, PARTS)
            start_products<F::is_signed, false>(dots[part], slices.upper, b + part * PART_BYTES, 256);
    SB_EACH (part, PARTS) {
        if constexpr (BOTH) {
            wait_for_batches<PARTS - 1>();
            shift_up_all<slices.shift>(dots[part]);
        }
        if (OFFSETS && part == PARTS - 1)
            start_offsets(0);
        start_products<!BOTH, BOTH>(dots[part], slices.lower, b + part * PART_BYTES, 256);
    }
    baton.pass();
    wait_for_batches<PARTS - 1>();
    SB_EACH (part, PARTS) {
        if (OFFSETS && part) {
            pin(sums[0]);
            start_offsets(part);
        }
        if (part)
            wait_for_batches<0>();
        if constexpr (OFFSETS)
            pin(offsets);
        fold_part(TermScaling<F>(slab, slices.unit), dots[part], offsets, sums[part],
                  [&](int t) { return Tile{operand + (part * 8 + t) * SB_TILE_BYTES}.token_scales(); });
    }
}
