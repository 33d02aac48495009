/* Replies about pictures, with towers of real widths and few layers before tiny text models. */
#include "check/golden_vision.h"

#include "base/sizes.h"

static const sb_tower_shape qwen = {&sb_qwen3_tower, 1, 1152, 4304, 16, 16, 2, .position_side = 48};
static const sb_tower_shape gemma4 = {&sb_gemma4_tower, 1, 768, 3072, 12, 16, 3, 128, .has_clamps = true};

static const sb_golden_case cases[] = {
    {"seeing-qwen3", "f16", 0xa023d61a21bce25cU,
     &(const sb_vision_sizes){"tiny-qwen3", &qwen, 1024, 1024, 1, 2048}},
    {"seeing-gemma4", "q8_0", 0x0b9c69f866ae4ef9U,
     &(const sb_vision_sizes){"tiny-gemma4moe", &gemma4, 640, 480, 1, 0}},
};

const sb_golden_job sb_full_size_vision = {cases, SB_COUNT(cases), sb_golden_open_vision, sb_golden_see,
                                           SB_VISION_JOB_BYTES};
