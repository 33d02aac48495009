/* Models of real shapes with seeded random weights, for benchmarks and checks. */
#ifndef SB_MODEL_SYNTHETIC_SYNTHETIC_H
#define SB_MODEL_SYNTHETIC_SYNTHETIC_H

#include "quant/random.h"
#include "samebits/file.h"

typedef struct sb_stream_sizes {
    uint32_t count, rank;
} sb_stream_sizes;

typedef struct sb_index_sizes {
    uint32_t heads, head_width, budget;
} sb_index_sizes;

typedef struct sb_ngram_sizes {
    uint32_t layer, longest;
    uint32_t heads, columns, rows; /* the heads of each length, and the sizes of each head */
} sb_ngram_sizes;

typedef struct sb_shape {
    const char *name;
    const char *architecture; /* NULL if the model is more than one file */
    uint32_t layers, width, feed_forward, heads, key_heads, head_width, vocabulary, context;
    float rope_base;
    bool tied;
    uint32_t original_context; /* if set, RoPE is scaled from it, in the way that the family's traits say */
    uint32_t experts, choices;
    uint32_t window, window_period;
    uint32_t rotated; /* of each head, if not all */
    struct {
        uint32_t heads, key_heads, interval; /* all layers but the last of each interval have DeltaNet */
    } delta;
    bool has_mtp;
    bool is_skewed; /* its routers prefer some experts, as trained ones do */
    sb_stream_sizes streams;
    sb_index_sizes index;
    sb_ngram_sizes ngrams;
    const struct sb_tower_shape *tower; /* optional */
    const void *sizes; /* of its family's own type; a model that is no text model has no others */
} sb_shape;

/* Searches every family's shapes. Names match in either case, and the error lists them. */
sb_status sb_shape_named(const char *name, const sb_shape **shape, sb_error *error);

/* samebits_file_synthesize for a shape that need not be listed. */
sb_status sb_synthesize_shape(const sb_shape *shape, const char *type, uint64_t seed, samebits_file **file,
                              sb_error *error);

#endif
