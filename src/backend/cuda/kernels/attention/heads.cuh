// One warp normalises, rotates and encodes one head. Each lane holds a few adjacent dimensions.
#pragma once

#include "backend/cuda/kernels/attention/cache.cuh"
#include "backend/cuda/kernels/encode.cuh"
#include "num/norm.h"

#include <type_traits>

// Calls `action` with the padded width of an op's heads, as a constant. They are at most SB_MAX_HEAD_WIDTH.
template <class Action>
void with_head_width(const sb_cuda_attention &op, Action action) {
    if (sb_padded_head(op.head_width) == 64)
        action(std::integral_constant<int, 64>());
    else if (sb_padded_head(op.head_width) == 128)
        action(std::integral_constant<int, 128>());
    else
        action(std::integral_constant<int, 256>());
}

// The full-size jobs of sparse attention have the released models' heads, which are the widest.
template <int WIDTH>
constexpr Applies IF_INDEXED = WIDTH == SB_MAX_HEAD_WIDTH ? everywhere : in_no_job;

// The keys of a block that a query sees.
struct Visible {
    uint32_t start, count;

    // `first` and `last` count the keys of the whole sequence.
    SB_DEVICE Visible(uint32_t block, uint32_t first, uint32_t last) {
        start = max(first, block * SB_BLOCK_KEYS);
        count = max(min(last + 1, (block + 1) * SB_BLOCK_KEYS), start) - start;
        start -= block * SB_BLOCK_KEYS;
    }
};

// What a query keeps of a block of keys, beside its weighted sums.
struct BlockSummary {
    float level;
    float probability_sum;
    float weight_scale;
};

SB_DEVICE sb_fold start_fold(const sb_cuda_attention &op, uint32_t head) {
    return op.sinks ? sb_fold_sink(op.sinks[head]) : sb_fold_start();
}

SB_DEVICE float *head_of(const sb_cuda_attention &op, const sb_cuda_rows &rows, uint32_t row, uint32_t head) {
    return rows.first + row * rows.stride + head * op.head_width;
}

// One query's partials. Blocks count from the first that it sees.
template <int WIDTH>
struct Partials {
    float *first;
    uint32_t blocks;

    SB_DEVICE Partials(const sb_cuda_attention &op, uint32_t row, uint32_t head)
        : first(op.partials + (size_t(row) * op.heads + head) * op.split_blocks * sb_partial_floats(WIDTH)),
          blocks(op.split_blocks) {}

    SB_DEVICE float *sum(uint32_t block, uint32_t dimension) const {
        return first + ((dimension / 32 * blocks + block) * 32 + dimension % 32);
    }
    SB_DEVICE float4 *summary(uint32_t block) const {
        return reinterpret_cast<float4 *>(first + blocks * WIDTH) + block;
    }
    SB_DEVICE void store(uint32_t block, BlockSummary own) const {
        *summary(block) = make_float4(own.level, own.probability_sum, own.weight_scale, 0);
    }
};

template <int WIDTH>
struct EncodedHead {
    static constexpr int share = WIDTH > 128 ? WIDTH / 32 : 4;
    uint2 codes[share / 4]; // four halves each
    float scale;

    EncodedHead() = default;
    SB_DEVICE EncodedHead(const float (&values)[share], float scale) : scale(scale) {
        SB_EACH (i, share / 4)
            codes[i] = make_uint2(pack_halves(values[4 * i], values[4 * i + 1]),
                                  pack_halves(values[4 * i + 2], values[4 * i + 3]));
    }

    // The codes are stored in chunks of eight dimensions, `chunk_bytes` apart.
    SB_DEVICE void store_codes(void *target, uint32_t chunk_bytes = 16) const {
        SB_EACH (i, share / 4) {
            const uint32_t first = lane_index() * share + 4 * i;
            if (first < WIDTH)
                store_as(static_cast<uint8_t *>(target) + first / 8 * chunk_bytes + first % 8 * 2, codes[i]);
        }
    }

    // Adding 1152 leaves the code plus 128 in a half's low byte.
    SB_DEVICE void store_bytes(uint8_t *target) const {
        const __half2 offset = __floats2half2_rn(1152.0f, 1152.0f);
        SB_EACH (i, share / 4) {
            const uint32_t first = lane_index() * share + 4 * i;
            const __half2 low = __hadd2(load_as<__half2>(&codes[i].x), offset),
                          high = __hadd2(load_as<__half2>(&codes[i].y), offset);
            if (first < WIDTH)
                store_as(target + first / 16 * 128 + first % 16,
                         __byte_perm(load_as<uint32_t>(&low), load_as<uint32_t>(&high), 0x6420));
        }
    }
};

template <int WIDTH>
struct KeyAndValue {
    EncodedHead<WIDTH> key, value;

    // The block may be in the cache or a copy in shared memory.
    template <bool NARROW>
    SB_DEVICE void store(uint8_t *block, uint32_t position) const {
        using Layout = BlockLayout<WIDTH, NARROW>;
        const uint32_t slot = sb_key_slot(position % SB_BLOCK_KEYS);
        uint8_t *codes = block + Layout::start_of(slot);
        float *scales = reinterpret_cast<float *>(block + Layout::scales);
        if constexpr (NARROW)
            key.store_bytes(codes), value.store_bytes(codes + Layout::values);
        else
            key.store_codes(codes, 128), value.store_codes(codes + Layout::values, 128);
        if (lane_index() == 0) {
            scales[slot] = key.scale;
            scales[SB_BLOCK_KEYS + slot] = value.scale;
        }
    }
};

template <int SHARE>
SB_DEVICE float head_norm_factor(const float (&values)[SHARE], uint32_t width, float epsilon) {
    float squares[SHARE];
    SB_EACH (i, SHARE)
        squares[i] = group_sum<32>(values[i] * values[i]);
    return sb_norm_factor(tree_sum(squares), width, epsilon);
}

template <int SHARE>
SB_DEVICE void hadamard(float (&values)[SHARE], uint32_t length) {
#pragma unroll
    for (int distance = 1; distance < SHARE; distance *= 2)
        SB_EACH (i, SHARE)
            if (!(i & distance) && distance < length) {
                const float low = values[i], high = values[i | distance];
                values[i] = low + high, values[i | distance] = low - high;
            }
#pragma unroll 1
    for (uint32_t lanes = 1; lanes * SHARE < length; lanes *= 2)
        SB_EACH (i, SHARE)
            values[i] = sb_fma(values[i], lane_index() & lanes ? -1.0f : 1.0f,
                               __shfl_xor_sync(ALL_LANES, values[i], lanes));
}

// Undoes the transforms of a narrow cache's values. The warp holds 32 adjacent results.
SB_DEVICE float restore_result(const sb_cuda_attention &op, float result) {
    const uint32_t length = sb_value_hadamard_length(op.head_width);
    float own[1] = {result};
    hadamard(own, length);
    return sb_flush(own[0] * sb_hadamard_scale(length));
}

// Replaces the values by their codes, and returns the scale.
template <int SHARE>
SB_DEVICE float encode_fitted(float (&values)[SHARE]) {
    const sb_group_scale group = sb_peak_scale(largest_magnitude<32>(values), SB_NARROW_TOP);
    float misses = 0, squares = 0;
    SB_EACH (i, SHARE) {
        const float scaled = values[i] * group.inverse;
        values[i] = group.inverse == 0 ? 0.0f : sb_round(scaled);
        misses += sb_fit_miss(scaled, values[i]);
        squares += values[i] * values[i];
    }
    return sb_fitted_scale(group.scale, group_sum<32>(misses), group_sum<32>(squares));
}

// Gives the coordinate by which a pair turns, or without axes `position`.
SB_DEVICE uint32_t rope_place(const sb_cuda_attention &op, uint32_t row, uint32_t position, uint32_t pair) {
    const sb_cuda_axes &axes = op.axes;
    if (!axes.coordinates)
        return position;
    return axes.coordinates[size_t(row) * SB_ROPE_AXES + sb_rope_axis(axes.first_pairs, axes.second_pairs,
                                                                      op.rope_pairs, axes.interleaved, pair)];
}

// An encoder serves one row. Its constructor reads no input, and finds the lane's part of the rotation, which
// all heads use.
template <int WIDTH>
struct HeadEncoder {
    static constexpr int SHARE = EncodedHead<WIDTH>::share;
    const sb_cuda_attention &op;
    uint32_t row;
    bool narrow = op.narrow; // a kernel that knows it sets it, and so has no code for the other cache
    float cosines[SHARE], sines[SHARE];
    uint32_t partners[SHARE];

    static SB_DEVICE uint32_t dimension(int i) {
        return lane_index() * SHARE + i;
    }
    SB_DEVICE bool is_rotated(int i) const {
        return dimension(i) < 2 * op.rope_pairs;
    }
    SB_DEVICE bool is_second(int i) const {
        return op.rope_split ? dimension(i) >= op.rope_pairs : dimension(i) % 2;
    }
    SB_DEVICE uint32_t pair_of(int i) const {
        return op.rope_split ? dimension(i) - (is_second(i) ? op.rope_pairs : 0) : dimension(i) / 2;
    }

    SB_DEVICE HeadEncoder(const sb_cuda_attention &op, uint32_t row)
        : HeadEncoder(op, row, row, op.positions[row]) {}

    // The pairs turn by the coordinates of `axes_row`, or without axes by `position`.
    SB_DEVICE HeadEncoder(const sb_cuda_attention &op, uint32_t row, uint32_t axes_row, uint32_t position)
        : op(op), row(row) {
        uint64_t frequencies[SHARE];
        uint32_t places[SHARE];
        // All loads go first, or each would wait for the one before.
        SB_EACH (i, SHARE)
            frequencies[i] = is_rotated(i) ? op.rope_frequencies[pair_of(i)] : 0;
        SB_EACH (i, SHARE)
            places[i] = position;
        if (op.axes.coordinates)
            SB_EACH (i, SHARE)
                places[i] = rope_place(op, axes_row, position, pair_of(i));
        SB_EACH (i, SHARE) {
            const uint32_t phase = sb_rope_phase(frequencies[i], places[i]);
            const uint32_t distance = op.rope_split ? op.rope_pairs : 1;
            cosines[i] = sb_cosine(phase) * op.rope_amplitude;
            sines[i] = sb_sine(phase) * (is_second(i) ? op.rope_amplitude : -op.rope_amplitude);
            partners[i] = is_rotated(i) ? dimension(i) + (is_second(i) ? -distance : distance) : 0;
        }
    }

    SB_DEVICE void load(const float *head, float (&values)[SHARE]) const {
        SB_EACH (i, SHARE)
            values[i] = dimension(i) < op.head_width ? head[dimension(i)] : 0.0f;
    }

    SB_DEVICE void load_with_partners(const float *head, float (&own)[SHARE], float (&others)[SHARE]) const {
        load(head, own);
        SB_EACH (i, SHARE)
            others[i] = head[partners[i]];
    }

    SB_DEVICE void prepare(const float *head, const sb_cuda_norm &norm, float (&own)[SHARE]) const {
        float others[SHARE];
        load_with_partners(head, own, others);
        if (norm.kind != SB_NORM_NONE) {
            float weights[SHARE], other_weights[SHARE];
            load_with_partners(norm.weight, weights, other_weights);
            const float factor = head_norm_factor(own, op.head_width, norm.epsilon);
            SB_EACH (i, SHARE) {
                own[i] = sb_normalize(own[i], factor, weights[i], 0.0f);
                others[i] = sb_normalize(others[i], factor, other_weights[i], 0.0f);
            }
        }
        SB_EACH (i, SHARE)
            if (is_rotated(i))
                own[i] = sb_rotate(own[i], others[i], cosines[i], sines[i]);
        if (narrow)
            hadamard(own, sb_hadamard_length(op.head_width));
    }

    SB_DEVICE EncodedHead<WIDTH> rotate(const float *head, const sb_cuda_norm &norm) const {
        float own[SHARE];
        prepare(head, norm, own);
        const float scale = encode_wide<32>(own);
        return {own, scale};
    }

    SB_DEVICE void encode_query(uint32_t head, void *codes, float *scale) const {
        const EncodedHead<WIDTH> query = rotate(head_of(op, op.queries, row, head), op.query_norm);
        query.store_codes(codes);
        if (lane_index() == 0)
            *scale = query.scale * op.score_scale;
    }

    SB_DEVICE KeyAndValue<WIDTH> key_and_value(uint32_t key_head) const {
        float key[SHARE], value[SHARE];
        load(head_of(op, op.values, row, key_head), value);
        prepare(head_of(op, op.keys, row, key_head), op.key_norm, key);
        float key_scale, value_scale;
        if (narrow) {
            hadamard(value, sb_value_hadamard_length(op.head_width));
            key_scale = encode_fitted(key), value_scale = encode_fitted(value);
        } else {
            key_scale = encode_wide<32>(key), value_scale = encode_peak<32>(value, SB_VALUE_TOP);
        }
        return {{key, key_scale}, {value, sb_stored_value_scale(key_scale, value_scale)}};
    }
};
