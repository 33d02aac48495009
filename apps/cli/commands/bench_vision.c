/* Times a vision tower on a picture of noise, and the first token of a prompt that is only that picture. */
#include "base/memory.h"
#include "base/os/clock.h"
#include "cli/commands/bench.h"
#include "common/progress.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct vision_bench {
    cli_engine *engine;
    samebits_bitmap *bitmap;
    size_t token_count;
    int32_t *tokens;
    double *tower_seconds, *token_seconds;
} vision_bench;

static bool prepare(vision_bench *state) {
    cli_engine *engine = state->engine;
    const uint32_t width = (uint32_t)engine->options->width, height = (uint32_t)engine->options->height;
    uint8_t *pixels = sb_allocate((size_t)width * height, 3, engine->error);
    uint32_t random = 1;
    for (size_t i = 0; pixels && i < (size_t)3 * width * height; i++)
        pixels[i] = (uint8_t)next_noise(&random);
    const bool is_made =
        pixels && !samebits_bitmap_create(pixels, width, height, 3, &state->bitmap, engine->error);
    free(pixels);
    if (!is_made || !engine_load_model(engine) ||
        samebits_model_count_picture_tokens(engine->model, state->bitmap, &state->token_count, engine->error))
        return false;
    state->tokens = sb_allocate(state->token_count, sizeof *state->tokens, engine->error);
    state->tower_seconds = sb_allocate(engine->options->repetitions, sizeof(double), engine->error);
    state->token_seconds = sb_allocate(engine->options->repetitions, sizeof(double), engine->error);
    return state->tokens && state->tower_seconds && state->token_seconds &&
           engine_open_session(engine,
                               (samebits_session_options){.context = (uint32_t)state->token_count + 1});
}

static double tower_total(const cli_engine *engine) {
    samebits_session_stats stats = {.size = sizeof stats};
    samebits_session_get_stats(engine->session, &stats);
    return stats.picture_seconds;
}

/* The session keeps no cache, so it encodes the picture each time. */
static bool time_once(const vision_bench *state, size_t run) {
    cli_engine *engine = state->engine;
    const double start = sb_seconds(), before = tower_total(engine);
    samebits_sequence *sequence =
        engine_submit(engine, (samebits_request){.tokens = state->tokens,
                                                 .token_count = state->token_count,
                                                 .max_new_tokens = 1,
                                                 .images = (const samebits_bitmap *[]){state->bitmap},
                                                 .image_count = 1});
    if (!sequence || !engine_run_until_idle(engine))
        return false;
    state->token_seconds[run] = sb_seconds() - start;
    state->tower_seconds[run] = tower_total(engine) - before;
    const bool healthy =
        !samebits_sequence_read(sequence, &(samebits_output){.size = sizeof(samebits_output)}, engine->error);
    samebits_sequence_free(sequence);
    return healthy;
}

static bool report(const vision_bench *state) {
    const cli_options *options = state->engine->options;
    const double tower = 1000 * median_of(state->tower_seconds, options->repetitions),
                 token = 1000 * median_of(state->token_seconds, options->repetitions);
    const bench_field fields[] = {{"width", (double)options->width},
                                  {"height", (double)options->height},
                                  {"prompt_tokens", (double)state->token_count},
                                  {"tower_ms", tower},
                                  {"first_token_ms", token},
                                  {"prefill_tokens_per_s", 1000 * (double)state->token_count / token},
                                  {"decode_tokens_per_s", NAN}};
    if (options->json)
        return print_bench_json(state->engine, fields, SB_COUNT(fields));
    printf("%s, %d x %d, %zu tokens: tower %.1f ms, first token %.1f ms\n",
           samebits_device_kind(state->engine->device), (int)options->width, (int)options->height,
           state->token_count, tower, token);
    return true;
}

/* The first run warms up, and the next takes its place. */
bool bench_vision(cli_engine *engine) {
    vision_bench state = {.engine = engine};
    const size_t runs = engine->options->repetitions + 1;
    progress_bar bar = {.label = "pictures"};
    bool healthy = prepare(&state);
    for (size_t i = 0; healthy && i < runs; i++)
        healthy = progress_update(&bar, i, runs) && time_once(&state, i ? i - 1 : 0);
    progress_finish(&bar);
    healthy = healthy && report(&state);
    samebits_bitmap_free(state.bitmap);
    free(state.tokens);
    free(state.tower_seconds);
    free(state.token_seconds);
    return healthy;
}
