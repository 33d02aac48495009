/* Q4_0, Q4_1, Q5_0, Q5_1 and IQ4_NL. A block has a half scale, a half offset where the layout has offsets, 32
 * fifth bits where its codes have five, and then 32 nibbles. */
#include "quant/bit_fields.h"
#include "quant/search.h"

#define HALVES(layout) (SB_HAS(layout, SB_OFFSETS) ? 2U : 1U)
#define BLOCK_BYTES(layout) (2 * HALVES(layout) + 4 * SB_CODE_BITS(layout))

/* Each of eight bytes keeps its own bit of a copy, and a sum carries that to the byte's top. */
static inline void add_fifth_bits(uint8_t bits, uint8_t *codes) {
    const uint64_t each_byte = 0x0101010101010101U;
    uint64_t eight;
    memcpy(&eight, codes, sizeof eight);
    eight |= ((bits * each_byte & 0x8040201008040201U) + 0x7f * each_byte) >> 3 & 0x10 * each_byte;
    memcpy(codes, &eight, sizeof eight);
}

static inline void unpack(sb_layout layout, const uint8_t *restrict blocks, uint32_t weights,
                          sb_span *restrict span) {
    for (size_t b = 0; b < weights / SB_BLOCK; b++, blocks += BLOCK_BYTES(layout)) {
        const uint8_t *fifth_bits = blocks + HALVES(layout) * sizeof(uint16_t);
        uint8_t *codes = span->codes + b * SB_BLOCK;
        for (size_t i = 0; i < HALVES(layout); i++)
            span->halves[8 * i + b] = sb_load_16(blocks + 2 * i);
        sb_split_nibbles(blocks + BLOCK_BYTES(layout) - 16, 16, codes);
        for (size_t i = 0; SB_CODE_BITS(layout) == 5 && i < SB_BLOCK; i += 8)
            add_fifth_bits(fifth_bits[i / 8], codes + i);
    }
}

static void pack(sb_layout layout, const sb_span *restrict span, uint8_t *restrict block) {
    sb_join_nibbles(span->codes, 16, block + BLOCK_BYTES(layout) - 16);
    for (size_t i = 0; i < HALVES(layout); i++)
        memcpy(block + 2 * i, &span->halves[8 * i], sizeof(uint16_t));
    if (SB_CODE_BITS(layout) == 5) {
        uint32_t fifth_bits = 0;
        for (size_t i = 0; i < SB_BLOCK; i++)
            fifth_bits |= (uint32_t)(span->codes[i] >> 4) << i;
        memcpy(block + HALVES(layout) * sizeof(uint16_t), &fifth_bits, sizeof fifth_bits);
    }
}

#define BLOCK_ENCODING(id, NAME, type, is_written)                                                           \
    static void unpack_##id(const uint8_t *blocks, uint32_t weights, sb_span *span) {                        \
        unpack(SB_LAYOUT_##NAME, blocks, weights, span);                                                     \
    }                                                                                                        \
    static uint16_t write_##id(const float *values, uint32_t weights, uint8_t *blocks) {                     \
        return sb_search_row(&sb_encoding_##id, pack, values, weights, blocks);                              \
    }                                                                                                        \
    const sb_encoding sb_encoding_##id = {.name = #NAME,                                                     \
                                          .gguf_type = (type),                                               \
                                          .block_weights = SB_BLOCK,                                         \
                                          .block_bytes = BLOCK_BYTES(SB_LAYOUT_##NAME),                      \
                                          .layout = SB_LAYOUT_##NAME,                                        \
                                          .halves_count = HALVES(SB_LAYOUT_##NAME),                          \
                                          .unpack = unpack_##id,                                             \
                                          .from_floats = (is_written) ? write_##id : NULL}

BLOCK_ENCODING(q4_0, Q4_0, 2, true);
BLOCK_ENCODING(q4_1, Q4_1, 3, false);
BLOCK_ENCODING(q5_0, Q5_0, 6, true);
BLOCK_ENCODING(q5_1, Q5_1, 7, true);
BLOCK_ENCODING(iq4_nl, IQ4_NL, 20, false);
