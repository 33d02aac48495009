/* Helps a back end with the ops of LoRA adapters: to leave out those that a step does not use, which would
 * add only zeros, and to run the others together with the product that they adapt. Neither changes a bit. */
#ifndef SB_PROGRAM_ADAPTERS_H
#define SB_PROGRAM_ADAPTERS_H

#include "program/program.h"

static inline bool sb_is_idle(const sb_op *op, sb_adapter_set idle) {
    return op->adapters && !(op->adapters & ~idle);
}

/* Gives what stands for a product's residual if the idle ops do not run. It may be SB_NONE. */
static inline sb_id sb_live_residual(const sb_program *program, sb_id residual, sb_adapter_set idle) {
    while (residual && sb_buffer_of(program, residual)->adapter & idle)
        residual = sb_buffer_of(program, residual)->addend;
    return residual;
}

static inline bool sb_is_up(const sb_program *program, const sb_op *op) {
    return op->kind == SB_OP_MATMUL && sb_buffer_of(program, op->matmul.products[0].output)->adapter;
}

/* output = activation(own product + (residual + each up's result, in order)) */
typedef struct sb_adapted_product {
    const sb_op *ups[SB_MOST_ADAPTERS]; /* the matmuls that are not idle; each follows its quantize op */
    uint32_t up_count;
    sb_id residual, output;
    sb_activation activation;
} sb_adapted_product;

/* The first op quantizes the input of all down matrices. The adapters' other ops follow, and then the model's
 * own quantize op and matmul, and perhaps an activation that waited for their sum. */
typedef struct sb_adapted_ops {
    const sb_op *first, *own, *end;
    sb_adapted_product products[SB_MAX_PRODUCTS];
} sb_adapted_ops;

/* Returns false unless such ops start at `index` and end by `end_op`, with one matmul of the model's own. */
bool sb_find_adapted_ops(const sb_program *program, size_t index, size_t end_op, sb_adapter_set idle,
                         sb_adapted_ops *ops);

/* Whether this op and the next may be among those. The plan holds all their buffers to their end. */
bool sb_adapted_ops_go_on(const sb_program *program, size_t index);

/* Gives the one product that does it all where no up is left. */
static inline sb_product sb_without_adapters(sb_product own, const sb_adapted_product *adapted) {
    return (sb_product){own.matrix, own.bias, adapted->activation ? adapted->activation : own.activation,
                        adapted->residual, adapted->output};
}

#endif
