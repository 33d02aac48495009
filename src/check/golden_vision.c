/* The golden runs of models that take pictures, from pixels to logits. */
#include "check/golden_vision.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "model/synthetic/synthetic.h"
#include "task/model.h"

#include <stdlib.h>

#define PICTURE_TOKEN 1
#define TEXT_TOKENS 3U /* before and after each picture */
#define NEW_TOKENS 3

static const sb_tower_shape deepstack = {&sb_qwen3_tower,        2, 64, 96, 2, 4, 2, 5, 64, 1024,
                                         .deepstack_interval = 1};
static const sb_tower_shape qwen = {&sb_qwen3_tower, 1, 72, 96, 1, 4, 2, 5, 1024, .most_pixels = 2048};
static const sb_tower_shape siglip = {&sb_gemma3_tower, 1, 64, 96, 2, 4, 2, .position_side = 6};
static const sb_tower_shape gemma4 = {&sb_gemma4_tower,  1, 144, 96, 2, 4, 3, 32, .most_pixels = 1440,
                                      .has_clamps = true};

static const sb_golden_case cases[] = {
    {"seeing-qwen3", "q8_0", 0xc899a9f24697a770U,
     &(const sb_vision_sizes){"tiny-qwen3", &deepstack, 61, 29, 1, 0}},
    {"seeing-qwen4", "bf16", 0x3172c2e5046dda74U,
     &(const sb_vision_sizes){"tiny-qwen4", &qwen, 19, 33, 2, 0}},
    {"seeing-gemma3", "q4_k_m", 0xd29e79820f07b940U,
     &(const sb_vision_sizes){"tiny-gemma3", &siglip, 61, 19, 2, 0}},
    {"seeing-gemma4", "bf16", 0xef1d44ead0325808U,
     &(const sb_vision_sizes){"tiny-gemma4moe", &gemma4, 61, 29, 1, 0}},
};

sb_status sb_golden_open_vision(sb_golden_run *run) {
    const sb_vision_sizes *sizes = run->wanted->sizes;
    const sb_shape *named;
    SB_TRY(sb_shape_named(sizes->text, &named, run->error));
    sb_shape shape = *named;
    shape.tower = sizes->tower;
    SB_TRY(sb_synthesize_shape(&shape, run->wanted->type, 1, &run->file, run->error));
    SB_TRY(samebits_model_load(run->file, run->device, &run->model, run->error));
    const samebits_session_options options = {
        .size = sizeof options, .sequences = 2, .batch_rows = sizes->batch_rows};
    return samebits_session_create(run->model, &options, &run->session, run->error);
}

static sb_status invent_bitmap(const sb_vision_sizes *sizes, sb_bitmap **bitmap, sb_error *error) {
    sb_pixels pixels = {0};
    SB_TRY(sb_pixels_allocate(&pixels, sizes->width, sizes->height, 3, error));
    sb_random random = sizes->width;
    for (size_t i = 0; i < (size_t)3 * sizes->width * sizes->height; i++)
        pixels.bytes[i] = (uint8_t)(sb_random_below(&random, 64) + i / 30 % 4 * 64);
    const sb_status status = sb_bitmap_create(&pixels, 1, bitmap, error);
    free(pixels.bytes);
    return status;
}

/* A text without pictures shares the steps. */
static sb_status reply(sb_golden_run *run, const sb_bitmap *bitmap) {
    const uint32_t pictures = ((const sb_vision_sizes *)run->wanted->sizes)->pictures;
    int32_t *tokens = run->memory;
    size_t rows;
    SB_TRY(samebits_model_count_picture_tokens(run->model, bitmap, &rows, run->error));
    const size_t length = pictures * (TEXT_TOKENS + rows) + TEXT_TOKENS;
    for (size_t i = 0; i < length; i++)
        tokens[i] = i % (TEXT_TOKENS + rows) < TEXT_TOKENS ? (int32_t)(2 + i * 37 % 500) : PICTURE_TOKEN;
    sb_logits_hash hashes[2];
    samebits_sequence *sequences[2];
    for (size_t i = 0; i < 2; i++) {
        hashes[i] = (sb_logits_hash){run->model->text.vocabulary, SB_CHECK_HASH_START};
        const samebits_request request = {.size = sizeof request,
                                          .tokens = tokens,
                                          .token_count = i ? TEXT_TOKENS : length,
                                          .max_new_tokens = NEW_TOKENS,
                                          .on_logits = sb_hash_logits,
                                          .logits_context = &hashes[i],
                                          .images = (const samebits_bitmap *[]){bitmap, bitmap},
                                          .image_count = i ? 0 : pictures,
                                          .image_token = PICTURE_TOKEN};
        SB_TRY(samebits_session_submit(run->session, &request, &sequences[i], run->error));
    }
    while (samebits_session_busy(run->session))
        SB_TRY(samebits_session_step(run->session, run->error));
    for (size_t i = 0; i < 2; i++) {
        SB_TRY(samebits_sequence_read(sequences[i], &(samebits_output){.size = sizeof(samebits_output)},
                                      run->error));
        sb_golden_add(run, &hashes[i].hash, sizeof hashes[i].hash);
    }
    return SAMEBITS_OK;
}

sb_status sb_golden_see(sb_golden_run *run) {
    sb_bitmap *bitmap = NULL;
    sb_status status = invent_bitmap(run->wanted->sizes, &bitmap, run->error);
    if (status == SAMEBITS_OK)
        status = reply(run, bitmap);
    sb_bitmap_release(bitmap);
    return status;
}

const sb_golden_job sb_golden_vision = {cases, SB_COUNT(cases), sb_golden_open_vision, sb_golden_see,
                                        SB_VISION_JOB_BYTES};
