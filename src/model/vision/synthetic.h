/* Vision towers with seeded random weights, which go with synthetic text models. */
#ifndef SB_MODEL_VISION_SYNTHETIC_H
#define SB_MODEL_VISION_SYNTHETIC_H

#include "model/synthetic/writer.h"
#include "model/vision/tower.h"

typedef struct sb_tower_shape {
    const sb_tower_kind *kind; /* Qwen's, Gemma 3's or Gemma 4's */
    uint32_t layers, width, feed_forward, heads;
    uint32_t patch_side, merged_side, position_side;
    uint32_t least_pixels, most_pixels;
    uint32_t deepstack_interval; /* if set, each layer whose number is a later multiple of it is projected */
    bool has_clamps;
} sb_tower_shape;

/* Gives the text model that `text` writes a tower as its source's companion. */
void sb_synthesize_tower(sb_writer *text, const sb_tower_shape *shape, uint32_t output_width,
                         const sb_encoding *encoding);

#endif
