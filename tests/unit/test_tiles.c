/* A CPU encodes a picture over many steps, in which other sequences go on. The clock is the test's own. */
#include "unit.h"

#include "check/golden.h"
#include "model/synthetic/synthetic.h"
#include "model/vision/synthetic.h"

#include <time.h>

#define WIDTH 40
#define HEIGHT 24
#define MOST_TOKENS 128
#define PICTURE_TOKEN 1
#define SEEING 3

static time_t tick;

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    static time_t now;
    (void)clock_id;
    *tp = (struct timespec){.tv_sec = now += tick};
    return 0;
}

typedef struct outcome {
    sb_logits_hash hashes[SEEING];
    uint64_t tiles, tokens_before_a_tile;
} outcome;

static samebits_sequence *submit(samebits_session *session, samebits_model *model, uint8_t seed,
                                 sb_logits_hash *hash) {
    uint8_t pixels[WIDTH * HEIGHT];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i + seed);
    samebits_bitmap *bitmap;
    size_t rows;
    OK(samebits_bitmap_create(pixels, WIDTH, HEIGHT, 1, &bitmap, NULL));
    OK(samebits_model_count_picture_tokens(model, bitmap, &rows, NULL));
    int32_t tokens[MOST_TOKENS];
    assert_true(rows + 2 <= MOST_TOKENS);
    for (size_t i = 0; i < rows + 2; i++)
        tokens[i] = i && i <= rows ? PICTURE_TOKEN : 7;
    samebits_model_info info = {.size = sizeof info};
    samebits_model_get_info(model, &info);
    *hash = (sb_logits_hash){info.vocabulary, 0};
    const samebits_request request = {.size = sizeof request,
                                      .tokens = tokens,
                                      .token_count = rows + 2,
                                      .max_new_tokens = 2,
                                      .on_logits = sb_hash_logits,
                                      .logits_context = hash,
                                      .images = (const samebits_bitmap *[]){bitmap},
                                      .image_count = 1,
                                      .image_token = PICTURE_TOKEN};
    samebits_sequence *sequence;
    OK(samebits_session_submit(session, &request, &sequence, NULL));
    samebits_bitmap_free(bitmap);
    return sequence;
}

static samebits_session_stats step(samebits_session *session) {
    samebits_session_stats stats = {.size = sizeof stats};
    OK(samebits_session_step(session, NULL));
    samebits_session_get_stats(session, &stats);
    return stats;
}

/* With a tick, the first picture is given up half way. The last two are the same. */
static outcome run(samebits_model *model, time_t seconds_a_tick) {
    tick = seconds_a_tick;
    outcome result = {0};
    const samebits_session_options options = {
        .size = sizeof options, .sequences = 8, .keep_cache = true, .draft_tokens = SAMEBITS_NO_DRAFTS};
    const samebits_request text = {
        .size = sizeof text, .tokens = (const int32_t[]){5}, .token_count = 1, .max_new_tokens = 20};
    samebits_session *session;
    samebits_sequence *sequence;
    OK(samebits_session_create(model, &options, &session, NULL));
    if (tick > 0) {
        sequence = submit(session, model, 9, result.hashes);
        step(session);
        assert_int_equal(step(session).picture_tiles, 0);
        samebits_sequence_free(sequence);
    }
    for (size_t i = 0; i < SEEING; i++)
        submit(session, model, i > 0, &result.hashes[i]);
    OK(samebits_session_submit(session, &text, &sequence, NULL));
    while (samebits_session_busy(session)) {
        const samebits_session_stats stats = step(session);
        result.tiles = stats.picture_tiles;
        result.tokens_before_a_tile = result.tiles ? result.tokens_before_a_tile : stats.generated_tokens;
    }
    samebits_session_free(session);
    return result;
}

static void check_tower(const char *text, const sb_tower_shape *tower) {
    const sb_shape *named;
    samebits_file *file;
    samebits_device *device;
    samebits_model *model;
    OK(sb_shape_named(text, &named, NULL));
    sb_shape shape = *named;
    shape.tower = tower;
    OK(sb_synthesize_shape(&shape, "q8_0", 1, &file, NULL));
    const samebits_device_options options = {.size = sizeof options, .name = "cpu", .threads = 1};
    OK(samebits_device_open(&options, &device, NULL));
    OK(samebits_model_load(file, device, &model, NULL));
    const outcome whole = run(model, 0), sliced = run(model, 1);
    for (size_t i = 0; i < SEEING; i++)
        assert_int_equal(sliced.hashes[i].hash, whole.hashes[i].hash);
    assert_int_not_equal(sliced.hashes[0].hash, sliced.hashes[1].hash);
    assert_int_equal(sliced.tiles, 2);
    assert_true(whole.tokens_before_a_tile == 0 && sliced.tokens_before_a_tile >= 10);
    samebits_model_free(model);
    samebits_device_close(device);
    samebits_file_close(file);
}

static void a_text_goes_on_beside_a_tower_that_is_one_program(void **state) {
    (void)state;
    check_tower("tiny-qwen3",
                &(sb_tower_shape){&sb_qwen3_tower, 2, 64, 96, 2, 4, 2, 5, 64, 1024, .deepstack_interval = 1});
}

static void a_text_goes_on_beside_a_tower_whose_patches_the_host_merges(void **state) {
    (void)state;
    check_tower("tiny-gemma3", &(sb_tower_shape){&sb_gemma3_tower, 2, 64, 96, 2, 4, 2, .position_side = 6});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_goes_on_beside_a_tower_that_is_one_program),
        cmocka_unit_test(a_text_goes_on_beside_a_tower_whose_patches_the_host_merges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
