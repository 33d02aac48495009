/* NVIDIA GPUs of compute capability 8.0 and later. */
#ifndef SB_BACKEND_CUDA_H
#define SB_BACKEND_CUDA_H

#include "program/backend.h"

/* The first turns off everything that needs Hopper. */
#define SB_CUDA_CAPS "sm80", "sm90"

extern const sb_backend sb_backend_cuda;

#endif
