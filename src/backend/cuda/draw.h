/* The sampling kernel, which is no op of a program and so has no part in a graph. */
#ifndef SB_BACKEND_CUDA_DRAW_H
#define SB_BACKEND_CUDA_DRAW_H

#include "backend/cuda/kernels.h"
#include "program/draw.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sb_cuda_draws {
    sb_cuda_rows logits, tokens;
    const sb_draw *draws;
    const sb_adjustment *adjustments;
    uint32_t width, count;
} sb_cuda_draws;

void sb_cuda_launch_draws(const sb_cuda_queue *queue, const sb_cuda_draws *draws);

#ifdef __cplusplus
}
#endif

#endif
