/* Records a program from calls that read like eager code. After a failure the calls do nothing, so a
 * model checks `status` once, at the end. */
#ifndef SB_PROGRAM_BUILDER_H
#define SB_PROGRAM_BUILDER_H

#include "program/program.h"

/* Set `program` (zeroed but for its weights and limits) and `error`. */
typedef struct sb_builder {
    sb_program *program;
    sb_error *error;
    sb_status status;
    uint32_t guard_columns; /* extra padding after each row, a multiple of 32, for the kernel checker */
    uint32_t experts;       /* of the latest routes */
    char label[48];
} sb_builder;

/* Names the ops that follow, for the per-op dump. */
void sb_label(sb_builder *builder, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Rows that the host writes. */
sb_id sb_host_rows(sb_builder *builder, uint32_t width);

/* Lets the host read a buffer after the run. */
sb_id sb_keep(sb_builder *builder, sb_id buffer);

sb_id sb_gather(sb_builder *builder, sb_gather_op gather);
sb_id sb_normalize_rows(sb_builder *builder, sb_norm_op norm);

/* Quantizes the input once for each kind of operand and column scales that the products need, and sets their
 * outputs. */
void sb_linears(sb_builder *builder, sb_input input, sb_product *products, uint32_t count);
sb_id sb_linear(sb_builder *builder, sb_input input, sb_product product);

/* Returns `residual` plus the product, which goes through `norm` first unless that is none. */
sb_id sb_add_linear(sb_builder *builder, sb_input input, sb_product product, sb_norm norm, sb_id residual);

sb_id sb_attention(sb_builder *builder, sb_attention_op attention);

/* Picks `choices` experts for each row, from a score for each expert. */
sb_id sb_route(sb_builder *builder, sb_id scores, uint32_t choices);
sb_id sb_mix_choices(sb_builder *builder, sb_mix_op mix);

sb_id sb_pool_rows(sb_builder *builder, sb_id input, sb_pooling pooling);
sb_id sb_argmax(sb_builder *builder, sb_id input);

#endif
