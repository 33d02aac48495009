/* What the host and the shaders agree on: layouts in memory, and each shader's push constants, which may
 * take 128 bytes. This file is both C and GLSL. An address of 0 stands for something that an op lacks. */
#ifndef SB_BACKEND_COMPUTE_LAYOUT_H
#define SB_BACKEND_COMPUTE_LAYOUT_H

#ifdef GL_core_profile
#define SB_RECORD(name) struct name
#else
#include <stdint.h>
#define SB_RECORD(name)                                                                                      \
    typedef struct name name;                                                                                \
    struct name
#endif

/* A term is a span of 256 narrow codes or a group of 128 wide ones, which are held as halves. Either way it
 * has 16 pieces of 16 bytes, and two pieces make a block. */
#define SB_CS_PIECES 16U

/* A slab is one term of 16 weight rows. Each of its parts is an array [index][row], so that neighbouring
 * threads, which take neighbouring rows, read neighbouring bytes. Offsets count bytes of one row.
 *
 * Codes of 8 bits are signed, and indexed by piece. Others are cut into planes of 4, 2 and 1 bits, indexed by
 * block, in which byte i of each word belongs to codes 4n + i. Then come `scales` of 16 bytes:
 *   block scales        8 halves, and any 8 second ones
 *   span scales         a scale for each piece
 *   with minimums       a scale and a minimum for each block
 *   with fine minimums  a scale (low) and a minimum in a byte for each piece
 * All but plain block scales end with a `factor` of 4 bytes: two halves, or a row's or a wide group's float.
 *
 * A codebook comes before its matrix's slabs, whose one part is then the words of quant/layout.h. */
#define SB_CS_SLAB_ROWS 16U
#define SB_CS_PAIRS_AT(bits) (32U * ((bits)&12U))
#define SB_CS_SINGLES_AT(bits) (32U * ((bits)&14U))
#define SB_CS_CODE_BITS(layout) (SB_HAS(layout, SB_WIDE_GROUPS) ? 8U : SB_CODE_BITS(layout))
#define SB_CS_SCALES_AT(layout) (32U * SB_CS_CODE_BITS(layout))
#define SB_CS_SCALES(layout)                                                                                 \
    (SB_HAS_SECOND_HALVES(layout) ? 2U : ((layout) & (SB_BLOCK_SCALES | SB_SPAN_SCALES)) != 0U ? 1U : 0U)
#define SB_CS_FACTOR_AT(layout)                                                                              \
    (SB_HAS(layout, SB_CODEBOOK) ? 4U * SB_FACTOR_AT(layout)                                                 \
                                 : SB_CS_SCALES_AT(layout) + 16U * SB_CS_SCALES(layout))
#define SB_CS_HAS_FACTOR(layout) (((layout) & (SB_BLOCK_SCALES | SB_OUTER_SCALES)) != SB_BLOCK_SCALES)
#define SB_CS_SLAB_BYTES(layout)                                                                             \
    (SB_CS_SLAB_ROWS * (SB_CS_FACTOR_AT(layout) + (SB_CS_HAS_FACTOR(layout) ? 4U : 0U)))

/* A term of an operand's row has its codes; two pieces, `low` and `high`, with 256 * high + low as the sum
 * of each piece's codes; and a float scale, or one for each block. */
#define SB_CS_TERM_SCALES_AT 288U
#define SB_CS_TERM_BYTES 320U

/* Heads are padded with zeros to a multiple of this. A block of the cache has the keys as [piece of the
 * head][key], the values as [key][head], and then a float scale for each key and for each value. A query has
 * its halves and then its scale. A partial has one block's sums, level, total probability and scale. */
#define SB_CS_HEAD_UNIT 64U
#define SB_CS_VALUES_AT(padded) (128U * (padded))
#define SB_CS_KEY_SCALES_AT(padded) (256U * (padded))
#define SB_CS_BLOCK_BYTES(padded) (256U * (padded) + 512U)
#define SB_CS_QUERY_BYTES(padded) (2U * (padded) + 16U)
#define SB_CS_PARTIAL_BYTES(padded) (4U * (padded) + 16U)

/* A page of latent attention is two such blocks without their values: the latents, and the rotated keys. */
#define SB_CS_ROTATED_BLOCK_AT (SB_CS_VALUES_AT(SB_LATENT_WIDTH) + 512U)

/* An indexer's page has a float scale for each group, and then their halves as [piece of the head][group]. */
#define SB_CS_INDEX_CODES_AT(group) (4U * SB_BLOCK_GROUPS + 16U * (group))
#define SB_CS_INDEX_PAGE_BYTES(width) (SB_BLOCK_GROUPS * (4U + 2U * (width)))

#define SB_CS_ROW_THREADS 64U /* in a workgroup of the shaders that treat rows */
#define SB_CS_MATMUL_THREADS 256U
#define SB_CS_HEAD_TEAM(padded)                                                                              \
    ((padded) <= 128U ? (padded) / 4U : SB_CS_ROW_THREADS) /* encodes one head                               \
                                                            */

/* The bytes of a row in a shared tile, padded against bank conflicts. */
#define SB_CS_TILE_PITCH(spaced) ((spaced) ? 112U : 80U)
#define SB_CS_WIDE_PITCH 144U
#define SB_CS_HEAD_SLICE(padded) ((padded) % 128U == 0U ? 128U : 64U)
#define SB_CS_SLICE_PITCH(padded) (2U * SB_CS_HEAD_SLICE(padded) + 16U)
#define SB_CS_SCORE_PITCH 272U

/* A run is some adjacent rows of one sequence. */
SB_RECORD(sb_cs_run) {
    uint32_t first;
    uint32_t count;
    uint32_t position; /* of the first */
    uint32_t last_position;
    uint32_t last_seen;
    uint32_t page_start;
};

/* Entry i of a step describes row i, and also output i, picture i and run i. Each cache class has its own. */
SB_RECORD(sb_cs_entry) {
    uint32_t indices[3]; /* by sb_index */
    uint32_t coordinates[3];
    uint32_t group_coordinates[3];
    uint32_t page;          /* or where its recurrent table starts */
    uint32_t last_position; /* of the row's sequence in this step */
    uint32_t last_seen;
    uint32_t extent;
    uint32_t picture;

    uint32_t output_row;
    uint32_t picture_start;
    sb_cs_run run;
};

/* These are the rows of a buffer of floats. The address is split in two, so that the record needs no padding.
 */
SB_RECORD(sb_cs_rows) {
    uint32_t low;
    uint32_t high;
    uint32_t stride;
};

SB_RECORD(sb_cs_norm) {
    uint64_t weight;
    uint64_t bias;
    uint32_t kind;
    float epsilon;
};

SB_RECORD(sb_cs_taps) {
    uint32_t line;
    uint32_t shift;
    uint32_t count;
    uint32_t across;
    uint32_t y_stride;
    uint32_t x_stride;
    uint32_t y_padding;
    uint32_t x_padding;
    uint32_t upsample;
    uint32_t output_line;
    uint32_t input_per_row;
    uint32_t output_per_row;
};

/* Activate, argmax, mix, norm, pick and pool all take these. */
SB_RECORD(sb_cs_rowwise) {
    uint64_t step;
    sb_cs_norm norm;
    sb_cs_rows source;
    sb_cs_rows other; /* the routes, or the second rows to pick from */
    sb_cs_rows residual;
    sb_cs_rows result;
    uint32_t rows;
    uint32_t width;
    float lowest;
    float highest;
    uint32_t mode; /* the activation, the pooling or the count of choices */
};

SB_RECORD(sb_cs_route) {
    uint64_t bias;
    uint64_t scales;
    sb_cs_rows scores;
    sb_cs_rows result;
    uint32_t rows;
    uint32_t experts;
    uint32_t choices;
    uint32_t sigmoid;
    uint32_t unnormalized;
    uint32_t groups;
    uint32_t kept_groups;
};

SB_RECORD(sb_cs_delta) {
    uint64_t step;
    uint64_t pages;
    uint64_t cache;
    uint64_t weights; /* the convolution's, or the norm's */
    uint64_t time_bias;
    uint64_t rates;
    sb_cs_rows source;
    sb_cs_rows betas;
    sb_cs_rows time_steps;
    sb_cs_rows prepared;
    sb_cs_rows result;
    uint32_t rows; /* or runs, for the recurrence */
    uint32_t heads;
    uint32_t key_heads;
    float epsilon;
};

#define SB_CS_STREAM_NORM 0U
#define SB_CS_JOIN 1U
#define SB_CS_SPREAD 2U
#define SB_CS_MATCH 3U

SB_RECORD(sb_cs_streams) {
    sb_cs_norm norm;
    sb_cs_rows source;
    sb_cs_rows other; /* the gates, the weights or the keys */
    sb_cs_rows residual;
    sb_cs_rows result;
    uint32_t rows;
    uint32_t count;
    uint32_t width; /* of one stream */
    float scale;
};

SB_RECORD(sb_cs_causal_conv) {
    uint64_t step;
    uint64_t pages;
    uint64_t cache;
    uint64_t weights;
    sb_cs_rows source;
    sb_cs_rows residual;
    sb_cs_rows result;
    uint32_t rows; /* or runs, for the saves */
    uint32_t width;
    uint32_t dilation;
    uint32_t activation;
};

/* Choosing groups and attending to them take these. */
SB_RECORD(sb_cs_sparse) {
    uint64_t step;
    uint64_t pages;
    uint64_t cache;
    uint64_t queries;
    sb_cs_rows chosen;
    sb_cs_rows result;
    uint32_t runs;
    uint32_t longest_run;
    uint32_t heads;
    uint32_t key_heads;
    uint32_t width;
    uint32_t groups;
};

SB_RECORD(sb_cs_gather) {
    uint64_t step;
    uint64_t table;
    uint64_t column_scales;
    sb_cs_rows addend;
    sb_cs_rows result;
    uint32_t rows;
    uint32_t width;
    uint32_t index;
    uint32_t table_layout;
    uint32_t first_entry; /* of the table's part */
    uint32_t entries;
    float scale;
};

SB_RECORD(sb_cs_quantize) {
    uint64_t step; /* only to take the output rows */
    uint64_t operand;
    uint64_t column_scales;
    sb_cs_norm norm;
    sb_cs_rows source;
    sb_cs_rows gate;
    uint32_t rows;
    uint32_t width;
    uint32_t copies;
    uint32_t remainder; /* encode what a first encoding leaves */
};

SB_RECORD(sb_cs_product) {
    uint64_t matrix;
    uint64_t operand;
    uint64_t bias;
    sb_cs_rows residual;
    sb_cs_rows result;
    uint32_t rows; /* tiles, where they have an order */
    uint32_t columns;
    uint32_t terms;
    uint32_t activation;
};

SB_RECORD(sb_cs_few_rows) {
    sb_cs_product product;
    sb_cs_rows routes;
    uint32_t choices;
};

SB_RECORD(sb_cs_tiles) {
    sb_cs_product product;
    uint64_t guide; /* the step for a conv, or the order of routed rows */
    sb_cs_taps taps;
    uint32_t operand_terms;
};

/* An order has four words for each tile (expert, first place, rows, 0), and then the row in each place. */
SB_RECORD(sb_cs_order) {
    uint64_t order;
    sb_cs_rows routes;
    uint32_t rows;
    uint32_t choices;
    uint32_t experts;
    uint32_t tiles;
    uint32_t tile_rows;
};

SB_RECORD(sb_cs_heads) {
    uint64_t step;
    uint64_t target; /* the queries, or with `values` the cache */
    uint64_t frequencies;
    sb_cs_norm norm;
    sb_cs_rows source;
    sb_cs_rows values;
    uint32_t rows;
    uint32_t heads;
    uint32_t width;
    uint32_t pairs;
    uint32_t partner; /* how far the second of a pair is from the first */
    uint32_t axis_pairs[2];
    uint32_t interleaved;
    float amplitude;
    float score_scale;
};

#define SB_CS_CAUSAL 0U
#define SB_CS_BOTH_WAYS 1U
#define SB_CS_AHEAD 2U

SB_RECORD(sb_cs_attend) {
    uint64_t step;
    uint64_t pages;
    uint64_t cache;
    uint64_t queries;
    uint64_t partials; /* if set, a workgroup takes one block, and the fold shader follows */
    uint64_t sinks;
    uint64_t rotated_queries; /* only with latent attention */
    sb_cs_rows scores;
    sb_cs_rows result;
    uint32_t rows;
    uint32_t runs;
    uint32_t blocks; /* of partials for each query, which they take in a ring; or 1 */
    uint32_t heads;
    uint32_t key_heads;
    uint32_t width;
    uint32_t sight;
    uint32_t window;
    uint32_t score_keys;
    float score_scale;
};

SB_RECORD(sb_cs_relative) {
    uint64_t step;
    uint64_t shift; /* or the biases, if there are no queries */
    sb_cs_rows queries;
    sb_cs_rows table;
    sb_cs_rows result;
    uint32_t rows;
    uint32_t width; /* of a head */
    uint32_t keys;
    uint32_t reach;
};

SB_RECORD(sb_cs_depthwise) {
    uint64_t step;
    uint64_t weights;
    uint64_t bias;
    sb_cs_taps taps;
    sb_cs_rows source;
    sb_cs_rows gate;
    sb_cs_rows result;
    uint32_t rows;
    uint32_t channels;
    uint32_t source_width;
    uint32_t activation;
};

#define SB_CS_SUM_CHUNKS 0U
#define SB_CS_FIND_MEAN 1U
#define SB_CS_SQUARE_CHUNKS 2U
#define SB_CS_FIND_FACTOR 3U
#define SB_CS_NORMALIZE 4U

SB_RECORD(sb_cs_group_norm) {
    uint64_t step;
    uint64_t chunk_sums; /* [chunk][channel] */
    uint64_t moments;    /* [picture][group][mean, factor] */
    sb_cs_norm norm;
    sb_cs_rows source;
    sb_cs_rows result;
    uint32_t phase;
    uint32_t rows; /* of this phase's grid */
    uint32_t width;
    uint32_t groups;
    uint32_t per_row;
    uint32_t line;
    uint32_t shift;
    uint32_t chunks; /* of the largest picture */
    uint32_t activation;
};

#define SB_CS_PROBE_LOSES_NAN 100U /* a fault beside those of sb_probe_fault */
#define SB_CS_PEAK_CHAINS 4U       /* of four products each, in a round of one thread */

/* A probe sets the word at `report` to 1 + its fault, which is 0 if it has none. */
SB_RECORD(sb_cs_probe) {
    uint64_t report;
    float seed;
    uint32_t rounds; /* for measuring a peak */
    uint32_t wide;
};

#define SB_CS_COPY_UNIT 16384U /* the bytes of one workgroup */

SB_RECORD(sb_cs_probe_copy) {
    uint64_t source;
    uint64_t target;
};

#endif
