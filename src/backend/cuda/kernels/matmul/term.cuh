// One warp computes one term of SLABS x TILES products of 16 rows and 8 tokens with mma.sync.
// A sum then takes it in as fma(term, token scale, sum), where block-scaled weights use a scale of 1.
#pragma once

#include "backend/cuda/kernels/matmul/slab.cuh"

// Reads one tile of an operand, in global or in shared memory.
struct Tile {
    const uint8_t *start;

    // The first step of the pair has x and y, and the second z and w.
    SB_DEVICE float4 block_scales(int pair) const {
        return load_as<float4>(start + SB_TILE_EXTRAS + lane_index() % 4 * 64 + pair * 16);
    }
    SB_DEVICE uint2 chunk_sums() const {
        const uint8_t *own = start + SB_TILE_EXTRAS + lane_index() * 4;
        return make_uint2(load_as<uint32_t>(own), load_as<uint32_t>(own + 128));
    }
    SB_DEVICE float2 token_scales() const {
        return load_as<float2>(start + SB_TILE_SCALES + lane_index() % 4 * 8);
    }
};

struct SharedTile : Tile {
    SB_DEVICE uint4 codes(int pair) const {
        return load_matrices(start + pair * 512 + lane_index() * 16);
    }
};

struct TileInRegisters {
    uint4 code_words[4];
    float4 scales[4];
    uint2 sums;
    float2 span_scales;

    // Lanes of absent tokens repeat the last one, to fetch no more than is live.
    template <class F>
    SB_DEVICE void load(const uint8_t *start, uint32_t tokens) {
        const uint8_t *own = start + min(lane_index() / 4, tokens - 1) * 16 + lane_index() % 4 * 4;
        SB_EACH (pair, 4) {
            const auto word = [&](int chunk) { return load_as<uint32_t>(own + pair * 512 + chunk * 128); };
            code_words[pair] = make_uint4(word(0), word(1), word(2), word(3));
            if constexpr (F::has(SB_BLOCK_SCALES))
                scales[pair] = Tile{start}.block_scales(pair);
        }
        if constexpr (F::has(SB_MINIMUMS))
            sums = Tile{start}.chunk_sums();
        if constexpr (!F::has(SB_BLOCK_SCALES))
            span_scales = Tile{start}.token_scales();
    }
    SB_DEVICE uint4 codes(int pair) const {
        return code_words[pair];
    }
    SB_DEVICE float4 block_scales(int pair) const {
        return scales[pair];
    }
    SB_DEVICE uint2 chunk_sums() const {
        return sums;
    }
    SB_DEVICE float2 token_scales() const {
        return span_scales;
    }
};

// Takes a whole term's dot products, which count in `unit`, through the weights' float scales.
template <class F>
struct TermScaling {
    float2 scales, offset_scales;
    uint4 minimums;

    template <class Slab>
    SB_DEVICE TermScaling(const Slab &slab, float unit) {
        if constexpr (!F::has(SB_ROW_SCALES))
            scales = make_float2(term_scales<F>(slab).x * unit, term_scales<F>(slab).y * unit);
        if constexpr (F::has(SB_MINIMUMS)) {
            offset_scales = minimum_scales<F>(slab);
            minimums = minimum_fragment<F>(slab);
        }
    }
    // `offsets` is the product of `minimums` and the tile's chunk sums, where the format has them.
    SB_DEVICE void apply(const float (&offsets)[4], float (&terms)[4]) const {
        SB_EACH (i, 4) {
            if constexpr (!F::has(SB_ROW_SCALES))
                terms[i] *= side_of(scales, i);
            if constexpr (F::has(SB_MINIMUMS))
                terms[i] = sb_fma(offsets[i], side_of(offset_scales, i), terms[i]);
        }
    }
    template <class Operand>
    SB_DEVICE void apply(const Operand &tile, float (&terms)[4]) const {
        float offsets[4] = {};
        if constexpr (F::has(SB_MINIMUMS))
            mma_16_halves(offsets, minimums, tile.chunk_sums().x, tile.chunk_sums().y);
        apply(offsets, terms);
    }
};

constexpr int32_t ROUNDER_BITS = 0x4b400000;

// Sums one step's codes, for both of a lane's tokens.
SB_DEVICE float2 code_totals(uint32_t b0, uint32_t b1) {
    constexpr uint32_t ONES = 0x01010101U;
    int32_t dots[4] = {ROUNDER_BITS, ROUNDER_BITS, ROUNDER_BITS, ROUNDER_BITS};
    mma_32_bytes<true>(dots, make_uint4(ONES, ONES, ONES, ONES), b0, b1);
    return make_float2(__int_as_float(dots[0]) - SB_ROUNDER, __int_as_float(dots[1]) - SB_ROUNDER);
}

// Sums that start at the bits of SB_ROUNDER come out as floats, so one fma both converts and scales them.
template <class F, int SLABS, int TILES, class Slab, class Operand>
SB_DEVICE void add_block_pair(const Slab (&slabs)[SLABS], int slab_pair, const Operand (&tiles)[TILES],
                              int pair, float (&terms)[SLABS][TILES][4]) {
    constexpr bool LIFTED = F::has(SB_OFFSETS), SPLIT = F::has(SB_SPLIT_BLOCKS);
    uint4 codes[SLABS][2];
    float2 scales[SLABS][2], offsets[SLABS][2], second_halves[SLABS][2];
    SB_EACH (s, SLABS)
        SB_EACH (half, 2) {
            const int step = 2 * slab_pair + half;
            const auto stored = [&](int side) {
                return block_scale(F::scaling, slabs[s].header(side), step);
            };
            codes[s][half] = unpack_step<F>(slabs[s], step);
            scales[s][half] = make_float2(stored(0) * F::code_unit, stored(1) * F::code_unit);
            offsets[s][half] = make_float2(scales[s][half].x * -SB_ROUNDER, scales[s][half].y * -SB_ROUNDER);
            if constexpr (LIFTED || SPLIT)
                second_halves[s][half] = make_float2(stored(SB_SLAB_ROWS), stored(SB_SLAB_ROWS + 1));
        }
    SB_EACH (t, TILES) {
        const uint4 b = tiles[t].codes(pair);
        const float4 both = tiles[t].block_scales(pair);
        SB_EACH (half, 2) {
            const uint32_t b0 = word_of(b, 2 * half), b1 = word_of(b, 2 * half + 1);
            const float2 totals = LIFTED ? code_totals(b0, b1) : float2();
            const float2 token_scales = half ? make_float2(both.z, both.w) : make_float2(both.x, both.y);
            SB_EACH (s, SLABS) {
                int32_t dots[4] = {ROUNDER_BITS, ROUNDER_BITS, ROUNDER_BITS, ROUNDER_BITS};
                int32_t later[4] = {ROUNDER_BITS, ROUNDER_BITS, ROUNDER_BITS, ROUNDER_BITS};
                if constexpr (SPLIT) {
                    mma_16_bytes(dots, codes[s][half].x, codes[s][half].y, b0);
                    mma_16_bytes(later, codes[s][half].z, codes[s][half].w, b1);
                } else {
                    mma_32_bytes<F::is_signed>(dots, codes[s][half], b0, b1);
                }
                SB_EACH (i, 4) {
                    float scaled = sb_fma(__int_as_float(dots[i]), side_of(scales[s][half], i),
                                          side_of(offsets[s][half], i));
                    if constexpr (LIFTED)
                        scaled = sb_fma(token_of(totals, i), side_of(second_halves[s][half], i), scaled);
                    if constexpr (SPLIT)
                        scaled = sb_fma(__int_as_float(later[i]) - SB_ROUNDER,
                                        side_of(second_halves[s][half], i), scaled);
                    terms[s][t][i] = sb_fma(scaled, token_of(token_scales, i), terms[s][t][i]);
                }
            }
        }
    }
}

template <int SLABS, int TILES>
SB_DEVICE void clear(float (&terms)[SLABS][TILES][4]) {
    SB_EACH (s, SLABS)
        SB_EACH (t, TILES)
            SB_EACH (i, 4)
                terms[s][t][i] = 0;
}

template <class F, int SLABS, int TILES, class Slab, class Operand>
SB_DEVICE void block_term(const Slab (&slabs)[SLABS], const Operand (&tiles)[TILES],
                          float (&terms)[SLABS][TILES][4]) {
    clear(terms);
    // Unrolled, the formats that need more registers spill them in a large tile.
    if constexpr (SLABS > 1 && !is_usual(F::scaling, F::planes)) {
#pragma unroll 1
        for (int pair = 0; pair < 4; pair++) {
            SlabPair<F> pairs[SLABS];
            SB_EACH (s, SLABS)
                pairs[s] = {slabs[s], pair};
            add_block_pair<F>(pairs, 0, tiles, pair, terms);
        }
    } else {
        SB_EACH (pair, 4)
            add_block_pair<F>(slabs, pair, tiles, pair, terms);
    }
}

// Holds the A fragments of two steps.
template <class F, int SLABS>
struct StepPair {
    uint4 codes[SLABS][2];

    template <class Slab>
    SB_DEVICE StepPair(const Slab (&slabs)[SLABS], int pair) {
        SB_EACH (s, SLABS)
            SB_EACH (half, 2)
                codes[s][half] = unpack_step<F>(slabs[s], 2 * pair + half);
    }
};

// Adds one step's dot products, times their sub-blocks' integer scales.
template <class F, class Slab>
SB_DEVICE void add_step(int32_t (&dots)[4], const Slab &slab, int step, uint4 a, uint32_t b0, uint32_t b1) {
    if constexpr (F::has(SB_ROW_SCALES) || F::is_premultiplied) {
        mma_32_bytes<true>(dots, a, b0, b1);
    } else if constexpr (!F::has(SB_FINE_SCALES)) {
        int32_t part[4] = {};
        mma_32_bytes<F::is_signed>(part, a, b0, b1);
        SB_EACH (i, 4)
            dots[i] += part[i] * (F::is_signed ? table_scale(slab.header(i / 2), step)
                                               : scale_of_32(slab.header(i / 2), step));
    } else {
        int32_t first[4] = {}, second[4] = {};
        mma_16_bytes(first, a.x, a.y, b0);
        mma_16_bytes(second, a.z, a.w, b1);
        SB_EACH (i, 4) {
            dots[i] += first[i] * scale_of_16(slab.header(i / 2), 2 * step);
            dots[i] += second[i] * scale_of_16(slab.header(i / 2), 2 * step + 1);
        }
    }
}

template <class F, int SLABS, int TILES, class Slab, class Operand>
SB_DEVICE void span_term(const Slab (&slabs)[SLABS], const Operand (&tiles)[TILES],
                         float (&terms)[SLABS][TILES][4]) {
    int32_t dots[SLABS][TILES][4] = {};
    SB_EACH (pair, 4) {
        const StepPair<F, SLABS> a(slabs, pair);
        SB_EACH (t, TILES) {
            const uint4 b = tiles[t].codes(pair);
            SB_EACH (half, 2)
                SB_EACH (s, SLABS)
                    add_step<F>(dots[s][t], slabs[s], 2 * pair + half, a.codes[s][half], word_of(b, 2 * half),
                                word_of(b, 2 * half + 1));
        }
    }
    SB_EACH (s, SLABS) {
        const TermScaling<F> scaling(slabs[s], F::code_unit);
        SB_EACH (t, TILES) {
            SB_EACH (i, 4)
                terms[s][t][i] = float(dots[s][t][i]);
            scaling.apply(tiles[t], terms[s][t]);
        }
    }
}

template <class F, int SLABS, int TILES, class Slab, class Operand>
SB_DEVICE void wide_term(const Slab (&slabs)[SLABS], const Operand (&tiles)[TILES],
                         float (&terms)[SLABS][TILES][4]) {
    clear(terms);
    SB_EACH (pair, 4) {
        const StepPair<F, SLABS> a(slabs, pair);
        SB_EACH (t, TILES) {
            const uint4 b = tiles[t].codes(pair);
            SB_EACH (half, 2)
                SB_EACH (s, SLABS)
                    mma_16_halves(terms[s][t], a.codes[s][half], word_of(b, 2 * half),
                                  word_of(b, 2 * half + 1));
        }
    }
    SB_EACH (s, SLABS)
        SB_EACH (t, TILES)
            TermScaling<F>(slabs[s], 1.0f).apply(tiles[t], terms[s][t]);
}

template <class F, int SLABS, int TILES, class Slab, class Operand>
SB_DEVICE void compute_term(const Slab (&slabs)[SLABS], const Operand (&tiles)[TILES],
                            float (&terms)[SLABS][TILES][4]) {
    if constexpr (F::has(SB_BLOCK_SCALES))
        block_term<F>(slabs, tiles, terms);
    else if constexpr (F::has(SB_WIDE_GROUPS))
        wide_term<F>(slabs, tiles, terms);
    else
        span_term<F>(slabs, tiles, terms);
}

template <class F, class Operand>
SB_DEVICE float2 fold_scales(const Operand &tile) {
    return F::has(SB_BLOCK_SCALES) ? make_float2(1.0f, 1.0f) : tile.token_scales();
}

// Computes a term whose slabs, and whose tiles, lie side by side in shared memory.
template <class F, int SLABS, int TILES>
SB_DEVICE void compute_shared_term(const uint8_t *weights, const uint8_t *operand,
                                   float (&terms)[SLABS][TILES][4], const uint8_t *codebook = nullptr) {
    SlabInMemory<F> slabs[SLABS];
    SharedTile tiles[TILES];
    SB_EACH (s, SLABS)
        slabs[s] = {weights + s * F::bytes, codebook};
    SB_EACH (t, TILES)
        tiles[t].start = operand + t * SB_TILE_BYTES;
    compute_term<F>(slabs, tiles, terms);
}

template <class F, int SLABS, int TILES>
SB_DEVICE void fold_shared_term(const uint8_t *weights, const uint8_t *operand,
                                float (&sums)[SLABS][TILES][4], const uint8_t *codebook = nullptr) {
    float terms[SLABS][TILES][4];
    compute_shared_term<F>(weights, operand, terms, codebook);
    SB_EACH (t, TILES) {
        const float2 scales = fold_scales<F>(Tile{operand + t * SB_TILE_BYTES});
        SB_EACH (s, SLABS)
            SB_EACH (i, 4)
                sums[s][t][i] = sb_fma(terms[s][t][i], token_of(scales, i), sums[s][t][i]);
    }
}
