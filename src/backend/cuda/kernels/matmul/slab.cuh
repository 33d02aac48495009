// Unpacks a lane's part of a slab for the matrix units. Lane 4g + t has rows 2g and 2g + 1, its two sides.
#pragma once

#include "backend/cuda/kernels/primitives.cuh"

#include <cuda_fp8.h>

// Most files use these formats. The matmuls keep the others in instances of their own, to spare registers.
constexpr __host__ __device__ bool is_usual(uint32_t scaling, uint32_t planes) {
    return planes >= 4 && !sb_scaling_has(scaling, SB_TABLE_CODES) && !sb_scaling_has(scaling, SB_OFFSETS) &&
           !sb_scaling_has(scaling, SB_CODEBOOK);
}

// A layout as a type, for which the kernels are specialised.
template <sb_layout LAYOUT>
struct Format {
    static constexpr __host__ __device__ bool has(uint32_t properties) {
        return SB_HAS(LAYOUT, properties);
    }
    static constexpr sb_layout layout = LAYOUT;
    static constexpr uint32_t scaling = SB_SCALING(LAYOUT), planes = sb_plane_count(LAYOUT);
    static constexpr uint32_t bytes = sb_slab_bytes(scaling, planes);
    static constexpr bool is_signed = !has(SB_UNSIGNED_CODES);
    // So short a code still fits a byte when multiplied by its sub-block's scale, a signed one if negated.
    static constexpr bool is_premultiplied = planes < 4;
    // This factor undoes that negation, or the move of a code to the top of its byte.
    static constexpr float code_unit = is_premultiplied
                                           ? (is_signed ? -1.0f : 1.0f)
                                           : (has(SB_TABLE_CODES) ? 1.0f : 1.0f / float(1U << (8 - planes)));
};

using Wide = Format<SB_LAYOUT_WIDE>;
using Fp8 = Format<SB_LAYOUT_FP8>;

// Calls `action` with the Format of a matrix.
#pragma nv_exec_check_disable
template <class Action>
__host__ SB_DEVICE void with_format(const sb_cuda_matrix &matrix, Action action) {
#define SB_FORMAT_CASE(name, scaling, bits, properties)                                                      \
    case scaling * 16 + sb_plane_count(SB_LAYOUT_##name):                                                    \
        if constexpr (SB_HAS_ONLY(properties, SB_CUDA_PROPERTIES))                                           \
            action(Format<SB_LAYOUT_##name>());                                                              \
        return;
    switch (matrix.scaling * 16 + matrix.planes) { SB_CUDA_LAYOUTS(SB_FORMAT_CASE) }
#undef SB_FORMAT_CASE
}

// Where a selector's top bit is set, prmt repeats the sign of its byte.
SB_DEVICE uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t bytes;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selector));
    return bytes;
}

// Gives the place in the codebook of four weights, which are that quarter of that half of a step. A dot
// product joins an index's low byte and high bits and scales them at once, and both halves of a step share
// its input.
template <class Word>
SB_DEVICE uint32_t find_quad(sb_layout layout, uint32_t step, uint32_t half, uint32_t quarter, Word word) {
    const bool is_short = SB_HAS(layout, SB_SHORT_ENTRIES);
    const uint32_t number = is_short ? 2 * step + half : step, length = SB_ENTRY_WEIGHTS(layout);
    const uint32_t bits = SB_HIGH_BITS(layout), bit = number * bits;
    const uint32_t high =
        bits ? word(SB_HIGH_BITS_AT(layout) + bit / 8) & 0x01010101U * ((1U << bits) - 1) << bit % 8 : 0;
    const uint32_t indices =
        permute(word(number), high, is_short ? 0x40 + quarter * 0x11 : 0x6240 + quarter / 2 * 0x1111);
    const uint32_t factors = length | length << (24 - bit % 8), start = is_short ? 0 : quarter % 2 * 4;
    return half && !is_short ? __dp2a_hi(factors, indices, start) : __dp2a_lo(factors, indices, start);
}

// Looks those weights up. `word` gives the row's words.
template <class Word>
SB_DEVICE uint32_t look_up_quad(sb_layout layout, const uint8_t *codebook, uint32_t step, uint32_t half,
                                uint32_t quarter, Word word) {
    const uint32_t values = load_as<uint32_t>(codebook + find_quad(layout, step, half, quarter, word));
    if (!SB_HAS(layout, SB_SIGN_BITS))
        return values;
    // A product shifts the signs to the tops of their bytes, since the units that shift have the most to do.
    const uint32_t factor = permute(half ? 0x01020408U : 0x10204080U, 0, 0x4440 + quarter);
    const uint32_t negative = permute(word(SB_SIGNS_AT(layout) + step) * factor, 0, 0xba98);
    // No magnitude is zero, so negating them all at once carries nothing from byte to byte.
    return (values & ~negative) | ((0x01010100U - values) & negative);
}

// Gives four of a codebook layout's scales as bytes.
template <class Word>
SB_DEVICE uint32_t odd_scales(sb_layout layout, uint32_t four, Word word) {
    return (word(SB_NIBBLES_AT(layout) + four / 2) >> four % 2 * 4 & 0x0f0f0f0fU) * 2 + 0x01010101U;
}

// Gives the values of the two bytes of FP8 in one half of a word.
SB_DEVICE float2 fp8_values(uint32_t word, int half) {
#if __CUDA_ARCH__ >= 890
    const __half2 both = load_as<__half2>(&word); // Picking a half this way costs no shift.
    const __half bytes = half ? __high2half(both) : __low2half(both);
    return __half22float2(__nv_cvt_fp8x2_to_halfraw2(load_as<uint16_t>(&bytes), __NV_E4M3));
#else
    const uint32_t pair = permute(word, 0, half ? 0xb3a2 : 0x9180) << 7 & 0xbf80bf80U;
    return __half22float2(__hmul2(load_as<__half2>(&pair), __floats2half2_rn(256.0f, 256.0f)));
#endif
}

// Gives their wide codes, in SB_FP8_CODE_UNIT, from the row's trailer. Both products round, as on the host.
SB_DEVICE uint32_t widen_pair(uint32_t word, int half, float2 factors) {
    const float2 values = fp8_values(word, half);
    return pack_halves(values.x * factors.x * factors.y, values.y * factors.x * factors.y);
}

SB_DEVICE uint4 widen_step(uint4 plane, int step, float2 near, float2 far) {
    return make_uint4(widen_pair(plane.x, step % 2, near), widen_pair(plane.y, step % 2, far),
                      widen_pair(plane.z, step % 2, near), widen_pair(plane.w, step % 2, far));
}

// Gives the scale of those codes. The unit passes through the reciprocal exactly.
SB_DEVICE float fp8_scale(float2 factors) {
    return sb_reciprocal(factors.y);
}

// Reads each part from shared memory when it is needed.
template <class F>
struct SlabInMemory {
    const uint8_t *start;
    const uint8_t *codebook;

    // With a codebook, this gives a word of both sides.
    SB_DEVICE uint2 words(uint32_t index) const {
        return load_as<uint2>(start + index * SB_SLAB_ROWS * 4 + lane_index() / 4 * 8);
    }
    SB_DEVICE auto words_of(int side) const {
        return [this, side](uint32_t index) { return side ? words(index).y : words(index).x; };
    }
    SB_DEVICE uint4 stored_plane(int index) const {
        const uint8_t *own = start + index * SB_PLANE_BYTES + lane_index() * 16;
        return sb_is_direct(F::scaling) ? load_matrices(own) : load_as<uint4>(own);
    }
    SB_DEVICE float2 fp8_factors(int side) const {
        const float4 both =
            load_as<float4>(start + sb_trailer_offset(F::scaling, F::planes, lane_index() / 4 * 2));
        return side ? make_float2(both.z, both.w) : make_float2(both.x, both.y);
    }
    // FP8 shows the eight planes of its wide codes.
    SB_DEVICE uint4 plane(int index) const {
        if constexpr (F::has(SB_FP8_CODES))
            return widen_step(stored_plane(index / 2), index, fp8_factors(0), fp8_factors(1));
        else
            return stored_plane(index);
    }
    SB_DEVICE const uint8_t *header_start(int side) const {
        return start + F::planes * SB_PLANE_BYTES + (lane_index() / 4 * 2 + side) * 16;
    }
    SB_DEVICE uint4 header(int side) const {
        if constexpr (F::has(SB_CODEBOOK)) {
            const auto four = [&](uint32_t number) { return odd_scales(F::layout, number, words_of(side)); };
            return F::has(SB_FINE_SCALES) ? make_uint4(four(0), four(1), four(2), four(3))
                                          : make_uint4(0, four(0), four(1), 0);
        } else {
            return load_as<uint4>(header_start(side));
        }
    }
    SB_DEVICE uint2 trailer() const {
        const uint8_t *items = start + sb_trailer_offset(F::scaling, F::planes, lane_index() / 4 * 2);
        return sb_trailer_item_bytes(F::scaling) == 4 ? load_as<uint2>(items)
                                                      : make_uint2(load_as<uint32_t>(items), 0);
    }
};

// Shows a pair of a block-scaled slab's steps as steps 0 and 1, to a loop that is not unrolled.
template <class F>
struct SlabPair {
    SlabInMemory<F> slab;
    int pair;

    SB_DEVICE uint4 plane(int index) const {
        const uint4 words = slab.plane(index ? index : pair);
        const int done = index ? 2 * pair : 0;
        return make_uint4(words.x >> done, words.y >> done, words.z >> done, words.w >> done);
    }
    SB_DEVICE uint4 header(int side) const {
        return make_uint4(load_as<uint32_t>(slab.header_start(side) + pair * 4), 0, 0, 0);
    }
};

// Reads the planes at once, so that the compiler cannot split their loads into words that share banks.
template <class F>
struct SlabInRegisters : SlabInMemory<F> {
    uint4 planes[F::has(SB_FP8_CODES) ? 8 : F::planes];

    SB_DEVICE explicit SlabInRegisters(const uint8_t *start, const uint8_t *codebook = nullptr)
        : SlabInMemory<F>{start, codebook} {
        if constexpr (F::has(SB_FP8_CODES)) {
            uint4 bytes[F::planes];
            SB_EACH (i, int(F::planes))
                bytes[i] = this->stored_plane(i);
            SB_EACH (step, 8)
                planes[step] = widen_step(bytes[step / 2], step, this->fp8_factors(0), this->fp8_factors(1));
        } else if constexpr (!F::has(SB_CODEBOOK)) {
            SB_EACH (i, int(F::planes))
                planes[i] = sb_is_direct(F::scaling)
                                ? this->stored_plane(i)
                                : load_shared(start + i * SB_PLANE_BYTES + lane_index() * 16);
        }
    }
    SB_DEVICE uint4 plane(int index) const {
        return planes[index];
    }
};

SB_DEVICE uint32_t shift_up(uint32_t word, int bits) {
    return bits >= 0 ? word << bits : word >> -bits;
}

// Unpacks four codes to the tops of their bytes, or short codes to the bottoms. `plane` gives the same word
// of any plane.
template <class Plane>
SB_DEVICE uint32_t unpack_word(uint32_t planes, int step, Plane plane) {
    if (planes == 8)
        return plane(step);
    if (planes < 4) {
        const uint32_t low = plane(step / 4) >> step % 4 * 2 & 0x03030303U;
        return planes == 2 ? low : low | (shift_up(plane(2), 2 - step) & 0x04040404U);
    }
    const uint32_t top = shift_up(plane(step / 2), step % 2 ? 0 : 4) & 0xf0f0f0f0U;
    if (planes == 5)
        return top | (shift_up(plane(4), 3 - step) & 0x08080808U);
    if (planes == 6)
        return top | (shift_up(plane(4 + step / 4), 2 - step % 4 * 2) & 0x0c0c0c0cU);
    return top;
}

// A table has eight entries of one sign and eight of the other. The sign that `permute` repeats is zero for a
// magnitude, so each half answers only its own nibbles.
template <int... VALUES>
struct Table {
    static constexpr __host__ __device__ int value(int index) {
        const int values[] = {VALUES...};
        return values[index];
    }

    static constexpr __host__ __device__ uint32_t magnitudes(int first) {
        uint32_t bytes = 0;
        for (int i = 0; i < 4; i++)
            bytes |= uint32_t(SB_MAX(value(first + i), -value(first + i))) << 8 * i;
        return bytes;
    }

    template <int FIRST>
    static SB_DEVICE uint32_t magnitudes_from(uint32_t nibbles, int half) {
        constexpr uint32_t LOW = magnitudes(FIRST), HIGH = magnitudes(FIRST + 4);
        return permute(LOW, HIGH, (FIRST ? nibbles ^ 0x88888888U : nibbles) >> 16 * half);
    }

    // Looks up the four nibbles in one half of a word. The top bits keep bytes from borrowing.
    static SB_DEVICE uint32_t look_up(uint32_t nibbles, int half) {
        constexpr int NEGATIVE = value(7) < 0 ? 0 : 8;
        return (magnitudes_from<8 - NEGATIVE>(nibbles, half) + 0x80808080U -
                magnitudes_from<NEGATIVE>(nibbles, half)) ^
               0x80808080U;
    }
};

SB_DEVICE uint32_t table_values(uint32_t scaling, uint32_t nibbles, int half) {
    return sb_scaling_has(scaling, SB_CURVE_CODES) ? Table<SB_CURVE_VALUES>::look_up(nibbles, half)
                                                   : Table<SB_FP4_VALUES>::look_up(nibbles, half);
}

SB_DEVICE float block_scale(uint32_t scaling, uint4 header, int step) {
    const uint32_t pair = word_of(header, step / 2);
    if (sb_scaling_has(scaling, SB_BFLOAT_SCALES))
        return __uint_as_float(step % 2 ? pair & 0xffff0000U : pair << 16);
    return step % 2 ? unpack_halves(pair).y : unpack_halves(pair).x;
}

SB_DEVICE int32_t scale_of_32(uint4 header, int step) {
    return int32_t(__byte_perm(word_of(header, 1 + step / 4) & 0x3f3f3f3fU, 0, 0x4440 + step % 4));
}

SB_DEVICE int32_t scale_of_16(uint4 header, int index) {
    return int8_t(word_of(header, index / 4) >> index % 4 * 8);
}

SB_DEVICE int32_t table_scale(uint4 header, int step) {
    return scale_of_16(header, 4 + step);
}

SB_DEVICE uint32_t fine_scale(uint4 header, int index) {
    return __byte_perm(word_of(header, index / 4) & 0x0f0f0f0fU, 0, 0x4440 + index % 4);
}

// Multiplies four codes at once. Signed products are kept positive meanwhile, so that none borrows.
template <class F>
SB_DEVICE uint32_t premultiply(uint32_t codes, uint4 header, int index) {
    if constexpr (F::is_signed)
        return ((0x04040404U - codes) * uint32_t(scale_of_16(header, index)) + 0x80808080U) ^ 0x80808080U;
    else
        return codes * fine_scale(header, index);
}

template <class F, class Slab>
SB_DEVICE uint4 unpack_step(const Slab &slab, int step) {
    if constexpr (sb_is_direct(F::scaling))
        return slab.plane(step);
    const auto word = [&](int index) {
        const auto plane = [&](int number) { return word_of(slab.plane(number), index); };
        if constexpr (F::has(SB_CODEBOOK))
            return look_up_quad(F::layout, slab.codebook, step, index / 2, lane_index() % 4,
                                slab.words_of(index % 2));
        else if constexpr (F::has(SB_TABLE_CODES))
            return table_values(F::scaling, plane(step / 2), step % 2);
        else if constexpr (F::is_premultiplied)
            return premultiply<F>(unpack_word(F::planes, step, plane), slab.header(index % 2),
                                  2 * step + index / 2);
        else
            return unpack_word(F::planes, step, plane);
    };
    return make_uint4(word(0), word(1), word(2), word(3));
}

// Gives minimums 0 to 3 in x and 4 to 7 in y, a byte each.
SB_DEVICE uint2 minimums_of(uint4 header) {
    return make_uint2(header.w & 0x3f3f3f3fU, (header.y >> 6 & 0x03030303U) | (header.z >> 4 & 0x0c0c0c0cU) |
                                                  (header.w >> 2 & 0x30303030U));
}

// Builds the A fragment for a tile's chunk sums. A small integer read as a half is that times 2^-24.
template <class F, class Slab>
SB_DEVICE uint4 minimum_fragment(const Slab &slab) {
    if constexpr (F::has(SB_FINE_SCALES)) {
        const auto pair = [](uint32_t low, uint32_t high) {
            return __byte_perm(low, high, 0x0100 + lane_index() % 4 * 0x0202) >> 4 & 0x000f000fU;
        };
        const uint4 near = slab.header(0), far = slab.header(1);
        return make_uint4(pair(near.x, near.y), pair(far.x, far.y), pair(near.z, near.w), pair(far.z, far.w));
    } else {
        const uint32_t twice = 0x4040 + lane_index() % 4 * 0x0101;
        const uint2 near = minimums_of(slab.header(0)), far = minimums_of(slab.header(1));
        return make_uint4(__byte_perm(near.x, 0, twice), __byte_perm(far.x, 0, twice),
                          __byte_perm(near.y, 0, twice), __byte_perm(far.y, 0, twice));
    }
}

// Gives the one or two halves that scale a side's whole term.
template <class F, class Slab>
SB_DEVICE float2 term_halves(const Slab &slab, int side) {
    if constexpr (F::has(SB_FINE_SCALES | SB_MINIMUMS))
        return unpack_halves(side ? slab.trailer().y : slab.trailer().x);
    else
        return unpack_halves(slab.header(side).x);
}

// Gives, for both sides, the float that multiplies a whole term's dot product.
template <class F, class Slab>
SB_DEVICE float2 term_scales(const Slab &slab) {
    if constexpr (F::has(SB_FP8_CODES))
        return make_float2(fp8_scale(slab.fp8_factors(0)), fp8_scale(slab.fp8_factors(1)));
    else if constexpr (F::has(SB_WIDE_GROUPS))
        return make_float2(__uint_as_float(slab.trailer().x), __uint_as_float(slab.trailer().y));
    else if constexpr (F::has(SB_CODEBOOK))
        return make_float2(__uint_as_float(slab.words(SB_FACTOR_AT(F::layout)).x),
                           __uint_as_float(slab.words(SB_FACTOR_AT(F::layout)).y));
    else if constexpr (F::has(SB_SPAN_SCALES | SB_SIGNED_CODES))
        return unpack_halves(slab.trailer().x);
    else
        return make_float2(term_halves<F>(slab, 0).x, term_halves<F>(slab, 1).x);
}

// Gives, for both sides, the float that multiplies the product of minimum_fragment.
template <class F, class Slab>
SB_DEVICE float2 minimum_scales(const Slab &slab) {
    return make_float2(term_halves<F>(slab, 0).y * -0x1p24f, term_halves<F>(slab, 1).y * -0x1p24f);
}

SB_DEVICE float side_of(float2 pair, int result) {
    return result < 2 ? pair.x : pair.y;
}

SB_DEVICE float token_of(float2 pair, int result) {
    return result % 2 ? pair.y : pair.x;
}
