/* The kernels, as the host code in C launches them. A failed launch shows in cudaGetLastError. */
#ifndef SB_BACKEND_CUDA_KERNELS_H
#define SB_BACKEND_CUDA_KERNELS_H

#include "backend/cuda/layout.h"
#include "num/probe.h"
#include "program/kernel_use.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For up to this many rows, reading the weights again for each 32 is faster than a mostly empty tile. */
#define SB_CUDA_MOST_FEW_ROWS 96

/* On Hopper, experts with this many tokens each take them in tasks that fill a wgmma.
 */
#define SB_CUDA_BUSY_EXPERT_TOKENS 16
#define SB_CUDA_LARGE_TASK_TOKENS 64

/* With this many rows or more, the row kernels give a warp eight at once. */
#define SB_CUDA_MANY_ROWS 1024

typedef struct sb_cuda_queue {
    cudaStream_t stream;
    uint32_t multiprocessors;
    size_t shared_bytes;   /* the most that one block may have */
    bool overlaps;         /* a kernel may start while the one before it still runs */
    bool warpgroups;       /* wgmma may be used */
    sb_kernel_load *loads; /* one for each kernel */
} sb_cuda_queue;

uint32_t sb_cuda_kernel_count(void);
bool sb_cuda_kernel_use(const sb_cuda_queue *queue, size_t index, sb_kernel_use *use);

/* Rows of floats. `first` is NULL for an optional buffer that is absent. */
typedef struct sb_cuda_rows {
    float *first;
    size_t stride;
} sb_cuda_rows;

typedef struct sb_cuda_norm {
    sb_norm_kind kind;
    float epsilon;
    const float *weight;
    const float *bias;
} sb_cuda_norm;

/* A task is some adjacent operand rows that one expert multiplies. */
typedef struct sb_cuda_task {
    uint32_t expert;
    uint32_t first_slot;
    uint32_t tokens;
} sb_cuda_task;

/* An order sorts the choices by expert. A slot is a row of an operand. An op without routes has none. */
typedef struct sb_cuda_order {
    uint32_t *slots;   /* of each choice */
    uint32_t *choices; /* of each slot */
    sb_cuda_task *tasks;
    uint32_t *task_count;
    uint32_t task_tokens; /* at most */
} sb_cuda_order;

#define SB_CUDA_MOST_LOOKUPS 3

typedef struct sb_cuda_lookup {
    sb_cuda_matrix table;
    const float *column_scales;
    const uint32_t *indices;
    float scale;
} sb_cuda_lookup;

/* Each lookup is a gather op whose addend is the result of the one before. */
typedef struct sb_cuda_gather {
    sb_cuda_lookup lookups[SB_CUDA_MOST_LOOKUPS];
    uint32_t count;
    sb_cuda_rows addend;
    sb_cuda_rows output;
    uint32_t width;
    uint32_t rows;
} sb_cuda_gather;

typedef struct sb_cuda_quantize {
    sb_cuda_rows input;
    sb_cuda_rows gate;
    const uint32_t *selection; /* optional: the input row of each row */
    uint32_t copies;           /* of each input row */
    const uint32_t *slots;     /* optional: the operand row of each row */
    const uint32_t *choices;   /* with `slots`: the row of each operand row that is in use */
    sb_cuda_rows normalized;   /* with `slots`, a norm and many rows: scratch for the input's rows */
    uint32_t operand_rows;
    sb_cuda_norm norm;
    const float *column_scales;
    sb_operand kind;
    bool with_sums; /* a span's chunk sums are needed, by weights with minimums */
    uint8_t *operand;
    uint32_t width;
    uint32_t rows;
} sb_cuda_quantize;

typedef struct sb_cuda_normalize {
    sb_cuda_rows input, residual, output;
    sb_cuda_norm norm;
    uint32_t width;
    uint32_t rows;
} sb_cuda_normalize;

/* The matmul kernels inline their activations many times, so they have only those that models spend time in.
 */
static inline bool sb_cuda_fuses(sb_activation activation) {
    return activation == SB_IDENTITY || activation == SB_SILU || activation == SB_SIGMOID ||
           activation == SB_GELU_TANH || activation == SB_GELU_ERF;
}

/* The kernels for experts have these too. */
static inline bool sb_cuda_experts_fuse(sb_activation activation) {
    return activation == SB_CLAMPED_SWISH || activation == SB_CLAMPED_LINEAR;
}

/* Finishes a product with any other activation, in place. */
typedef struct sb_cuda_activate {
    sb_cuda_rows values, residual;
    sb_activation activation;
    uint32_t width, rows;
    float lowest, highest;
} sb_cuda_activate;

typedef struct sb_cuda_pool {
    sb_cuda_rows input, output;
    sb_pooling pooling;
    const uint32_t *output_rows, *positions;
    uint32_t width, outputs;
} sb_cuda_pool;

typedef struct sb_cuda_product {
    sb_cuda_matrix matrix;
    const float *bias;
    sb_activation activation;
    sb_cuda_rows residual;
    sb_cuda_rows output;
} sb_cuda_product;

typedef struct sb_cuda_matmul {
    const uint8_t *operand;
    uint32_t tokens;
    uint32_t count;
    sb_cuda_product products[SB_MAX_PRODUCTS];
    sb_cuda_order order;   /* with it, `tokens` counts slots, and each matrix describes the first expert's */
    uint32_t likely_tasks; /* there are no more */
    bool knows_tasks;      /* there are exactly so many */
    bool order_settled;    /* an earlier matmul has waited for the order, so this one need not */
} sb_cuda_matmul;

/* Turns slabs of FP8 into wide ones. */
typedef struct sb_cuda_widen {
    const uint8_t *source;
    uint8_t *target;
    uint32_t slabs;
} sb_cuda_widen;

typedef struct sb_cuda_conv {
    const uint8_t *operand;
    uint32_t input_rows;
    uint32_t groups; /* of each tap */
    sb_taps taps;
    const uint32_t *positions, *extents;
    sb_cuda_product product;
    uint32_t rows;
} sb_cuda_conv;

typedef struct sb_cuda_depthwise {
    sb_cuda_rows input, gate, output;
    bool single; /* the input has one channel */
    sb_taps taps;
    const uint32_t *positions, *extents;
    const float *weights, *bias;
    sb_activation activation;
    uint32_t channels, rows;
} sb_cuda_depthwise;

/* Finds a group norm's means and factors, by channel, for the picture at which `input` starts. */
typedef struct sb_cuda_moments {
    sb_cuda_rows input;
    uint32_t pixels, width, group_channels;
    float epsilon;
    float *means, *factors, *chunk_sums;
} sb_cuda_moments;

/* Takes a range of rows through a group norm, if there are means, and to floats, a wide operand or both. */
typedef struct sb_cuda_pixels {
    sb_cuda_rows input, output;
    const float *means, *factors, *weight, *bias;
    sb_activation activation;
    uint8_t *operand;
    uint32_t operand_rows;
    uint32_t width, first_row, rows;
} sb_cuda_pixels;

typedef struct sb_cuda_pick {
    sb_cuda_rows first, second, output;
    const int32_t *tokens; /* without them, it copies `first` */
    uint32_t width, rows;
} sb_cuda_pick;

/* The matrix has the rows of one expert. The fields from `panels` on are those of an sb_panels. */
typedef struct sb_cuda_repack {
    sb_cuda_matrix matrix;
    uint32_t slab_bytes, first_expert, experts;
    bool skips_cached;
    const uint8_t *panels;
    size_t plane_bytes, scale_bytes;
    sb_layout layout;
    uint32_t panel_rows, bytes_an_item, blocks, block_bytes, term_scale_bytes;
} sb_cuda_repack;

typedef struct sb_cuda_route {
    sb_cuda_rows scores, routes;
    sb_cuda_order order;
    uint32_t experts, choices, rows;
    bool sigmoid, unnormalized;
    const float *bias, *scales;
    uint32_t groups, kept_groups;
} sb_cuda_route;

typedef struct sb_cuda_mix {
    sb_cuda_rows input, routes, residual, output;
    uint32_t choices, width, rows;
} sb_cuda_mix;

/* A run is up to SB_RUN_ROWS adjacent rows of one sequence. */
#define SB_RUN_ROWS 64
typedef struct sb_cuda_run {
    uint32_t first_row;
    uint32_t rows;
    uint32_t last_position; /* of the sequence, in this step */
    uint32_t last_seen;
} sb_cuda_run;

typedef struct sb_cuda_axes {
    const uint32_t *coordinates; /* without them, pairs turn by their position; an indexer's groups' follow */
    uint32_t first_pairs, second_pairs;
    bool interleaved;
} sb_cuda_axes;

typedef struct sb_cuda_attention {
    sb_cuda_rows queries, keys, values, output;
    uint32_t heads, key_heads, head_width;
    float score_scale;
    uint32_t window;
    bool bidirectional, sees_ahead;
    bool narrow;      /* the cache holds bytes */
    bool short_texts; /* the runs see few keys */
    sb_cuda_norm query_norm, key_norm;
    float rope_amplitude;
    uint32_t rope_pairs;
    bool rope_split;
    const uint64_t *rope_frequencies;
    sb_cuda_axes axes;
    uint8_t *cache;
    const float *sinks;

    uint32_t rows;
    const uint32_t *positions, *page_starts, *pages;
    const sb_cuda_run *runs;
    uint32_t run_count;
    uint32_t chosen_groups; /* of sparse attention */
    uint32_t deep_rows;     /* for decoding: its work, in multiples of the deepest row's */
    uint32_t split_blocks;  /* if set, no row has more blocks, and they may be spread over the GPU */

    uint16_t *query_codes; /* [row][head][padded head] */
    float *query_scales;   /* [row][head] */
    float *partials;       /* [row][head][split_blocks] */
} sb_cuda_attention;

typedef struct sb_cuda_index {
    sb_cuda_rows chosen;
    uint32_t groups;
    uint32_t most_groups; /* that a row of this step scores; a multiple of a page's */
    uint32_t *scores;     /* scratch for `room` of them, which is at least one row's */
    size_t room;
} sb_cuda_index;

/* Join, spread and match all take these. `other` has the gates, the weights or the keys. */
typedef struct sb_cuda_streams {
    sb_cuda_rows input, other, residual, output;
    float scale;
    uint32_t count, width; /* of the streams, and of one */
    uint32_t rows;
} sb_cuda_streams;

#define SB_CUDA_CHAIN_COLUMNS 4096

/* Each op that is present takes the row from the one before. Absent ones are zero, as is an output that no
 * other op reads. A join comes only first, and the quantize ops have one norm. */
typedef struct sb_cuda_row_chain {
    sb_cuda_mix weighted; /* of one choice; it gives the residual of the next */
    sb_cuda_mix mix;
    sb_cuda_streams join, spread;
    sb_cuda_normalize norm;
    sb_cuda_quantize quantizes[2];
    uint32_t quantize_count;
    uint32_t rows, streams, width; /* of one stream */
} sb_cuda_row_chain;

typedef struct sb_cuda_causal_conv {
    sb_cuda_rows input, residual, output, slots;
    const float *taps;
    const uint32_t *positions, *page_starts, *pages;
    const sb_cuda_run *runs;
    sb_activation activation;
    uint32_t dilation, width, rows, run_count;
} sb_cuda_causal_conv;

/* Where a matmul's results go:
 *   FLOATS   to each product's output
 *   GATED    the product of two products, to the second one's output
 *   OPERAND  one product, to an operand of the kind that it read, with no norm or chunk sums
 *   HEADS    queries, if any, then keys and values, as sb_cuda_launch_heads would without norms or rotation
 */
typedef enum sb_cuda_destination_kind {
    SB_CUDA_TO_FLOATS,
    SB_CUDA_TO_GATED,
    SB_CUDA_TO_OPERAND,
    SB_CUDA_TO_HEADS
} sb_cuda_destination_kind;

#define SB_CUDA_DESTINATION_HEAD_WIDTH 64

typedef struct sb_cuda_destination {
    sb_cuda_destination_kind kind;
    union {
        sb_cuda_quantize quantize;
        sb_cuda_attention attention;
    };
} sb_cuda_destination;

typedef struct sb_cuda_relative {
    sb_cuda_rows queries, table, output;
    const float *shift, *biases;
    const uint32_t *positions;
    const sb_cuda_run *runs;
    uint32_t run_count, heads, head_width, reach;
    uint32_t keys; /* that a head has room for */
} sb_cuda_relative;

typedef struct sb_cuda_delta {
    sb_cuda_rows input, betas, time_steps, prepared, output;
    sb_cuda_rows slots;
    const float *taps, *time_bias, *rates, *norm_weight;
    const uint32_t *positions, *page_starts, *pages;
    const sb_cuda_run *runs;
    float epsilon;
    uint32_t rows, run_count, heads, key_heads, channels;
} sb_cuda_delta;

#define SB_ARGMAX_PIECES 32
typedef struct sb_cuda_argmax {
    sb_cuda_rows input;
    sb_cuda_rows output;
    uint64_t *candidates; /* [row][SB_ARGMAX_PIECES] */
    uint32_t width;
    uint32_t rows;
} sb_cuda_argmax;

/* Sampling is no op of a program, and so has no part in a graph. program/draw.h has its types. */
typedef struct sb_cuda_draws {
    sb_cuda_rows logits, tokens;
    const struct sb_draw *draws;
    const struct sb_adjustment *adjustments;
    uint32_t width, count;
} sb_cuda_draws;

typedef struct sb_cuda_probe {
    float input;
    sb_probe_fault float_fault;
    bool integers_exact;
    bool halves_exact;
    bool warpgroups_exact; /* false too where the code that runs was not built for sm_90a */
    bool waits_for_inputs; /* false where it was built for a GPU on which kernels cannot overlap */
} sb_cuda_probe;

void sb_cuda_launch_gather(const sb_cuda_queue *queue, const sb_cuda_gather *gather);
void sb_cuda_launch_quantize(const sb_cuda_queue *queue, const sb_cuda_quantize *quantize, bool remainder);
void sb_cuda_launch_normalize(const sb_cuda_queue *queue, const sb_cuda_normalize *normalize);
void sb_cuda_launch_two_quantizes(const sb_cuda_queue *queue, const sb_cuda_quantize quantizes[2]);
void sb_cuda_launch_row_chain(const sb_cuda_queue *queue, const sb_cuda_row_chain *chain);
void sb_cuda_launch_widen(const sb_cuda_queue *queue, const sb_cuda_widen *widen);
void sb_cuda_launch_tiled(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul);
void sb_cuda_launch_hopper(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul);
void sb_cuda_launch_tiled_conv(const sb_cuda_queue *queue, const sb_cuda_conv *conv);
void sb_cuda_launch_depthwise(const sb_cuda_queue *queue, const sb_cuda_depthwise *depthwise);
void sb_cuda_launch_moments(const sb_cuda_queue *queue, const sb_cuda_moments *moments);
void sb_cuda_launch_pixels(const sb_cuda_queue *queue, const sb_cuda_pixels *pixels);
void sb_cuda_launch_pick(const sb_cuda_queue *queue, const sb_cuda_pick *pick);
void sb_cuda_launch_repack(const sb_cuda_queue *queue, const sb_cuda_repack *repack);
void sb_cuda_launch_relative(const sb_cuda_queue *queue, const sb_cuda_relative *relative);
void sb_cuda_launch_fold(const sb_cuda_queue *queue, const sb_cuda_attention *op);
void sb_cuda_launch_decode_attention(const sb_cuda_queue *queue, const sb_cuda_attention *attention);
void sb_cuda_launch_route(const sb_cuda_queue *queue, const sb_cuda_route *route);
void sb_cuda_launch_mix(const sb_cuda_queue *queue, const sb_cuda_mix *mix);
void sb_cuda_launch_activate(const sb_cuda_queue *queue, const sb_cuda_activate *activate);
void sb_cuda_launch_stream_norm(const sb_cuda_queue *queue, const sb_cuda_normalize *normalize,
                                uint32_t streams);
void sb_cuda_launch_join(const sb_cuda_queue *queue, const sb_cuda_streams *join);
void sb_cuda_launch_spread(const sb_cuda_queue *queue, const sb_cuda_streams *spread);
void sb_cuda_launch_match(const sb_cuda_queue *queue, const sb_cuda_streams *match);
void sb_cuda_launch_causal_conv(const sb_cuda_queue *queue, const sb_cuda_causal_conv *conv);
void sb_cuda_launch_pool(const sb_cuda_queue *queue, const sb_cuda_pool *pool);
void sb_cuda_launch_argmax(const sb_cuda_queue *queue, const sb_cuda_argmax *argmax);
void sb_cuda_launch_draws(const sb_cuda_queue *queue, const sb_cuda_draws *draws);
void sb_cuda_launch_probe(const sb_cuda_queue *queue, sb_cuda_probe *on_device);

/* On Hopper, the relay takes products of one usual format's kind, in tiles of these rows and 16, 32, 48 or 64
 * tokens. */
#define SB_CUDA_RELAY_ROWS 64
void sb_cuda_launch_relay(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul, uint32_t tile_tokens);

bool sb_cuda_has_few_rows(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul);

/* Undoes the transforms of a narrow cache's values in the results, if the cache is narrow. */
void sb_cuda_launch_restore(const sb_cuda_queue *queue, const sb_cuda_attention *op);

/* It takes one matmul, or two that do not depend on each other. */
void sb_cuda_launch_few_rows(const sb_cuda_queue *queue, const sb_cuda_matmul *matmuls, uint32_t count);

/* `gated` may be NULL. Otherwise it quantizes the result, whose floats need then not be kept. */
void sb_cuda_launch_delta(const sb_cuda_queue *queue, const sb_cuda_delta *delta,
                          const sb_cuda_quantize *gated, bool keeps_floats);

/* sb_cuda_launch_heads encodes the heads that the other two read. The encoder's kernel is
 * for bidirectional ops that have scores, or heads wider than SB_MAX_HEAD_WIDTH. */
void sb_cuda_launch_heads(const sb_cuda_queue *queue, const sb_cuda_attention *attention);
void sb_cuda_launch_prefill_attention(const sb_cuda_queue *queue, const sb_cuda_attention *attention);
void sb_cuda_launch_encoder_attention(const sb_cuda_queue *queue, const sb_cuda_attention *attention,
                                      sb_cuda_rows scores, uint32_t score_keys);

/* The second is for causal ops with heads wider than SB_MAX_HEAD_WIDTH. The first encodes its heads if it is
 * latent, and takes the op's two parts. */
void sb_cuda_launch_latent_heads(const sb_cuda_queue *queue, const sb_cuda_attention *latent,
                                 const sb_cuda_attention *rotated);
void sb_cuda_launch_wide_attention(const sb_cuda_queue *queue, const sb_cuda_attention *attention,
                                   bool latent);

/* The first writes each row's `groups`. The second reads them, and the heads that sb_cuda_launch_heads
 * encoded. */
void sb_cuda_launch_index(const sb_cuda_queue *queue, const sb_cuda_attention *heads,
                          const sb_cuda_index *index);
void sb_cuda_launch_sparse_attention(const sb_cuda_queue *queue, const sb_cuda_attention *attention,
                                     sb_cuda_rows chosen);

/* These return false, and launch nothing, for shapes that they lack or that other kernels do faster.
 * sb_cuda_launch_quad_rows takes a norm op, a quantize op or both; one that is absent is NULL. */
bool sb_cuda_launch_hopper_conv(const sb_cuda_queue *queue, const sb_cuda_conv *conv);
bool sb_cuda_launch_swapped(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul,
                            const sb_cuda_destination *destination);
bool sb_cuda_launch_short_experts(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul);
bool sb_cuda_launch_quad_rows(const sb_cuda_queue *queue, const sb_cuda_normalize *norm,
                              const sb_cuda_quantize *quantize);
bool sb_cuda_launch_route_and_quantize(const sb_cuda_queue *queue, const sb_cuda_route *route,
                                       const sb_cuda_quantize *quantize);
bool sb_cuda_launch_long_attention(const sb_cuda_queue *queue, const sb_cuda_attention *attention);
bool sb_cuda_launch_quad_heads(const sb_cuda_queue *queue, const sb_cuda_attention *attention);

/* This kernel attends on encoded heads and quantizes the result, which must have no norm or gate. */
bool sb_cuda_can_attend_spans(const sb_cuda_queue *queue, const sb_cuda_attention *attention);
void sb_cuda_launch_attend_spans(const sb_cuda_queue *queue, const sb_cuda_attention *attention,
                                 const sb_cuda_quantize *quantize);

/* Returns how many of `tokens` the few-row kernel takes at once. */
uint32_t sb_cuda_task_tokens(const sb_cuda_queue *queue, uint32_t tokens);

/* Returns the number of operations. It writes up to 16 KiB for each multiprocessor to `destination`. */
double sb_cuda_launch_peak(const sb_cuda_queue *queue, bool halves, float *destination);

#ifdef __cplusplus
}
#endif

#endif
