/* The golden job of a text model with a vision tower, at any size. */
#ifndef SB_CHECK_GOLDEN_VISION_H
#define SB_CHECK_GOLDEN_VISION_H

#include "check/golden.h"
#include "model/vision/synthetic.h"

#define SB_VISION_JOB_BYTES (4096 * sizeof(int32_t)) /* for the prompt */

typedef struct sb_vision_sizes {
    const char *text; /* the name of a shape */
    const sb_tower_shape *tower;
    uint32_t width, height;
    uint32_t pictures; /* one, or the same one twice */
    uint32_t batch_rows;
} sb_vision_sizes;

sb_status sb_golden_open_vision(sb_golden_run *run);
sb_status sb_golden_see(sb_golden_run *run);

#endif
