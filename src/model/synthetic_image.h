/* Image pipelines of real shapes with seeded random weights. */
#ifndef SB_MODEL_SYNTHETIC_IMAGE_H
#define SB_MODEL_SYNTHETIC_IMAGE_H

#include "format/source.h"

/* `type` is one that `convert` writes. The files start as NULL; free them even after a failure. */
sb_status sb_synthesize_pipeline(const char *shape, const char *type, uint64_t seed, sb_source **text_encoder,
                                 sb_source **transformer, sb_source **vae, sb_error *error);

#endif
