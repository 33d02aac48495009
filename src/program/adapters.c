#include "program/adapters.h"

static bool follows_adapters(const sb_program *program, size_t index, size_t distance) {
    return index >= distance && program->ops[index - distance].adapters;
}

static bool finishes_product(const sb_op *op) {
    return op->kind == SB_OP_ACTIVATE && op->activate.is_deferred;
}

bool sb_adapted_ops_go_on(const sb_program *program, size_t index) {
    return follows_adapters(program, index, 0) || follows_adapters(program, index, 1) ||
           (follows_adapters(program, index, 2) && index + 1 < program->op_count &&
            finishes_product(&program->ops[index + 1]));
}

/* Returns how many ups the product has, idle or not. */
static uint32_t list_ups(const sb_program *program, const sb_adapted_ops *ops, sb_adapter_set idle,
                         sb_adapted_product *product) {
    const sb_op *live[SB_MOST_ADAPTERS], *op = ops->own;
    uint32_t count = 0, live_count = 0;
    for (; product->residual && sb_buffer_of(program, product->residual)->adapter; count++) {
        while (!sb_is_up(program, op) || op->matmul.products[0].output != product->residual)
            op--;
        if (!sb_is_idle(op, idle))
            live[live_count++] = op;
        product->residual = op->matmul.products[0].residual;
    }
    while (live_count)
        product->ups[product->up_count++] = live[--live_count];
    return count;
}

bool sb_find_adapted_ops(const sb_program *program, size_t index, size_t end_op, sb_adapter_set idle,
                         sb_adapted_ops *ops) {
    if (!follows_adapters(program, index, 0) || follows_adapters(program, index, 1))
        return false;
    const sb_op *end = program->ops + end_op;
    uint32_t ups = 0;
    for (ops->own = ops->first = program->ops + index; ops->own < end && ops->own->adapters; ops->own++)
        ups += sb_is_up(program, ops->own);
    if (end - ops->own < 2 || ops->own->quantize.remainder)
        return false;
    const sb_op *next = ops->end = ops->own + 2;
    const sb_matmul_op *matmul = &ops->own[1].matmul;
    for (uint32_t i = 0; i < matmul->count; i++) {
        sb_adapted_product *product = &ops->products[i];
        product->up_count = 0;
        product->residual = matmul->products[i].residual;
        product->output = matmul->products[i].output;
        product->activation = SB_IDENTITY;
        ups -= list_ups(program, ops, idle, product);
        if (next < end && finishes_product(next) && next->activate.input == product->output &&
            !next->activate.residual) {
            product->activation = next->activate.activation;
            product->output = next->activate.output;
            ops->end = next + 1;
        }
    }
    return ups == 0;
}
