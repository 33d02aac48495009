/* How weights, operands and the cache lie in GPU memory. A term is 256 narrow or 128 wide values along K:
 * 256 bytes of codes either way, which the matrix units take in eight steps of 32 bytes. */
#ifndef SB_BACKEND_CUDA_LAYOUT_H
#define SB_BACKEND_CUDA_LAYOUT_H

#include "base/sizes.h"
#include "program/program.h"

#ifdef __CUDACC__
#define SB_CONSTEXPR static constexpr __host__ __device__
#else
#define SB_CONSTEXPR static inline
#endif

/* No encoding has this layout. It keeps FP8's bytes, and the kernels make the wide codes from them. */
#define SB_FP8_CODES (1U << 30)
#define SB_FP8_LAYOUT(X) X(FP8, 31, 8, SB_WIDE_GROUPS | SB_FP8_CODES)
#define SB_CUDA_LAYOUTS(X) SB_LAYOUTS(X) SB_FP8_LAYOUT(X)
#define SB_DECLARE_LAYOUT(name, scaling, bits, properties)                                                   \
    SB_LAYOUT_##name = (properties) | (scaling) << 5 | (bits),
enum { SB_FP8_LAYOUT(SB_DECLARE_LAYOUT) };
#undef SB_DECLARE_LAYOUT

/* The kernels implement these properties of a layout. */
#define SB_CUDA_PROPERTIES (SB_CORE_PROPERTIES | SB_NVFP4_PROPERTIES | SB_CODEBOOK_PROPERTIES | SB_FP8_CODES)

/* A kernel's arguments name a layout by its scaling and its planes, so that the switch over them is dense. */
SB_CONSTEXPR uint32_t sb_plane_count(sb_layout layout) {
    return SB_CODE_BITS(layout) / (SB_HAS(layout, SB_WIDE_GROUPS) ? 2 : 1);
}

/* Asks a scaling for properties, where a kernel learns it only at run time. */
SB_CONSTEXPR bool sb_scaling_has(uint32_t scaling, uint32_t wanted) {
#define SB_MATCHES(name, number, bits, properties) (SB_HAS(properties, wanted) && scaling == (number)) ||
    return SB_CUDA_LAYOUTS(SB_MATCHES) false;
#undef SB_MATCHES
}

/* Gives the properties of a scaling with a codebook, or else 0. */
SB_CONSTEXPR sb_layout sb_codebook_layout(uint32_t scaling) {
#define SB_OWN(name, number, bits, properties)                                                               \
    (SB_HAS(properties, SB_CODEBOOK) && scaling == (number) ? (properties) : 0U) |
    return SB_LAYOUTS(SB_OWN) 0U;
#undef SB_OWN
}

/* A slab is one term of 16 weight rows: planes of codes, then scales. A matrix is [row tile][term] slabs.
 *
 * A plane gives each lane of a warp the 16 bytes of an mma's A fragment. With 8 planes, plane s is step s.
 * Shorter codes are unpacked to the top of a byte, which keeps their sign and multiplies them by a power of
 * two. Plane p < 4 then holds the top nibbles of steps 2p (low) and 2p + 1 (high), and the planes after
 * them the remaining one or two bits of every step, lowest step lowest.
 *
 * Codes under 4 bits stay unsigned and at the bottom of a byte. Two planes hold the low two bits of every
 * step, and a third the top bit. Nibbles that index a table go as prmt takes them: the low half of a word of
 * plane p has those of step 2p, and the high half those of step 2p + 1.
 *
 * FP8 has four planes, in which a word has two bytes of step 2p (low) and two of step 2p + 1 (high).
 *
 * With a codebook, a slab is only the words of quant/layout.h, as [word][row]. */
#define SB_SLAB_ROWS 16
#define SB_PLANE_BYTES 512

/* The least half. Wide codes that count in it are all the halves up to their size, so that converting a float
 * to a half is sb_round_wide. */
#define SB_FP8_CODE_UNIT 0x1p-24f

/* The matrix units take some codes as they are. Those lie as four matrices of 8 x 16 bytes, so that they can
 * also be wgmma's B: even rows, odd rows, and both again for the second half of the step. */
SB_CONSTEXPR bool sb_is_direct(uint32_t scaling) {
    return sb_scaling_has(scaling, SB_ROW_SCALES) || sb_scaling_has(scaling, SB_WIDE_GROUPS);
}

/* Finds byte `byte` (of 32) of a row in a plane. A lane gets adjacent rows, and so stores pairs. */
SB_CONSTEXPR uint32_t sb_plane_offset(uint32_t scaling, uint32_t row, uint32_t byte) {
    const uint32_t matrix = byte / 16 * 2 + row % 2;
    return sb_is_direct(scaling) ? matrix * 128 + row / 2 * 16 + byte % 16
                                 : (row / 2 * 4 + byte % 16 / 4) * 16 + matrix * 4 + byte % 4;
}

/* After the planes, each row has a header of 16 bytes:
 *   block scales        eight halves; a second run of headers holds any second halves
 *   span scales         sixteen scales, or with table codes a half and then eight scales from byte 4 on
 *   with minimums       two halves, eight scales, four minimums; minimum 4 + i lies in the top two bits of
 *                       bytes 4 + i, 8 + i and 12 + i, lowest first
 *   with fine minimums  sixteen bytes of a scale (low) and a minimum
 * A trailer then has what does not fit there: each row's one or two halves, a wide group's float, or
 * FP8's two: the scale of its weights, and the group's inverse times SB_FP8_CODE_UNIT. */
SB_CONSTEXPR uint32_t sb_headers_bytes(uint32_t scaling) {
    const uint32_t runs =
        sb_scaling_has(scaling, SB_OFFSETS) || sb_scaling_has(scaling, SB_SPLIT_BLOCKS) ? 2 : 1;
    return sb_is_direct(scaling) ? 0 : runs * 16 * SB_SLAB_ROWS;
}

SB_CONSTEXPR uint32_t sb_trailer_item_bytes(uint32_t scaling) {
    const bool has_half = sb_scaling_has(scaling, SB_SPAN_SCALES | SB_SIGNED_CODES);
    const bool has_word =
        sb_scaling_has(scaling, SB_WIDE_GROUPS) || sb_scaling_has(scaling, SB_FINE_SCALES | SB_MINIMUMS);
    return sb_scaling_has(scaling, SB_FP8_CODES) ? 8 : (has_half ? 2 : (has_word ? 4 : 0));
}

SB_CONSTEXPR uint32_t sb_trailer_offset(uint32_t scaling, uint32_t planes, uint32_t row) {
    return planes * SB_PLANE_BYTES + sb_headers_bytes(scaling) + row * sb_trailer_item_bytes(scaling);
}

SB_CONSTEXPR uint32_t sb_slab_bytes(uint32_t scaling, uint32_t planes) {
    const sb_layout indexed = sb_codebook_layout(scaling);
    if (indexed)
        return SB_SLAB_ROWS * 4 * SB_INDEXED_WORDS(indexed);
    return sb_trailer_offset(scaling, planes, 0) + SB_SLAB_ROWS * sb_trailer_item_bytes(scaling);
}

typedef struct sb_cuda_matrix {
    const uint8_t *slabs;
    const float *row_scales;       /* with row or outer scales */
    const uint8_t *codebook;       /* one for all matrices of an encoding */
    const uint8_t *const *experts; /* if they are streamed: where the slabs of each start */
    uint32_t scaling;
    uint32_t planes;
    uint32_t rows;
    uint32_t terms;
} sb_cuda_matrix;

/* An operand is [term][tile of 8 tokens], with as many tiles as the step needs. A tile holds:
 *   codes   [16 chunks][8 tokens][16 bytes]
 *   extras  for narrow blocks, scales as [4 token pairs][8 steps][2]; for narrow spans, each chunk's sum as
 *           a half, as [2][8 tokens][8 chunks]
 *   scales  a float for each token */
#define SB_TILE_TOKENS 8
#define SB_TILE_EXTRAS 2048
#define SB_TILE_SCALES 2304
#define SB_TILE_BYTES 2432

SB_CONSTEXPR uint32_t sb_term_count(bool wide, uint32_t width) {
    return SB_DIVIDE_UP(width, wide ? (uint32_t)SB_WIDE_GROUP : (uint32_t)SB_SPAN);
}

/* Heads are padded with zeros to one of the widths that have kernels. */
SB_CONSTEXPR uint32_t sb_padded_head(uint32_t head_width) {
    return head_width <= 64 ? 64 : (head_width <= 128 ? 128 : (head_width <= 256 ? 256 : 512));
}

/* A cache is [page][key head] blocks. A block holds keys, then values, each as halves in
 * [8 tiles][chunks of 8 dimensions][8 slots][8], then 64 key scales and 64 value scales. A narrow cache has
 * bytes, plus 128, and so 16 dimensions in a chunk. */
SB_CONSTEXPR uint32_t sb_cache_block_bytes(uint32_t padded_head) {
    return 2 * SB_BLOCK_KEYS * (2 * padded_head + 4);
}

/* A page of latent attention holds the latents and the rotated keys, each laid out as keys are, and then the
 * latents' scales twice, as those of keys and of values, and the scales of the rotated keys. A query has the
 * halves of both parts in one row, and two scales. */
#define SB_ROTATED_KEYS_AT (2 * SB_BLOCK_KEYS * SB_LATENT_WIDTH)
#define SB_LATENT_SCALES_AT (SB_ROTATED_KEYS_AT + 2 * SB_BLOCK_KEYS * SB_ROTATED_WIDTH)

/* This order gives each lane of an mma the keys with one remainder modulo 4, so that sb_tree_sum stays in its
 * registers until the last two levels. */
SB_CONSTEXPR uint32_t sb_key_slot(uint32_t key) {
    return key / 8 * 8 + key % 4 * 2 + key % 8 / 4;
}

/* For one query and one block, decoding keeps the sums, and a summary: the level, probability sum and scale.
 * A query has its sums as [slice of 32 dimensions][block][32], and then its summaries. */
SB_CONSTEXPR uint32_t sb_partial_floats(uint32_t padded_head) {
    return padded_head + 4;
}

#endif
