/* Parakeet models with seeded random weights, for samebits_file_synthesize. */
#ifndef SB_MODEL_PARAKEET_SYNTHETIC_H
#define SB_MODEL_PARAKEET_SYNTHETIC_H

#include "format/source.h"
#include "quant/random.h"

/* Fills an empty source. The error for an unknown shape lists the known ones. */
sb_status sb_parakeet_synthesize(sb_source *source, const char *shape, const sb_encoding *encoding,
                                 sb_random random, sb_error *error);

#endif
