/* The parts of a slab that one row's span becomes. The host packs them from a file, and a kernel from the
 * CPU's panels. */
#ifndef SB_BACKEND_CUDA_PACK_H
#define SB_BACKEND_CUDA_PACK_H

#include "backend/cuda/layout.h"

#ifdef __CUDACC__
#define SB_PACKER static inline __device__
#else
#define SB_PACKER static inline
#endif

#define SB_SLAB_STEPS 8U
#define SB_STEP_WORDS 8U
#define SB_IN_EACH_BYTE 0x01010101U

SB_PACKER uint32_t sb_joined_nibbles(uint32_t codes) {
    const uint32_t pairs = (codes | codes >> 4) & 0x00ff00ffU;
    return (pairs | pairs >> 8) & 0xffffU;
}

/* Gives a word of a plane from the same four codes of every step, which lie `stride` words apart. */
SB_PACKER uint32_t sb_plane_word(uint32_t bits, bool is_table, uint32_t zero_code, const uint32_t *codes,
                                 size_t stride, uint32_t plane) {
    const uint32_t sign = zero_code * SB_IN_EACH_BYTE; /* Flipping this bit gives two's complement. */
    const uint32_t low_bits = bits - 4;
    uint32_t word = 0;
    if (bits == 8)
        return codes[plane * stride] ^ sign;
    if (bits < 4 && plane < 2) {
        for (uint32_t i = 0; i < 4; i++)
            word |= (codes[(4 * plane + i) * stride] & 3 * SB_IN_EACH_BYTE) << 2 * i;
    } else if (bits < 4) {
        for (uint32_t step = 0; step < SB_SLAB_STEPS; step++)
            word |= (codes[step * stride] >> 2 & SB_IN_EACH_BYTE) << step;
    } else if (plane < 4) {
        for (uint32_t i = 0; i < 2; i++) {
            const uint32_t own = codes[(2 * plane + i) * stride];
            word |= is_table ? sb_joined_nibbles(own) << 16 * i
                             : ((own ^ sign) >> low_bits & 15 * SB_IN_EACH_BYTE) << 4 * i;
        }
    } else {
        for (uint32_t i = 0, count = 8 / low_bits; i < count; i++)
            word |= (codes[((plane - 4) * count + i) * stride] & ((1U << low_bits) - 1) * SB_IN_EACH_BYTE)
                    << i * low_bits;
    }
    return word;
}

typedef struct sb_slab_scales {
    uint32_t headers[2][4];
    uint32_t trailer;
} sb_slab_scales;

SB_PACKER uint32_t sb_word_at(const void *bytes, size_t index) {
    uint32_t word;
    memcpy(&word, (const uint8_t *)bytes + index * sizeof word, sizeof word);
    return word;
}

SB_PACKER sb_slab_scales sb_pack_scales(sb_layout layout, const sb_span *span) {
    const uint32_t halves = sb_word_at(span->halves, 0);
    sb_slab_scales packed = {{{0}}, halves};
    uint32_t *header = packed.headers[0];
    if (SB_HAS(layout, SB_BLOCK_SCALES)) {
        for (size_t i = 0; i < 8; i++)
            packed.headers[i / 4][i % 4] = sb_word_at(span->halves, i);
    } else if (SB_HAS(layout, SB_FINE_SCALES | SB_MINIMUMS)) {
        for (size_t i = 0; i < 4; i++)
            header[i] = sb_word_at(span->scales, i) | sb_word_at(span->minimums, i) << 4;
    } else if (SB_HAS(layout, SB_SPAN_SCALES | SB_TABLE_CODES)) {
        header[0] = halves & 0xffffU;
        header[1] = sb_word_at(span->scales, 0);
        header[2] = sb_word_at(span->scales, 1);
    } else if (SB_HAS(layout, SB_SPAN_SCALES | SB_SIGNED_CODES)) {
        for (size_t i = 0; i < 4; i++)
            header[i] = sb_word_at(span->scales, i);
    } else if (SB_HAS(layout, SB_MINIMUMS)) {
        const uint32_t spread = sb_word_at(span->minimums, 1), top = 0xc0 * SB_IN_EACH_BYTE;
        header[0] = halves;
        header[1] = sb_word_at(span->scales, 0) | (spread << 6 & top);
        header[2] = sb_word_at(span->scales, 1) | (spread << 4 & top);
        header[3] = sb_word_at(span->minimums, 0) | (spread << 2 & top);
    }
    return packed;
}

SB_PACKER void sb_place_scales(const sb_cuda_matrix *matrix, const sb_slab_scales *scales, uint32_t row,
                               uint8_t *slab) {
    uint32_t *header = (uint32_t *)(slab + (size_t)matrix->planes * SB_PLANE_BYTES) + (size_t)row * 4;
    for (size_t i = 0; i < 8; i++)
        if (i / 4 * SB_SLAB_ROWS * sizeof *scales->headers < sb_headers_bytes(matrix->scaling))
            header[i / 4 * 4 * SB_SLAB_ROWS + i % 4] = scales->headers[i / 4][i % 4];
    uint8_t *trailer = slab + sb_trailer_offset(matrix->scaling, matrix->planes, row);
    if (sb_trailer_item_bytes(matrix->scaling) == sizeof(uint16_t))
        *(uint16_t *)trailer = (uint16_t)scales->trailer;
    if (sb_trailer_item_bytes(matrix->scaling) == sizeof(uint32_t))
        *(uint32_t *)trailer = scales->trailer;
}

#endif
