/* Records a program from calls that read like eager code. After a failure the calls do nothing, so a
 * model checks `status` once, at the end. */
#ifndef SB_PROGRAM_BUILDER_H
#define SB_PROGRAM_BUILDER_H

#include "program/program.h"

/* The caller sets `error`, and a `program` that is zero but for its weights and limits. */
typedef struct sb_builder {
    sb_program *program;
    sb_error *error;
    sb_status status;
    uint32_t guard_columns; /* extra padding after each row, a multiple of 32, for the kernel checker */
    uint32_t experts;       /* of the latest routes */
    sb_id layer_inputs;     /* rows that a text model records first, and of which each layer reads a part */
    uint32_t layer;         /* of the ops that follow, once they have a label */
    char label[48];

    /* While this is set, int8 inputs get a second product for their rounding error. Experts' do not. */
    bool precise;

    /* While this is set, attention ops get narrow caches. */
    bool narrow_caches;

    /* Where rows scale the adapters, this has a buffer of those scales for each. Without it they are left
     * out. */
    const sb_id *adapter_scales;
    sb_adapter_set adapters; /* that the ops which follow serve */

    /* Rows that a text model adds to the results of its first so many layers. */
    const sb_id *layer_addends;
    uint32_t layer_addend_count;
} sb_builder;

/* Names the ops that follow, for errors and the per-op dump. They belong to no layer. */
void sb_label(sb_builder *builder, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts the next ops in a layer: ("layer", 3, "attention") is "layer 3 attention". `part` may be NULL. */
void sb_label_layer(sb_builder *builder, const char *stage, uint32_t layer, const char *part);

/* These add buffers that the host writes. */
sb_id sb_host_rows(sb_builder *builder, uint32_t width);
sb_id sb_host_pixels(sb_builder *builder, uint32_t width, uint32_t per_row);

/* Grey pixels have one channel and no padding, so only a depthwise op may read them. */
sb_id sb_host_greys(sb_builder *builder, uint32_t per_row);

/* This buffer has `rows` rows in every step, and so have its norms, products and activations. */
sb_id sb_fixed_rows(sb_builder *builder, uint32_t width, uint32_t rows);

/* Lets the host, or a range of ops that runs many times, read a buffer after the run that wrote it. */
sb_id sb_keep(sb_builder *builder, sb_id buffer);

/* Views cost no op. The first shows some columns of a buffer, from a multiple of 64 on. The second shows the
 * equal parts of each row as its choices of so many experts, and the third undoes that. The parts must be
 * multiples of 32 wide. */
sb_id sb_view_columns(sb_builder *builder, sb_id buffer, uint32_t first, uint32_t width);
sb_id sb_view_as_choices(sb_builder *builder, sb_id buffer, uint32_t choices);
sb_id sb_view_as_rows(sb_builder *builder, sb_id buffer);

/* These have a row for each output. The host writes the first. The second is a view, in which each joins so
 * many of a buffer's rows, if those have no padding. */
sb_id sb_host_outputs(sb_builder *builder, uint32_t width);
sb_id sb_view_as_outputs(sb_builder *builder, sb_id buffer, uint32_t rows);

sb_id sb_gather(sb_builder *builder, sb_gather_op gather);
sb_id sb_normalize_rows(sb_builder *builder, sb_norm_op norm);

/* Quantizes the input once for each kind of operand and column scales that the products need, and sets their
 * outputs. It also records the products of their adapters. */
void sb_linears(sb_builder *builder, sb_input input, sb_product *products, uint32_t count);
sb_id sb_linear(sb_builder *builder, sb_input input, sb_product product);

/* Returns `residual` plus the product, which goes through `norm` first unless that is none. */
sb_id sb_add_linear(sb_builder *builder, sb_input input, sb_product product, sb_norm norm, sb_id residual);

sb_id sb_activate_rows(sb_builder *builder, sb_activate_op activate);
sb_id sb_pick(sb_builder *builder, sb_id first, sb_id second);

/* These give rows in proportion to the input's, which must come to a whole number for each step row. The
 * output's line is (input line * (upsample ? 2 : 1) + 2 * x.padding - x.taps) / x.stride + 1. */
sb_id sb_conv(sb_builder *builder, sb_id input, sb_taps taps, sb_product product);
sb_id sb_depthwise(sb_builder *builder, sb_depthwise_op depthwise);

sb_id sb_group_norm(sb_builder *builder, sb_group_norm_op norm);

/* Adds a cache that several attention ops can share: a store op and its cross-attention, or layers that read
 * only the keys of the step. If `pages` is 0, the cache has limits.pages. */
sb_id sb_add_cache(sb_builder *builder, uint32_t pages);

/* Returns SB_NONE for an op that only stores. */
sb_id sb_attention(sb_builder *builder, sb_attention_op attention);

/* Checks the attention ops again, after the caller has changed them. */
void sb_check_attention_ops(sb_builder *builder);

sb_id sb_relative_scores(sb_builder *builder, sb_relative_op relative);

/* Does the same for an op with biases, which is recorded once however many layers ask for it. */
sb_id sb_distance_scores(sb_builder *builder, sb_relative_op relative);

sb_id sb_delta_net(sb_builder *builder, sb_delta_op delta);

sb_id sb_causal_conv(sb_builder *builder, sb_causal_conv_op conv);
sb_id sb_choose_keys(sb_builder *builder, sb_index_op index);

sb_id sb_join_streams(sb_builder *builder, sb_join_op join);
sb_id sb_spread_streams(sb_builder *builder, sb_spread_op spread);
sb_id sb_match_streams(sb_builder *builder, sb_match_op match);

/* Adds a buffer that the runner fills from the table before each step. */
sb_id sb_look_up_ngrams(sb_builder *builder, const sb_ngram_table *table);

/* Picks `choices` experts for each row, from a score for each expert. */
sb_id sb_route(sb_builder *builder, sb_id scores, uint32_t choices);
sb_id sb_route_by(sb_builder *builder, sb_route_op route, uint32_t choices);
sb_id sb_mix_choices(sb_builder *builder, sb_mix_op mix);

sb_id sb_pool_rows(sb_builder *builder, sb_id input, sb_pooling pooling);
sb_id sb_argmax(sb_builder *builder, sb_id input);

#endif
