// A block of the cache, as layout.h describes it, and the widening of a narrow cache's bytes to halves.
#pragma once

#include "backend/cuda/kernels/primitives.cuh"

template <int WIDTH, bool NARROW>
struct BlockLayout {
    static constexpr uint32_t code_bytes = NARROW ? 1 : 2, tile_bytes = 8 * WIDTH * code_bytes;
    static constexpr uint32_t values = 8 * tile_bytes, scales = 2 * values;
    static constexpr uint32_t bytes = scales + 2 * SB_BLOCK_KEYS * sizeof(float);

    static SB_DEVICE uint32_t start_of(uint32_t slot) {
        return slot / 8 * tile_bytes + slot % 8 * 16;
    }
};

template <int WIDTH>
SB_DEVICE uint8_t *block_in_page(const sb_cuda_attention &op, size_t page, uint32_t key_head) {
    return op.cache + (page * op.key_heads + key_head) *
                          (op.narrow ? BlockLayout<WIDTH, true>::bytes : BlockLayout<WIDTH, false>::bytes);
}

template <int WIDTH>
SB_DEVICE uint8_t *cache_block(const sb_cuda_attention &op, uint32_t row, uint32_t block, uint32_t key_head) {
    return block_in_page<WIDTH>(op, op.pages[op.page_starts[row] + block], key_head);
}

// A byte under 0x64 is the half 1024 + byte.
template <int LOW, int HIGH>
SB_DEVICE uint32_t widen_bytes(uint32_t word) {
    const uint32_t pair = __byte_perm(word, 0x64646464U, 0x4040U | LOW | HIGH << 8);
    const __half2 codes = __hadd2(load_as<__half2>(&pair), __floats2half2_rn(-1152.0f, -1152.0f));
    return load_as<uint32_t>(&codes);
}

SB_DEVICE uint4 widen_words(uint32_t first, uint32_t second) {
    return make_uint4(widen_bytes<0, 1>(first), widen_bytes<2, 3>(first), widen_bytes<0, 1>(second),
                      widen_bytes<2, 3>(second));
}

// All THREADS threads together widen BYTES of codes. Each has up to MOST_LOADS in flight.
template <uint32_t THREADS, uint32_t BYTES, uint32_t MOST_LOADS = 8>
SB_DEVICE void widen_codes(uint8_t *target, const uint8_t *source, uint32_t thread) {
    constexpr int AT_ONCE = SB_MIN(BYTES / (THREADS * 16), MOST_LOADS);
    target += thread / 8 * 256 + thread % 8 * 16;
#pragma unroll 1
    for (uint32_t done = 0; done < BYTES; done += AT_ONCE * THREADS * 16) {
        uint4 pieces[AT_ONCE];
        SB_EACH (i, AT_ONCE)
            pieces[i] = load_as<uint4>(source + done + (i * THREADS + thread) * 16);
        SB_EACH (i, AT_ONCE) {
            store_as(target + 2 * done + i * THREADS * 32, widen_words(pieces[i].x, pieces[i].y));
            store_as(target + 2 * done + i * THREADS * 32 + 128, widen_words(pieces[i].z, pieces[i].w));
        }
    }
}

// Turns a narrow block into a usual one. There are at least as many threads as it has scales.
template <int WIDTH, uint32_t THREADS>
SB_DEVICE void widen_block(uint8_t *target, const uint8_t *source, uint32_t thread) {
    constexpr uint32_t CODES = BlockLayout<WIDTH, true>::scales;
    const uint32_t own = thread % (2 * SB_BLOCK_KEYS) * sizeof(float);
    const float scale = load_as<float>(source + CODES + own);
    widen_codes<THREADS, CODES>(target, source, thread);
    if (thread < 2 * SB_BLOCK_KEYS)
        store_as(target + 2 * CODES + own, scale);
}
