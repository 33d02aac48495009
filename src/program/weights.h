/* The constants of a model, numbered, so that a device loads them once for all its programs. */
#ifndef SB_PROGRAM_WEIGHTS_H
#define SB_PROGRAM_WEIGHTS_H

#include "quant/matrix.h"

/* Matrices, vectors and buffers are numbered from 1, so that a zeroed op refers to none. */
typedef uint32_t sb_id;
#define SB_NONE 0

typedef struct sb_weight {
    sb_matrix matrix;    /* when `values` is NULL */
    bool multiplied;     /* false for a table that is only gathered from */
    uint32_t experts;    /* if set, it stacks the matrices of so many experts of a layer */
    uint32_t layer;      /* from 1, through all of the model's stacks; 0 for a matrix outside them */
    sb_id column_scales; /* the matrix's, as a vector */
    sb_id remainder;     /* of a split matrix: the one that holds its rounding errors */
    float *values;       /* a vector, flushed, and padded with zeros to a multiple of SB_SPAN */
    uint32_t length;
    void *owned; /* the matrix's memory, if it is freed with the weights */

    /* A GPU holds only `cached` experts of a streamed matrix, at first the lowest. It takes them from the
     * CPU's panels, which all lie in one allocation, in the order of their ids. */
    bool is_streamed;
    uint32_t cached;
    const struct sb_panels *panels;

    /* A matrix starts a list of its LoRA adapters' down matrices. The weight after each is its up matrix. */
    sb_id next_adapter;
    bool is_adapter;  /* it is a down or an up matrix */
    uint32_t adapter; /* of a down matrix: its adapter's place among the model's */
} sb_weight;

/* The list starts zeroed. */
typedef struct sb_weights {
    sb_weight *items;
    size_t count;
    size_t capacity;
    bool rows_scale_adapters; /* or else the adapters' scales are in their up matrices */
} sb_weights;

/* The matrix's memory must outlive the weights and everything loaded from them. */
sb_status sb_weights_add_matrix(sb_weights *weights, const sb_matrix *matrix, bool multiplied, sb_id *id,
                                sb_error *error);

/* Makes a matrix's products precise in both factors, if it is one that can be split (quant/split.h). */
sb_status sb_weights_split(sb_weights *weights, sb_id matrix, sb_error *error);

/* Adds a copy of the matrix's first row as a vector. */
sb_status sb_weights_add_vector(sb_weights *weights, const sb_matrix *row, sb_id *id, sb_error *error);

/* Copies `length` floats, or starts as zeros if `values` is NULL. */
sb_status sb_weights_add_floats(sb_weights *weights, const float *values, uint32_t length, sb_id *id,
                                sb_error *error);

void sb_weights_free(sb_weights *weights);

static inline const sb_weight *sb_weight_of(const sb_weights *weights, sb_id id) {
    return &weights->items[id - 1];
}

/* Gives NULL for SB_NONE. */
static inline const float *sb_vector_of(const sb_weights *weights, sb_id id) {
    return id ? sb_weight_of(weights, id)->values : NULL;
}

#endif
