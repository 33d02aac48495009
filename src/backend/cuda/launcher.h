/* What the files that launch a step's kernels have in common. */
#ifndef SB_BACKEND_CUDA_LAUNCHER_H
#define SB_BACKEND_CUDA_LAUNCHER_H

#include "backend/cuda/host.h"

typedef struct launcher {
    const sb_cuda_executable *executable;
    const sb_program *program;
    const sb_cuda_queue *queue;
    const sb_cuda_weight *weights;
    sb_gpu_shape shape;
    sb_cuda_step_layout layout;
    const uint32_t *words;
    const sb_step *step; /* only for ops that are never part of a graph */
} launcher;

static inline const sb_buffer *buffer_of(const launcher *self, sb_id id) {
    return sb_buffer_of(self->program, id);
}

static inline uint8_t *address_of(const launcher *self, sb_id id) {
    return self->executable->memory + self->executable->common.buffers[id - 1].offset;
}

static inline void *scratch_of(const launcher *self, sb_cuda_scratch scratch) {
    return self->executable->memory + self->executable->common.scratch[scratch].offset;
}

static inline sb_cuda_rows rows_of(const launcher *self, sb_id id) {
    return id ? (sb_cuda_rows){(float *)address_of(self, id), buffer_of(self, id)->stride}
              : (sb_cuda_rows){0};
}

static inline uint32_t live_rows(const launcher *self, sb_id id) {
    return sb_rows_of_buffer(buffer_of(self, id), self->shape.rows, self->shape.outputs);
}

static inline sb_cuda_norm norm_of(const launcher *self, sb_norm norm) {
    return (sb_cuda_norm){norm.kind, norm.epsilon, self->weights[norm.weight].vector,
                          self->weights[norm.bias].vector};
}

/* Counts this op and those after it in the range that is being run. */
static inline size_t ops_left(const launcher *self, const sb_op *op) {
    return self->shape.end_op - (size_t)(op - self->program->ops);
}

static inline bool has_one_reader(const launcher *self, sb_id id) {
    return self->executable->readers[id] == 1;
}

/* These give the arguments of an op's kernel. `whole` is a quantize op, and the next op reads its operand. */
sb_cuda_quantize sb_cuda_quantize_of(const launcher *self, const sb_op *whole);
sb_cuda_normalize sb_cuda_normalize_of(const launcher *self, const sb_norm_op *op);
sb_cuda_matmul sb_cuda_matmul_of(const launcher *self, const sb_matmul_op *op);
sb_cuda_attention sb_cuda_attention_of(const launcher *self, const sb_attention_op *op);
sb_cuda_delta sb_cuda_delta_of(const launcher *self, const sb_delta_op *op);
sb_cuda_route sb_cuda_route_of(const launcher *self, const sb_route_op *op);
sb_cuda_mix sb_cuda_mix_of(const launcher *self, const sb_mix_op *op);
sb_cuda_streams sb_cuda_join_of(const launcher *self, const sb_join_op *op);
sb_cuda_streams sb_cuda_spread_of(const launcher *self, const sb_spread_op *op);

bool sb_cuda_feeds_conv(const sb_program *program, const sb_op *op);

/* Launches an op together with the next few, or else nothing. Returns how many it launched. */
size_t sb_cuda_launch_fused(const launcher *self, const sb_op *op);

/* A pair is a quantize op and its matmul, and then two more that need nothing of those. */
bool sb_cuda_starts_pair(const sb_program *program, size_t index);

/* These are the parts of sb_cuda_fuses_next and sb_cuda_launch_fused that shorten small steps. */
bool sb_cuda_fuses_rows(const sb_program *program, size_t index);
size_t sb_cuda_launch_fused_rows(const launcher *self, const sb_op *op);

/* The second matmul needs nothing of the first, and both have few rows. */
void sb_cuda_launch_matmul_pair(const launcher *self, const sb_matmul_op *first, const sb_matmul_op *second);

/* This is sb_cuda_launch_fused for the ops of LoRA adapters, which take part in no other fusion. */
size_t sb_cuda_launch_adapted(const launcher *self, const sb_op *op);

/* If the kernels lack a product's activation, sb_cuda_finish_product applies it and adds the residual. */
sb_cuda_product sb_cuda_product_of(const launcher *self, const sb_product *product);
void sb_cuda_finish_product(const launcher *self, const sb_product *product);

void sb_cuda_gather_ops(const launcher *self, const sb_op *ops, uint32_t count);
void sb_cuda_matmul_op(const launcher *self, const sb_matmul_op *op);
void sb_cuda_attention_op(const launcher *self, const sb_attention_op *op);
void sb_cuda_relative_op(const launcher *self, const sb_relative_op *op);
void sb_cuda_delta_op(const launcher *self, const sb_delta_op *op);
void sb_cuda_causal_conv_op(const launcher *self, const sb_causal_conv_op *op);
void sb_cuda_index_op(const launcher *self, const sb_index_op *op);
void sb_cuda_conv_op(const launcher *self, const sb_conv_op *op);
void sb_cuda_conv_input(const launcher *self, const sb_quantize_op *op);
void sb_cuda_depthwise_op(const launcher *self, const sb_depthwise_op *op);
void sb_cuda_group_norm_op(const launcher *self, const sb_group_norm_op *op);

/* Given an operand, this also quantizes the result, and stores the floats only if another op reads them. */
void sb_cuda_group_norm_into(const launcher *self, const sb_group_norm_op *op, sb_id operand);

#endif
