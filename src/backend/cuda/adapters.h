/* The kernel that finishes the products which have LoRA adapters. */
#ifndef SB_BACKEND_CUDA_ADAPTERS_H
#define SB_BACKEND_CUDA_ADAPTERS_H

#include "backend/cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SB_CUDA_MOST_RANK SB_WIDE_GROUP
#define SB_CUDA_MOST_UPS 8

/* An up matrix multiplies its down matrix's results, gated by the rows' scales if there are any. */
typedef struct sb_cuda_up {
    const uint8_t *slabs;
    sb_cuda_rows hidden, scales;
    uint32_t rank;
} sb_cuda_up;

/* output = activation(product + (residual + each up's result, in order)) */
typedef struct sb_cuda_adapted_product {
    sb_cuda_up ups[SB_CUDA_MOST_UPS];
    uint32_t up_count, width;
    sb_cuda_rows product, residual, output;
    sb_activation activation;
} sb_cuda_adapted_product;

typedef struct sb_cuda_adapters {
    sb_cuda_adapted_product products[SB_MAX_PRODUCTS];
    uint32_t count, rows;
    const uint32_t *selection; /* optional: the hidden row of each row */
} sb_cuda_adapters;

static inline bool sb_cuda_adapters_fuse(sb_activation activation) {
    return activation == SB_IDENTITY || activation == SB_SILU || activation == SB_GELU_TANH;
}

void sb_cuda_launch_adapters(const sb_cuda_queue *queue, const sb_cuda_adapters *adapters);

#ifdef __cplusplus
}
#endif

#endif
