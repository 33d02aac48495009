#include "runtime/placement/expert_cache.h"

/* The counts are halved whenever the average expert has been chosen so many more times. */
#define HALF_LIFE 16U

void sb_expert_cache_start(sb_expert_cache *cache, uint32_t experts, uint32_t cached) {
    *cache = (sb_expert_cache){.experts = experts};
    for (uint32_t i = 0; i < cached; i++)
        cache->holds[i] = true;
}

void sb_expert_cache_count(sb_expert_cache *cache, uint32_t expert) {
    cache->counts[expert]++;
    if (++cache->choices_counted < HALF_LIFE * cache->experts)
        return;
    cache->choices_counted = 0;
    for (uint32_t i = 0; i < cache->experts; i++)
        cache->counts[i] /= 2;
}

/* A copy costs more than a miss, so the lead must be one that even routing seldom gives. */
bool sb_expert_cache_swap(sb_expert_cache *cache, uint32_t *admitted, uint32_t *evicted) {
    uint32_t most = 0, least = UINT32_MAX;
    for (uint32_t i = 0; i < cache->experts; i++) {
        if (cache->holds[i] && cache->counts[i] < least)
            least = cache->counts[ *evicted = i];
        if (!cache->holds[i] && cache->counts[i] > most)
            most = cache->counts[ *admitted = i];
    }
    if (least == UINT32_MAX || most <= 2 * least + 2)
        return false;
    cache->holds[*admitted] = true;
    cache->holds[*evicted] = false;
    return true;
}
