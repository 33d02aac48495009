/* The coarse ops that programs are made of. docs/reference/numerics.md gives each op's arithmetic.
 * A new op, field or enumerator needs a feature too; see features.h. */
#ifndef SB_PROGRAM_OPS_H
#define SB_PROGRAM_OPS_H

#include "num/attention.h"
#include "num/delta.h"
#include "num/routing.h"
#include "program/picture.h"
#include "program/weights.h"

typedef enum sb_index { SB_BY_TOKEN, SB_BY_POSITION, SB_BY_TOKEN_TYPE } sb_index;

typedef struct sb_gather_op {
    sb_id table;
    sb_index index;
    float scale;  /* the builder turns 0 into 1 */
    sb_id addend; /* optional buffer */
    sb_id output;
} sb_gather_op;

typedef enum sb_norm_kind { SB_NORM_NONE, SB_NORM_RMS, SB_NORM_LAYER } sb_norm_kind;

typedef struct sb_norm {
    sb_norm_kind kind;
    float epsilon;
    sb_id weight;
    sb_id bias; /* optional */
} sb_norm;

/* A matmul's input rows are gated or normalised, but never both, before they are quantized. */
typedef struct sb_input {
    sb_id rows;
    sb_id gate; /* optional buffer that multiplies them */
    sb_norm norm;
    bool outputs_only; /* take just the step's output rows */
    sb_id routes;      /* optional: give each choice a row, which its expert multiplies */
} sb_input;

typedef struct sb_quantize_op {
    sb_input input;
    sb_id output;
    sb_id column_scales; /* optional vector that multiplies the rows last */
    bool remainder;      /* encode what a first encoding leaves; for narrow operands without routes */
} sb_quantize_op;

/* output = norm(input) + residual */
typedef struct sb_norm_op {
    sb_id input;
    sb_norm norm;
    sb_id residual; /* optional */
    sb_id output;
    uint32_t streams; /* if set, each of so many parts of a row has its own moments */
} sb_norm_op;

/* Each activation is listed with its function in num/maths_body.h. */
/* clang-format off */
#define SB_ACTIVATIONS(X) \
    X(SB_SILU, silu) X(SB_GELU_TANH, gelu_tanh) X(SB_GELU_ERF, gelu_erf) X(SB_RELU, relu) \
    X(SB_SIGMOID, sigmoid) X(SB_TANH, tanh) X(SB_SQRT, sqrt) X(SB_NEGATE, negate) X(SB_ABSOLUTE, abs) \
    X(SB_CLAMPED_SWISH, clamped_swish) X(SB_CLAMPED_LINEAR, clamped_linear) X(SB_SOFT_CAP, soft_cap)
/* clang-format on */

#define SB_ENUMERATOR(name, ...) name,
typedef enum sb_activation { SB_IDENTITY, SB_ACTIVATIONS(SB_ENUMERATOR) } sb_activation;

/* output = activation(operand x matrix + bias) + residual */
typedef struct sb_product {
    sb_id matrix;
    sb_id bias; /* optional vector */
    sb_activation activation;
    sb_id residual; /* optional buffer */
    sb_id output;
} sb_product;

#define SB_MAX_PRODUCTS 3

/* The products share the operand. Their encodings may differ. With routes, each matrix and each bias stacks
 * those of all the experts, and there is no residual. */
typedef struct sb_matmul_op {
    sb_id operand;
    sb_id routes; /* optional */
    uint32_t count;
    sb_product products[SB_MAX_PRODUCTS];
} sb_matmul_op;

/* output = activation(input) + residual */
typedef struct sb_activate_op {
    sb_id input;
    sb_activation activation;
    sb_id residual; /* optional */
    sb_id output;
    float lowest, highest; /* unless they are equal, the input is first clamped between them */
    bool is_deferred;      /* it finishes a product with LoRA adapters, which nothing else reads */
} sb_activate_op;

/* A convolution is a matmul in which each output row reads the operand rows under its taps. The operand
 * is wide, and the matrix holds floats as [output channel][tap][sb_conv_tap_columns]. */
typedef struct sb_conv_op {
    sb_id operand;
    sb_taps taps;
    sb_product product;
} sb_conv_op;

/* output = activation(the sum over taps of input * gate * weight + bias), for each channel by itself. */
typedef struct sb_depthwise_op {
    sb_id input; /* of `channels` columns, or of one, which all channels then read */
    sb_id gate;  /* optional buffer of the input's shape */
    sb_taps taps;
    uint32_t channels;
    sb_id weights; /* a vector, as [tap][sb_depthwise_tap_floats] */
    sb_id bias;    /* optional vector */
    sb_activation activation;
    sb_id output;
} sb_depthwise_op;

/* output = activation(norm(input)), with a mean and a variance for each picture and group of channels. */
typedef struct sb_group_norm_op {
    sb_id input;
    sb_picture picture;
    uint32_t groups;
    float epsilon;
    sb_id weight;
    sb_id bias; /* optional */
    sb_activation activation;
    sb_id output;
} sb_group_norm_op;

/* Row r is first[t] if t = step->tokens[r] is not negative, and else second[-1 - t]. Both have one width, and
 * may hold the rows of an earlier step. */
typedef struct sb_pick_op {
    sb_id first;
    sb_id second;
    sb_id output;
} sb_pick_op;

/* Scores each row and head against every key of the row's sequence. The score is the dot product of
 * (query + shift) with that head of table row `reach - 1 + key - position`. Positions stay below `reach`.
 * A row of the output is [head][reach rounded up to 64], with zeros for later keys.
 *
 * With biases there is no query, shift or table, and the score is the head's bias at that same index. */
typedef struct sb_relative_op {
    sb_id queries;
    sb_id shift; /* a vector as long as a row of queries */
    sb_id table; /* a buffer with 2 * reach - 1 rows of that length */
    uint32_t heads;
    uint32_t reach;
    sb_id output;
    sb_id biases; /* optional vector, as [head][2 * reach - 1] */
} sb_relative_op;

#define SB_ROPE_AXES 3

/* Pair i is elements (2i, 2i + 1) of a head, or (i, i + pairs) when split. The rest are not rotated. */
typedef struct sb_rope {
    uint32_t pairs;
    bool split;
    float amplitude; /* the builder turns 0 into 1 */
    uint64_t frequencies[SB_MAX_PLAIN_HEAD_WIDTH / 2];

    /* If set, these add up to `pairs`, and each run of pairs turns by one of the row's coordinates in place
     * of its position. */
    uint32_t axis_pairs[SB_ROPE_AXES];
    bool interleaved; /* the axes take turns instead, and the first has those that the others leave */
} sb_rope;

typedef enum sb_attention_mode {
    SB_ATTEND_CAUSAL,        /* A row sees its sequence up to its own position. */
    SB_ATTEND_BIDIRECTIONAL, /* A row also sees the step's later rows of its sequence. */
    SB_ATTEND_CROSS,         /* A row sees what a cross cache holds. The op has no keys or values. */
    SB_ATTEND_STORE          /* The op fills a cross cache, and has no queries or output. */
} sb_attention_mode;

/* Normalises and rotates queries and keys, stores every row's key and value in the cache, and then lets each
 * row attend to the keys that the mode shows it.
 *
 * Only bidirectional attention has scores. Cross-attention has no rotation or window. Heads wider than
 * SB_MAX_HEAD_WIDTH have no scores or axes. */
typedef struct sb_attention_op {
    sb_attention_mode mode;
    sb_id queries;
    sb_id keys;
    sb_id values;
    sb_id scores; /* optional: a relative op's output, which is added to the products of queries and keys */
    sb_id cache;  /* the builder gives an op without one its own, of limits.pages */
    sb_id output;
    uint32_t heads;
    uint32_t key_heads;
    uint32_t head_width;
    float score_scale;  /* in log2 units */
    uint32_t window;    /* if set, a row sees only the keys that are less than this far away */
    sb_norm query_norm; /* of each head: none, or RMS without a bias */
    sb_norm key_norm;
    sb_rope rope;
    sb_id chosen; /* optional, if causal with no window: an index op's output, which limits the keys */

    /* The rest is for causal attention that is not sparse. */
    sb_id sinks;       /* optional vector: a score for each head, which takes weight and has no value */
    bool borrows_keys; /* it has no keys or values, and reads those that an earlier op put in its cache */
    bool frees_pages;  /* its cache is of the window class */
    bool sees_ahead;   /* a row also sees up to its sequence's `last_seen`; not with the widest heads */

    /* Its cache is narrow: it holds bytes. This is for causal attention without latents. The builder then
     * divides `score_scale` by sb_hadamard_length, which the transforms multiply each product by. */
    bool narrow;

    /* Latent attention has one key head of SB_LATENT_WIDTH, whose keys are also its values, after their norm.
     * Only these further parts, of SB_ROTATED_WIDTH, are rotated. */
    sb_id rotated_queries;
    sb_id rotated_keys;
} sb_attention_op;

static inline bool sb_stores_keys(const sb_attention_op *op) {
    return op->mode != SB_ATTEND_CROSS && !op->borrows_keys;
}

static inline bool sb_is_latent(const sb_attention_op *op) {
    return op->rotated_keys != SB_NONE;
}

/* Each part of latent attention is normalised, rotated and encoded as such an op's heads would be. */
static inline sb_attention_op sb_latent_part(const sb_attention_op *op, bool rotated) {
    sb_attention_op part = *op;
    if (!rotated) {
        part.rope.pairs = 0;
        return part;
    }
    part.queries = op->rotated_queries;
    part.keys = part.values = op->rotated_keys;
    part.head_width = SB_ROTATED_WIDTH;
    part.key_norm = op->query_norm; /* which is none */
    return part;
}

static inline bool sb_has_queries(const sb_attention_op *op) {
    return op->mode != SB_ATTEND_STORE;
}

/* Gated DeltaNet: a causal convolution, the delta rule on a state for each head, and an RMS norm of each
 * head's result. Head h takes its query and key from key head h % key_heads. */
typedef struct sb_delta_op {
    sb_id input; /* each key head's query, then each one's key, then each head's value */
    sb_id betas; /* these two have a column for each head, before its sigmoid or softplus */
    sb_id time_steps;
    sb_id taps;      /* a vector, as [tap][channel], with the oldest input's first */
    sb_id time_bias; /* these two vectors have a value for each head */
    sb_id rates;
    sb_id norm_weight; /* a vector as long as a head */
    float epsilon;
    uint32_t heads;
    uint32_t key_heads;
    sb_id cache;    /* the builder adds it */
    sb_id prepared; /* what the recurrence reads: the convolved input, and each head's decay and beta */
    sb_id output;
} sb_delta_op;

static inline uint32_t sb_delta_channels(const sb_delta_op *op) {
    return (2 * op->key_heads + op->heads) * SB_DELTA_WIDTH;
}

static inline uint32_t sb_delta_state_floats(const sb_delta_op *op) {
    return op->heads * SB_DELTA_WIDTH * SB_DELTA_WIDTH;
}

/* A slot holds the states in the back end's own order, and then the last inputs, as [row][channel]. */
static inline uint32_t sb_delta_slot_floats(const sb_delta_op *op) {
    return sb_delta_state_floats(op) + (SB_DELTA_TAPS - 1) * sb_delta_channels(op);
}

/* Where a head's parts start in a prepared row. Its beta follows its decay. */
typedef struct sb_delta_head {
    uint32_t query, key, value, decay;
} sb_delta_head;

static inline sb_delta_head sb_delta_head_at(const sb_delta_op *op, uint32_t head) {
    const uint32_t query = head % op->key_heads * SB_DELTA_WIDTH, keys = op->key_heads * SB_DELTA_WIDTH;
    const sb_delta_head found = {query, keys + query, 2 * keys + head * SB_DELTA_WIDTH,
                                 sb_delta_channels(op) + 2 * head};
    return found;
}

/* ---- Residual streams. A row holds them side by side, and each is a multiple of 32 wide. ---- */

/* output = the sum over the streams of input * gates */
typedef struct sb_join_op {
    sb_id input;
    sb_id gates;
    uint32_t streams;
    sb_id output;
} sb_join_op;

/* Each stream of the output = input * (its weight * scale) + its part of the residual. */
typedef struct sb_spread_op {
    sb_id input;
    sb_id weights; /* a column for each stream; they are 1 without it */
    float scale;
    sb_id residual; /* optional */
    uint32_t streams;
    sb_id output;
} sb_spread_op;

/* Gives each stream a weight from the dot product of its query and its key. */
typedef struct sb_match_op {
    sb_id queries;
    sb_id keys;
    uint32_t streams;
    sb_id output;
} sb_match_op;

#define SB_CAUSAL_TAPS 4
#define SB_MAX_DILATION 8

/* output = activation(the sum over taps of input * weight) + residual, for each channel by itself. The taps
 * lie on the row and on earlier rows of its sequence. A slot holds the last of those, as [row][channel]. */
typedef struct sb_causal_conv_op {
    sb_id input;
    sb_id taps; /* a vector, as [tap][channel], with the oldest input's first */
    uint32_t dilation;
    sb_activation activation;
    sb_id residual; /* optional */
    sb_id cache;    /* the builder adds it */
    sb_id output;
} sb_causal_conv_op;

static inline uint32_t sb_causal_reach(const sb_causal_conv_op *op) {
    return (SB_CAUSAL_TAPS - 1) * op->dilation;
}

/* Chooses the keys of sparse attention. A row that ends a group stores the group's key, and then each row
 * scores its sequence's finished groups. A row of the output lists the best in rising order, as floats. If
 * there are too few, it counts on past them. */
typedef struct sb_index_op {
    sb_id queries;
    sb_id keys; /* of one head */
    uint32_t heads;
    uint32_t head_width; /* a multiple of 32 */
    sb_id query_norm;    /* these two are the weights of RMS norms */
    sb_id key_norm;
    float epsilon;
    sb_rope rope;
    uint32_t groups; /* that a row chooses */
    sb_id cache;     /* the builder adds it */
    sb_id output;
} sb_index_op;

/* A page holds a scale and 16-bit codes for each group, in the back end's own order. */
static inline uint32_t sb_index_page_floats(const sb_index_op *op) {
    return SB_BLOCK_GROUPS * (1 + op->head_width / 2);
}

/* An indexer's heads are normalised, rotated and encoded as this op's would be. */
static inline sb_attention_op sb_index_heads(const sb_index_op *op) {
    const sb_attention_op heads = {SB_ATTEND_CAUSAL,
                                   op->queries,
                                   op->keys,
                                   SB_NONE,
                                   SB_NONE,
                                   SB_NONE,
                                   SB_NONE,
                                   op->heads,
                                   1,
                                   op->head_width,
                                   1.0f,
                                   0,
                                   {SB_NORM_RMS, op->epsilon, op->query_norm, SB_NONE},
                                   {SB_NORM_RMS, op->epsilon, op->key_norm, SB_NONE},
                                   op->rope,
                                   SB_NONE,
                                   SB_NONE,
                                   false,
                                   false,
                                   false,
                                   false,
                                   SB_NONE,
                                   SB_NONE};
    return heads;
}

/* A row of routes holds the best-scoring experts' numbers, as floats, and then their weights. Ops use only
 * the latest routes, so a back end may keep its own order of the choices beside them. */
typedef struct sb_route_op {
    sb_id scores; /* without them, each row chooses every expert in order, with a weight of 1 */
    sb_id output;
    bool sigmoid;      /* in place of a softmax */
    bool unnormalized; /* the chosen weights are not scaled to add up to 1 */
    sb_id bias;        /* optional vector, with a sigmoid: it counts only for the choice */
    sb_id scales;      /* optional vector that multiplies each expert's weight last */
    uint32_t groups;   /* if set, the experts form so many runs, and only the best few of those count */
    uint32_t kept_groups;
} sb_route_op;

/* output = the weighted sum of each row's choices + residual. An input without choices counts as one choice,
 * and its routes may be any rows of two columns. */
typedef struct sb_mix_op {
    sb_id input;
    sb_id routes;
    sb_id residual; /* optional */
    sb_id output;
} sb_mix_op;

typedef enum sb_pooling { SB_POOL_MEAN, SB_POOL_FIRST, SB_POOL_LAST } sb_pooling;

/* Gives each output one row for its sequence, which the step holds from position 0 up to that output. */
typedef struct sb_pool_op {
    sb_id input;
    sb_pooling pooling;
    sb_id output;
} sb_pool_op;

/* Finds the index of each row's first largest value, or -1 if the row holds a NaN or an infinity. */
typedef struct sb_argmax_op {
    sb_id input;
    sb_id output;
} sb_argmax_op;

/* Each kind of op is listed with the stem of its type and its name in messages. */
/* clang-format off */
#define SB_OPS(X) \
    X(SB_OP_GATHER, gather, "gather") X(SB_OP_QUANTIZE, quantize, "quantize") X(SB_OP_NORM, norm, "norm") \
    X(SB_OP_MATMUL, matmul, "matmul") X(SB_OP_ATTENTION, attention, "attention") \
    X(SB_OP_ROUTE, route, "route") X(SB_OP_MIX, mix, "mix") X(SB_OP_POOL, pool, "pool") \
    X(SB_OP_ARGMAX, argmax, "argmax") X(SB_OP_ACTIVATE, activate, "activate") X(SB_OP_CONV, conv, "conv") \
    X(SB_OP_DEPTHWISE, depthwise, "depthwise") X(SB_OP_GROUP_NORM, group_norm, "group norm") \
    X(SB_OP_PICK, pick, "pick") X(SB_OP_RELATIVE, relative, "relative") X(SB_OP_DELTA, delta, "delta") \
    X(SB_OP_JOIN, join, "join") X(SB_OP_SPREAD, spread, "spread") X(SB_OP_MATCH, match, "match") \
    X(SB_OP_CAUSAL_CONV, causal_conv, "causal conv") X(SB_OP_INDEX, index, "index")
/* clang-format on */

typedef enum sb_op_kind { SB_OPS(SB_ENUMERATOR) } sb_op_kind;

#define SB_OP_MEMBER(kind, stem, name) sb_##stem##_op stem;
#define SB_NO_LAYER UINT32_MAX

/* It has a bit for each of the model's LoRA adapters, by its place among them. */
typedef uint32_t sb_adapter_set;
#define SB_MOST_ADAPTERS 32

typedef struct sb_op {
    sb_op_kind kind;
    sb_adapter_set adapters; /* if set, the op serves only these */
    uint32_t layer;          /* as its label counts it, or SB_NO_LAYER */
    char label[48];
    union {
        SB_OPS(SB_OP_MEMBER)
    };
} sb_op;

/* These are the buffers that an op touches. Unused entries are SB_NONE. */
typedef struct sb_uses {
    sb_id reads[SB_MAX_PRODUCTS + 4];
    sb_id writes[SB_MAX_PRODUCTS];
} sb_uses;

sb_uses sb_op_uses(const sb_op *op);
const char *sb_op_name(sb_op_kind kind);

#endif
