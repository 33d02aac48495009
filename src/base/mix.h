/* SplitMix64 as a function of its counter, so that any number of a stream can be had alone. */
#ifndef SB_BASE_MIX_H
#define SB_BASE_MIX_H

#include <stdint.h>

#define SB_MIX_STEP 0x9e3779b97f4a7c15U

#ifdef __CUDACC__
#define SB_MIX_INLINE static inline __host__ __device__
#else
#define SB_MIX_INLINE static inline
#endif

SB_MIX_INLINE uint64_t sb_mix(uint64_t key, uint64_t counter) {
    uint64_t z = key + (counter + 1) * SB_MIX_STEP;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

#endif
