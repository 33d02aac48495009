/* Runs products with LoRA adapters in another order than the program's, which takes far fewer launches. The
 * down matrices go beside the model's own, and one kernel then does all that the up matrices add. */
#include "backend/cuda/adapters.h"
#include "backend/cuda/launcher.h"
#include "program/adapters.h"

static bool is_live_down(const launcher *self, const sb_op *op) {
    return op->kind == SB_OP_MATMUL && !sb_is_up(self->program, op) &&
           !sb_is_idle(op, self->shape.idle_adapters);
}

/* Returns false if the kernel cannot take the product. */
static bool describe(const launcher *self, const sb_adapted_product *product, sb_id own_result,
                     sb_cuda_adapted_product *described) {
    *described = (sb_cuda_adapted_product){.up_count = product->up_count,
                                           .width = buffer_of(self, own_result)->width,
                                           .product = rows_of(self, own_result),
                                           .residual = rows_of(self, product->residual),
                                           .output = rows_of(self, product->output),
                                           .activation = product->activation};
    bool fits = product->up_count <= SB_CUDA_MOST_UPS && sb_cuda_adapters_fuse(product->activation);
    for (uint32_t i = 0; fits && i < product->up_count; i++) {
        const sb_op *up = product->ups[i];
        const sb_input *input = &up[-1].quantize.input;
        described->ups[i] = (sb_cuda_up){self->weights[up->matmul.products[0].matrix].matrix.slabs,
                                         rows_of(self, input->rows), rows_of(self, input->gate),
                                         buffer_of(self, input->rows)->width};
        fits = described->ups[i].rank <= SB_CUDA_MOST_RANK;
    }
    return fits;
}

static bool has_few_rows(const launcher *self, const sb_matmul_op *op) {
    const sb_cuda_matmul matmul = sb_cuda_matmul_of(self, op);
    return sb_cuda_has_few_rows(self->queue, &matmul);
}

static void launch_matmuls(const launcher *self, const sb_adapted_ops *ops, const sb_matmul_op *own) {
    const sb_op *last = NULL;
    for (const sb_op *op = ops->first; op < ops->own; op++)
        last = is_live_down(self, op) ? op : last;
    const sb_cuda_quantize quantizes[] = {sb_cuda_quantize_of(self, ops->own),
                                          sb_cuda_quantize_of(self, ops->first)};
    const bool pairs = last && has_few_rows(self, own) && has_few_rows(self, &last->matmul);
    if (pairs)
        sb_cuda_launch_two_quantizes(self->queue, quantizes);
    for (size_t i = 0; !pairs && i < (last ? 2U : 1U); i++)
        sb_cuda_launch_quantize(self->queue, quantizes + i, false);
    for (const sb_op *op = ops->first; op < ops->own; op++)
        if (is_live_down(self, op) && !(pairs && op == last))
            sb_cuda_matmul_op(self, &op->matmul);
    if (pairs)
        sb_cuda_launch_matmul_pair(self, own, &last->matmul);
    else
        sb_cuda_matmul_op(self, own);
}

size_t sb_cuda_launch_adapted(const launcher *self, const sb_op *op) {
    sb_adapted_ops ops;
    if (!sb_find_adapted_ops(self->program, (size_t)(op - self->program->ops), self->shape.end_op,
                             self->shape.idle_adapters, &ops))
        return 0;
    const sb_cuda_quantize quantize = sb_cuda_quantize_of(self, ops.own);
    sb_cuda_adapters adapters = {.rows = quantize.rows, .selection = quantize.selection};
    sb_matmul_op own = ops.own[1].matmul;
    for (uint32_t i = 0; i < own.count; i++) {
        sb_product *product = &own.products[i];
        if (!ops.products[i].up_count)
            *product = sb_without_adapters(*product, &ops.products[i]);
        else if (describe(self, &ops.products[i], product->output, &adapters.products[adapters.count++]))
            product->residual = SB_NONE;
        else
            return 0;
    }
    if (adapters.rows)
        launch_matmuls(self, &ops, &own);
    if (adapters.rows && adapters.count)
        sb_cuda_launch_adapters(self->queue, &adapters);
    return (size_t)(ops.end - op);
}
