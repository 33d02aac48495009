#ifndef SB_BACKEND_SCALAR_OPS_H
#define SB_BACKEND_SCALAR_OPS_H

#include "program/draw.h"
#include "program/plan.h"

/* One head of one position. */
typedef struct sb_scalar_slot {
    float key_scale;
    float value_scale;
    int16_t codes[]; /* the key, then the value */
} sb_scalar_slot;

typedef struct sb_scalar_executable {
    const sb_program *program;
    sb_plan plan;
    uint8_t *arena;
    uint8_t **caches; /* by id */
    float *scratch;   /* as long as the widest buffer, and as the most rows */
} sb_scalar_executable;

/* A row of an operand, padded with zeros to whole spans. */
typedef struct sb_scalar_operand {
    int16_t *codes;
    float *scales;
} sb_scalar_operand;

size_t sb_scalar_operand_bytes(sb_operand operand, uint32_t rows, uint32_t width);
size_t sb_scalar_cache_bytes(const sb_cache *cache);

float *sb_scalar_row(const sb_scalar_executable *executable, sb_id buffer, uint32_t row);
sb_scalar_operand sb_scalar_operand_row(const sb_scalar_executable *executable, sb_id buffer, uint32_t row);

static inline int32_t sb_scalar_dot(const int16_t *a, const int16_t *b, uint32_t count) {
    int32_t sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* These two do nothing without an addend, or without a norm. */
void sb_scalar_add(const sb_scalar_executable *executable, sb_id addend, uint32_t row, float *values);
void sb_scalar_normalize(const sb_weights *weights, const sb_norm *norm, uint32_t width, float *values);

void sb_scalar_gather(const sb_scalar_executable *executable, const sb_gather_op *op, const sb_step *step);
void sb_scalar_quantize(const sb_scalar_executable *executable, const sb_quantize_op *op,
                        const sb_step *step);
void sb_scalar_norm(const sb_scalar_executable *executable, const sb_norm_op *op, const sb_step *step);
void sb_scalar_matmul(const sb_scalar_executable *executable, const sb_matmul_op *op, const sb_step *step);
void sb_scalar_attention(const sb_scalar_executable *executable, const sb_attention_op *op,
                         const sb_step *step);
void sb_scalar_route(const sb_scalar_executable *executable, const sb_route_op *op, const sb_step *step);
void sb_scalar_mix(const sb_scalar_executable *executable, const sb_mix_op *op, const sb_step *step);
void sb_scalar_pool(const sb_scalar_executable *executable, const sb_pool_op *op, const sb_step *step);
void sb_scalar_argmax(const sb_scalar_executable *executable, const sb_argmax_op *op, const sb_step *step);
void sb_scalar_activate(const sb_scalar_executable *executable, const sb_activate_op *op,
                        const sb_step *step);
void sb_scalar_conv(const sb_scalar_executable *executable, const sb_conv_op *op, const sb_step *step);
void sb_scalar_depthwise(const sb_scalar_executable *executable, const sb_depthwise_op *op,
                         const sb_step *step);
void sb_scalar_group_norm(const sb_scalar_executable *executable, const sb_group_norm_op *op,
                          const sb_step *step);
void sb_scalar_pick(const sb_scalar_executable *executable, const sb_pick_op *op, const sb_step *step);
void sb_scalar_relative(const sb_scalar_executable *executable, const sb_relative_op *op,
                        const sb_step *step);

sb_status sb_scalar_draw(void *executable, sb_draw_buffers buffers, uint32_t count, sb_error *error);

#endif
