/* The state of the scalar back end, and its ops. */
#ifndef SB_BACKEND_SCALAR_OPS_H
#define SB_BACKEND_SCALAR_OPS_H

#include "program/draw.h"
#include "program/host_memory.h"

typedef struct sb_scalar_executable {
    sb_host_memory memory;
    const sb_program *program;
    float *scratch; /* as long as the widest buffer, and as the most rows */
    float *aside;
    size_t aside_capacity;
} sb_scalar_executable;

/* A row of an operand, padded with zeros to whole spans. */
typedef struct sb_scalar_operand {
    int16_t *codes;
    float *scales;
} sb_scalar_operand;

size_t sb_scalar_operand_bytes(sb_operand operand, uint32_t rows, uint32_t width);
size_t sb_scalar_block_bytes(uint32_t head_width);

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

/* Normalises, rotates and encodes a head of the step's row, and returns its scale. */
float sb_scalar_encode_head(const sb_weights *weights, const sb_attention_op *op, const sb_norm *norm,
                            const sb_step *step, uint32_t row, const float *head, int16_t *codes);

/* Each op has a function, such as sb_scalar_gather. */
#define SB_SCALAR_OP(kind, stem, name)                                                                       \
    void sb_scalar_##stem(const sb_scalar_executable *executable, const sb_##stem##_op *op,                  \
                          const sb_step *step);
SB_OPS(SB_SCALAR_OP)

sb_status sb_scalar_draw(void *executable, const sb_draws *draws, sb_error *error);

#endif
