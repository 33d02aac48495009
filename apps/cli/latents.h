/* Reads latents from a NumPy file of f32 [channels][height][width], perhaps in a batch of one. */
#ifndef SB_CLI_LATENTS_H
#define SB_CLI_LATENTS_H

#include "samebits.h"

/* Starts zeroed. */
typedef struct latents_file {
    uint32_t channels, height, width;
    float *values; /* for free(), even after a failure */
} latents_file;

bool read_latents(const char *path, latents_file *latents, samebits_error *error);

#endif
