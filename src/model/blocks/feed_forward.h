/* The block that transforms each token by itself, with one set of matrices or with a mixture of experts. */
#ifndef SB_MODEL_BLOCKS_FEED_FORWARD_H
#define SB_MODEL_BLOCKS_FEED_FORWARD_H

#include "model/blocks/layer.h"

typedef struct sb_feed_forward {
    sb_norm norm;
    uint32_t choices; /* 0 without experts */
    sb_product router;
    sb_norm router_norm;  /* optional: in place of `norm`, for the router */
    sb_route_op route;    /* without its buffers */
    sb_product hidden[2]; /* the activated product, and the one that multiplies it, if any */
    bool second_gates;    /* the next op takes the second as its gate, and not the first; no bit differs */
    sb_product down;
    sb_norm result_norm; /* optional */
    bool is_bare;        /* it adds no residual */
} sb_feed_forward;

/* Reads the hidden width and the experts' keys into a shape that has its width. */
void sb_read_feed_forward_shape(sb_reader *reader, sb_layer_shape *shape);

/* Reads the number of experts and of choices into a shape that has its width and that of an expert. */
void sb_read_expert_counts(sb_reader *reader, sb_layer_shape *shape);

/* Reads the current layer's products, and no norms. */
sb_feed_forward sb_read_feed_forward_products(sb_reader *reader, const sb_layer_shape *shape);

/* Reads the current layer's block. Gives NULL after a failure. */
sb_block *sb_read_feed_forward(sb_reader *reader, const sb_layer_shape *shape);

/* Gives the weights of a block from sb_read_feed_forward. */
const sb_feed_forward *sb_feed_forward_of(const sb_block *block);

/* Returns `rows` plus the feed-forward's result. */
sb_id sb_record_feed_forward(sb_builder *builder, sb_feed_forward weights, sb_id rows);

/* Adds the result to `residual` instead, which may be none. */
sb_id sb_add_feed_forward(sb_builder *builder, sb_feed_forward weights, sb_id rows, sb_id residual);

#endif
