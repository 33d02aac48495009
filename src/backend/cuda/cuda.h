/* NVIDIA GPUs of compute capability 8.0 and later. */
#ifndef SB_BACKEND_CUDA_H
#define SB_BACKEND_CUDA_H

#include "program/backend.h"

/* The cap that turns off everything that needs Hopper. */
#define SB_CUDA_CAP "sm80"

extern const sb_backend sb_backend_cuda;

#endif
