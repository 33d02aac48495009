/* The sampler's noise, schedule and pixels, as docs/reference/numerics-images.md defines them. */
#ifndef SB_MODEL_FAMILIES_Z_IMAGE_FLOW_H
#define SB_MODEL_FAMILIES_Z_IMAGE_FLOW_H

#include <stddef.h>
#include <stdint.h>

/* Writes normal deviates, of which each pair depends only on the seed and its place. `count` is even. */
void sb_fill_noise(uint64_t seed, float *values, size_t count);

/* Gives the noise level after `done` of the steps, which falls from 1 to 0. */
float sb_flow_sigma(uint32_t done, uint32_t steps, float shift);

/* -1 is black and 1 is white. The values are finite. */
void sb_round_pixels(const float *values, size_t count, uint8_t *pixels);

#endif
