/* GPUs of any vendor, through Vulkan 1.3. */
#ifndef SB_BACKEND_VULKAN_H
#define SB_BACKEND_VULKAN_H

#include "program/backend.h"

/* The caps, which name the highest tier of matmul kernels that may be used, all start so. */
#define SB_VULKAN_CAP_PREFIX "vk-"

extern const sb_backend sb_backend_vulkan;

#endif
