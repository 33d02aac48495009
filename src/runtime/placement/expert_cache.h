/* Chooses the experts of one layer that a GPU keeps: those that were chosen most often of late. */
#ifndef SB_RUNTIME_PLACEMENT_EXPERT_CACHE_H
#define SB_RUNTIME_PLACEMENT_EXPERT_CACHE_H

#include "program/ops.h"

typedef struct sb_expert_cache {
    uint32_t experts, choices_counted;
    uint32_t counts[SB_MAX_EXPERTS];
    bool holds[SB_MAX_EXPERTS];
} sb_expert_cache;

/* It starts with the first `cached` experts. */
void sb_expert_cache_start(sb_expert_cache *cache, uint32_t experts, uint32_t cached);

void sb_expert_cache_count(sb_expert_cache *cache, uint32_t expert);

/* Takes the busiest expert that it lacks in place of the idlest that it holds, if that is worth a copy. */
bool sb_expert_cache_swap(sb_expert_cache *cache, uint32_t *admitted, uint32_t *evicted);

#endif
