/* What an instruction set supplies. Every kernel gives the bytes that the scalar back end gives. */
#ifndef SB_BACKEND_CPU_KERNELS_H
#define SB_BACKEND_CPU_KERNELS_H

#include "num/probe.h"
#include "program/program.h"
#include "quant/panels.h"

/* Rows of floats. `first` is NULL for an optional buffer that is absent. */
typedef struct sb_rows {
    float *first;
    size_t stride;
} sb_rows;

static inline float *sb_row_at(sb_rows rows, size_t row) {
    return rows.first ? rows.first + row * rows.stride : NULL;
}

/* A task gates or normalises one token's row, and encodes it into an operand. */
typedef struct sb_quantize_task {
    const float *values;
    const float *gate;
    uint32_t width;
    sb_norm_kind norm;
    float epsilon;
    const float *weight;
    const float *bias;
    const float *column_scales;
    sb_operand operand;
    bool remainder;
    void *output;    /* the whole operand */
    void *wide_copy; /* optional: beside a narrow operand without copies, a wide one for the same row */
    const uint32_t *tokens; /* its places in the operand, which are several if it goes to several experts */
    uint32_t copies;
    size_t step_tokens;
} sb_quantize_task;

/* A task adds up the weighted results of one row's experts. */
typedef struct sb_mix_task {
    sb_rows results;
    const float *weights;
    uint32_t choices;
    uint32_t width;
    const float *residual; /* optional */
    float *output;
} sb_mix_task;

/* This many tokens share each load of weights. Their sums for a panel fill half of 16 registers. */
#define SB_TILE_TOKENS 4

typedef struct sb_product_task {
    const sb_panels *matrix;
    const void *operand;
    size_t step_tokens;
    const float *bias;
    sb_activation activation;
    sb_rows residual;
    bool adds_first; /* the activation follows the residual */
    sb_rows output;
    const uint32_t *output_rows; /* optional: by token */
    size_t first_row;            /* of the matrix, that gives the output's first column */
} sb_product_task;

typedef struct sb_range {
    uint32_t first;
    uint32_t end;
} sb_range;

/* Up to this many tokens, a matmul is bound by memory, which is read best in its own order. */
#define SB_STREAMING_TOKENS 16

typedef struct sb_multiplier {
    uint32_t tile_tokens; /* a count that is no multiple of this wastes work */

    /* One call takes at most this much, so that its sums and activations stay in the L2 cache. */
    uint32_t task_tokens;
    uint32_t task_panels;
    void (*multiply)(const sb_product_task *task, sb_range panels, sb_range tokens);
} sb_multiplier;

/* Cuts the tokens into as few even pieces of whole tiles as possible, and returns the size of a piece. */
static inline uint32_t sb_even_piece(const sb_multiplier *multiplier, uint32_t tokens) {
    const uint32_t pieces = SB_DIVIDE_UP(tokens, multiplier->task_tokens);
    return SB_ROUND_UP(SB_DIVIDE_UP(tokens, pieces), multiplier->tile_tokens);
}

/* One call of a convolution takes at most this much. Its panels share the work of gathering the taps. */
#define SB_CONV_TOKENS 64
#define SB_CONV_PANELS 8

typedef struct sb_conv_task {
    sb_product_task product; /* whose `step_tokens` counts the input's rows */
    const sb_taps *taps;
    const sb_step *step;
    uint32_t groups; /* of each tap */
} sb_conv_task;

typedef struct sb_depthwise_task {
    const sb_depthwise_op *op;
    const sb_step *step;
    sb_rows input;
    sb_rows gate;
    bool single; /* the input has one channel */
    const float *weights;
    const float *bias;
    sb_rows output;
} sb_depthwise_task;

/* The rows start at one picture's first pixel. */
typedef struct sb_group_norm_task {
    sb_rows input;
    sb_rows output;
    uint32_t width;
    float *means; /* these two by channel */
    float *factors;
    const float *weight;
    const float *bias;
    sb_activation activation;
} sb_group_norm_task;

/* Up to this many rows of one sequence share one pass over the table. */
#define SB_RELATIVE_ROWS 64

typedef struct sb_relative_task {
    const sb_step *step;
    sb_rows queries;
    sb_rows table;
    sb_rows output;
    const float *shift;
    uint32_t reach;
    size_t head_width;
    size_t keys; /* that a head has room for */
} sb_relative_task;

typedef struct sb_delta_task {
    const sb_delta_op *op;
    const sb_step *step;
    sb_rows input, betas, time_steps, prepared, output;
    sb_rows slots;
    const float *taps, *time_bias, *rates, *norm_weight;
} sb_delta_task;

/* Up to this many queries share one pass over the keys. */
#define SB_TASK_QUERIES 32

/* A part is what one block of keys gives one query, before the blocks are folded. */
typedef struct sb_block_part {
    _Alignas(64) float sums[SB_MAX_PLAIN_HEAD_WIDTH];
    float level;
    float probability_sum;
    float weight_scale;
} sb_block_part;

typedef struct sb_attention_task {
    const sb_attention_op *op;
    const sb_step *step;
    const float *query_norm; /* the weights of the op's norms, or NULL */
    const float *key_norm;
    const float *sinks;
    sb_rows queries;
    sb_rows keys;
    sb_rows values;
    sb_rows scores;
    size_t score_keys; /* of each head */
    sb_rows chosen;
    uint32_t chosen_count; /* of each row's groups */
    sb_rows output;
    sb_cache_class cache_class;
    uint8_t *cache;       /* [pages][key heads] blocks of `block_bytes` */
    sb_block_part *parts; /* [rows][heads][part_blocks], from the first block that a row sees */
    uint32_t part_blocks;
    const struct sb_attention_task *rotated; /* with latent attention, the two tasks have its two parts */
} sb_attention_task;

/* Says whether a row leaves keys out. */
static inline bool sb_is_sparse(const sb_attention_task *task, uint32_t row) {
    return task->chosen.first && (task->step->positions[row] + 1) / SB_GROUP_KEYS > task->chosen_count;
}

/* A sparse row numbers its keys without the gaps. */
static inline sb_range sb_visible_keys(const sb_attention_task *task, const sb_step_sequence *sequence,
                                       uint32_t row) {
    if (task->chosen.first)
        return (sb_range){0, sb_chosen_keys(task->step->positions[row], task->chosen_count)};
    return (sb_range){sb_first_key(task->step->positions[row], task->op->window),
                      sb_last_key(task->op, task->step, sequence, row) + 1};
}

static inline sb_range sb_blocks_of(sb_range keys) {
    return (sb_range){keys.first / SB_BLOCK_KEYS, SB_DIVIDE_UP(keys.end, SB_BLOCK_KEYS)};
}

typedef struct sb_kernels {
    sb_panel_form panel_form;
    size_t (*operand_bytes)(sb_operand operand, uint32_t rows, uint32_t width);
    size_t (*block_bytes)(uint32_t head_width);
    sb_probe_fault (*probe)(void);
    void (*quantize)(const sb_quantize_task *task);

    /* Quantizes up to SB_BATCH_GROUPS rows of one wide group, with no norm, column scales or copies. The task
     * is the first's, and the others follow at these strides. */
    void (*quantize_short)(const sb_quantize_task *task, uint32_t rows, size_t stride, size_t gate_stride);
    void (*normalize)(const sb_quantize_task *task, const float *residual, float *output); /* not encoded */
    void (*mix)(const sb_mix_task *task);
    void (*activate)(sb_activation activation, const float *values, const float *residual, uint32_t width,
                     float *output);
    sb_multiplier multiplier;
    void (*multiply_thin)(const sb_product_task *task, sb_range panels,
                          sb_range tokens); /* within its limits */
    void (*convolve)(const sb_conv_task *task, sb_range panels, sb_range tokens);
    void (*depthwise)(const sb_depthwise_task *task, uint32_t row);
    void (*sum_chunk)(const sb_group_norm_task *task, sb_range pixels, bool squares, float *sums);
    void (*normalize_pixel)(const sb_group_norm_task *task, uint32_t pixel);
    void (*relate)(const sb_relative_task *task, uint32_t head, sb_range rows);
    void (*prepare_delta)(const sb_delta_task *task, uint32_t row, uint32_t first_channel); /* of a head */
    void (*recur_delta)(const sb_delta_task *task, const sb_step_sequence *sequence, uint32_t head);
    void (*join)(const float *input, const float *gates, uint32_t streams, uint32_t width, float *output);
    void (*add_scaled)(const float *input, float weight, const float *residual, uint32_t width,
                       float *output);
    float (*dot_rows)(const float *a, const float *b, uint32_t width);
    /* An input that is NULL stands for zeros. */
    void (*causal_conv)(const float *const inputs[SB_CAUSAL_TAPS], const float *taps,
                        sb_activation activation, const float *residual, uint32_t width, float *output);

    /* An indexer's task has the op that sb_index_heads gives, and writes `chosen`. */
    void (*store_group)(const sb_attention_task *task, uint32_t row);
    void (*choose_groups)(const sb_attention_task *task, uint32_t row);

    int32_t (*argmax)(const float *values, uint32_t count);
    void (*store_keys)(const sb_attention_task *task, uint32_t row);

    /* A key head's queries are numbered row by row, and within a row head by head. */
    void (*attend)(const sb_attention_task *task, uint32_t key_head, sb_range queries);

    /* These two attend in two passes, so that threads can split one sequence's keys. The key head has at most
     * SB_TASK_QUERIES heads. */
    void (*find_parts)(const sb_attention_task *task, uint32_t row, uint32_t key_head, sb_range parts);
    void (*fold_parts)(const sb_attention_task *task, uint32_t row, uint32_t head);
} sb_kernels;

typedef struct sb_instruction_set {
    const char *name;
    bool (*usable)(void); /* NULL if always */
    const sb_kernels *kernels;
    const sb_multiplier *matrix_unit; /* optional: for narrow operands of many tokens */
} sb_instruction_set;

/* Returns the best set that this CPU can run, up to the one named `cap`, which may be NULL. */
const sb_instruction_set *sb_choose_instruction_set(const char *cap);

extern const sb_kernels sb_kernels_generic;
extern const sb_kernels sb_kernels_avx2;
extern const sb_kernels sb_kernels_avx_vnni;
extern const sb_kernels sb_kernels_avx512;
extern const sb_multiplier sb_multiplier_amx;
extern const sb_kernels sb_kernels_neon;
extern const sb_kernels sb_kernels_dotprod;
extern const sb_kernels sb_kernels_i8mm;
extern const sb_kernels sb_kernels_relaxed;

#endif
