/* A language model: its sizes and weights, and the recording of its forward pass. */
#ifndef SB_MODEL_TEXT_MODEL_H
#define SB_MODEL_TEXT_MODEL_H

#include "format/source.h"
#include "program/builder.h"
#include "samebits/model.h"

typedef struct sb_family sb_family;

#define SB_MAX_DENSE 4

/* The layers that follow an embedder's pooling. */
typedef struct sb_dense_layers {
    uint32_t count;
    uint32_t width; /* of the last one's result */
    sb_product layers[SB_MAX_DENSE];
} sb_dense_layers;

/* Rule 1 is how release 0.1.0 read RoPE's keys, which its files and receipts keep. */
#define SB_ROPE_RULE 2

/* What decides a model's rotation beside its keys. Zeros leave it to the file. */
typedef struct sb_rope_choice {
    uint32_t rule;
    samebits_rope_scaling scaling;
    float scale;
    uint32_t original_context;
} sb_rope_choice;

static inline bool sb_rope_is_rescaled(sb_rope_choice choice) {
    return choice.scaling || choice.scale != 0 || choice.original_context;
}

/* Says whether the model hash alone decides how the model rotates, as it did in release 0.1.0. */
static inline bool sb_rope_is_as_first_released(sb_rope_choice choice) {
    return choice.rule == 1 && !sb_rope_is_rescaled(choice);
}

typedef struct sb_positions {
    sb_rope_choice choice; /* once the model is read, its rule is the lowest that gives these results */
    uint32_t most_context;
    sb_rope rope;
    double score_amplitude; /* if set, YaRN scales whole queries and keys by this, and not only their pairs */
    uint32_t long_from;     /* if set, results from this position on need all keys under `long_rope` */
    sb_rope long_rope;
} sb_positions;

/* Reads one row from several residual streams, and may write a result back. See blocks/streams.h. */
typedef struct sb_stream_mixer {
    sb_norm_op norm; /* its `streams` is 0 in a model with one */
    sb_product down, inject, up;
} sb_stream_mixer;

/* One half of a layer. Each kind of block is a struct that starts with this one, in blocks/. */
typedef struct sb_block {
    const char *name; /* labels its ops */
    /* Returns `rows` plus the block's result. */
    sb_id (*record)(const struct sb_block *block, sb_builder *builder, sb_id rows);
    sb_norm post_norm;       /* optional: it normalises that sum */
    sb_stream_mixer streams; /* optional: it takes the place of the block's norm and residual */
} sb_block;

/* The mixer passes information between tokens, as attention does. The model frees both blocks. */
typedef struct sb_layer {
    sb_block *mixer, *feed_forward;
} sb_layer;

/* See blocks/mtp.h. Of the two norms and inputs, the token's come first. */
typedef struct sb_mtp_head {
    sb_norm norms[2];
    sb_product inputs[2];
    sb_layer layer; /* its mixer is NULL if the model has no such head */
    sb_norm output_norm;
    sb_stream_mixer output_streams; /* in place of that norm; each stream of the state is then an input */
} sb_mtp_head;

typedef struct sb_text_model {
    const sb_family *family;
    uint32_t vocabulary;
    uint32_t trained_context;
    bool context_is_fixed; /* none can exceed the trained one */
    bool embeds_only;      /* it has no logits */
    uint32_t width;        /* of the rows that pass from layer to layer */
    uint32_t token_types;
    uint32_t row_scores; /* the floats of attention's biases that a step holds for each row */
    sb_id tables[3];     /* the embeddings, by sb_index; only that of the tokens is required */
    float token_scale;   /* optional, as are both norms */
    sb_norm embedding_norm;
    uint32_t layer_count;
    sb_layer *layers;
    sb_block *layer_inputs; /* optional: it makes the builder's of the embeddings */
    sb_block *ngrams;       /* optional: it comes before this layer */
    uint32_t ngram_layer;
    sb_stream_mixer output_streams; /* in place of the output norm */
    sb_norm output_norm;
    sb_product output;
    sb_product score_hidden, score; /* the head of a cross-encoder; either may be absent */
    sb_norm score_norm;             /* optional, between them */
    uint32_t score_pooling;         /* GGUF's number */
    uint32_t score_logits; /* 1 or 2 in a decoder that reranks: the score is the first less the second */
    sb_dense_layers dense;
    sb_mtp_head mtp;
    sb_positions positions;
    sb_weights weights;
} sb_text_model;

/* A model with LongRoPE has a second forward pass, which shares the first one's caches. */
enum { SB_FIRST_PASS, SB_LONG_PASS, SB_PASSES };

/* The ops of a forward pass, and its kept buffers, both with a row for each output. */
typedef struct sb_text_pass {
    size_t first_op, end_op;
    sb_id logits;
    sb_id best_tokens;
    sb_id states; /* the last layer's, for every row; they are not kept */
} sb_text_pass;

/* Checks the file's keys and shapes. Call sb_text_model_free even after a failure. */
sb_status sb_text_model_read(const sb_source *source, sb_rope_choice choice, sb_text_model *model,
                             sb_error *error);
void sb_text_model_free(sb_text_model *model);

/* A model with this key has its layers' float matrices split. Call this once its adapters are linked. */
#define SB_KEY_SPLIT_WEIGHTS "samebits.split_weights"
sb_status sb_text_model_split(const sb_source *source, sb_text_model *model, sb_error *error);

/* Returns the rows that the last layer gives, before the output norm. */
sb_id sb_record_layers(const sb_text_model *model, sb_builder *builder);

/* Gives the number of positions that the first pass serves. */
static inline uint32_t sb_first_pass_end(const sb_text_model *model) {
    return model->positions.long_from ? model->positions.long_from : UINT32_MAX;
}

/* Records the passes that the context needs. */
sb_status sb_text_model_record(const sb_text_model *model, uint32_t context, sb_builder *builder,
                               sb_text_pass passes[SB_PASSES]);

#endif
