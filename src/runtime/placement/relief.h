/* Experts in host memory, for a GPU that can stream them. The GPU has the whole program, and a cache of each
 * layer's busiest experts. A large step brings the others to it. In a small one, the CPU relieves it of
 * those. */
#ifndef SB_RUNTIME_PLACEMENT_RELIEF_H
#define SB_RUNTIME_PLACEMENT_RELIEF_H

#include "runtime/placement/list.h"

/* This has the contract of a back end's `load`, and gives the streamed matrices their panels. */
sb_status sb_relief_load(const sb_device_list *list, size_t gpu, sb_weights *weights, void **loaded,
                         sb_error *error);

/* It has the functions of what is loaded, and of an executable. */
extern const sb_backend sb_relief_backend;

#endif
