/* Times what a user waits for: from a released prompt to its token on the host, and each token after it. */
#include "cli/commands/bench.h"

#include "base/os/clock.h"
#include "cli/commands.h"
#include "common/failure.h"
#include "common/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct bench {
    cli_engine *engine;
    double load_seconds;
    uint32_t depth;
    uint32_t sequence_count;
    samebits_sequence **sequences;
    int32_t *tokens;
    double *seconds;              /* of each repetition */
    samebits_embed_input *inputs; /* these two are for an encoder */
    float *vectors;
} bench;

/* What each sequence does past the depth. Decoding starts from a prompt of one row. */
typedef struct workload {
    const char *name;
    uint32_t prompt;
    uint32_t generated;
} workload;

static bool fill_cache(bench *state, workload work) {
    const size_t length = (size_t)state->depth + work.prompt;
    for (uint32_t i = 0; i < state->sequence_count; i++) {
        engine_invent_tokens(state->engine, i, state->tokens, length);
        const samebits_request request = {
            .tokens = state->tokens, .token_count = length, .max_new_tokens = work.generated};
        state->sequences[i] = engine_submit(state->engine, request);
        if (!state->sequences[i])
            return false;
        samebits_sequence_hold(state->sequences[i], state->depth);
    }
    return engine_run_until_idle(state->engine);
}

/* The texts overlap in one run of tokens, so that each is different. */
static bool time_embedding(bench *state, workload work, double *seconds) {
    cli_engine *engine = state->engine;
    engine_invent_tokens(engine, 0, state->tokens, (size_t)work.prompt + state->sequence_count);
    for (uint32_t i = 0; i < state->sequence_count; i++)
        state->inputs[i] = (samebits_embed_input){.tokens = state->tokens + i, .token_count = work.prompt};
    const double start = sb_seconds();
    const bool done = !samebits_embedder_run(engine->embedder, state->inputs, state->sequence_count,
                                             state->vectors, engine->error);
    *seconds = sb_seconds() - start;
    return done;
}

static bool time_once(bench *state, workload work, double *seconds) {
    if (state->inputs)
        return time_embedding(state, work, seconds);
    if (!fill_cache(state, work))
        return false;
    const double start = sb_seconds();
    for (uint32_t i = 0; i < state->sequence_count; i++)
        samebits_sequence_hold(state->sequences[i], SIZE_MAX);
    if (!engine_run_until_idle(state->engine))
        return false;
    *seconds = sb_seconds() - start;
    for (uint32_t i = 0; i < state->sequence_count; i++) {
        samebits_output output = {.size = sizeof output};
        if (samebits_sequence_read(state->sequences[i], &output, state->engine->error))
            return false;
        samebits_sequence_free(state->sequences[i]);
    }
    return true;
}

/* The rate is 0 for a part that is skipped. */
static bool measure(bench *state, workload work, double *rate) {
    *rate = 0;
    if (!work.prompt || !work.generated)
        return true;
    const size_t runs = state->engine->options->repetitions;
    progress_bar bar = {.label = work.name};
    double warm_up;
    bool healthy = progress_update(&bar, 0, runs + 1) && time_once(state, work, &warm_up);
    for (size_t i = 0; healthy && i < runs; i++)
        healthy = progress_update(&bar, i + 1, runs + 1) && time_once(state, work, &state->seconds[i]);
    progress_finish(&bar);
    if (!healthy)
        return false;
    *rate =
        (double)state->sequence_count * (work.prompt + work.generated - 1) / median_of(state->seconds, runs);
    return true;
}

static bool print_json(const bench *state, uint32_t prompt, double prefill, double decode) {
    const cli_engine *engine = state->engine;
    const cli_options *options = engine->options;
    samebits_session_stats stats = {.size = sizeof stats};
    if (engine->session)
        samebits_session_get_stats(engine->session, &stats);
    const bench_field fields[] = {
        {"batch_rows", (double)(engine->embedder ? engine->embedder_info.batch_rows : stats.batch_rows)},
        {"sequences", state->sequence_count},
        {"depth", state->depth},
        {"prompt_tokens", prompt},
        {"generated_tokens", engine->embedder ? 0 : (double)options->new_tokens},
        {"prefill_tokens_per_s", prefill > 0 ? prefill : NAN},
        {"decode_tokens_per_s", decode > 0 ? decode : NAN},
        {"load_seconds", state->load_seconds},
    };
    return print_bench_json(engine, fields, SB_COUNT(fields));
}

static void print_text(const bench *state, uint32_t prompt, double prefill, double decode) {
    printf("%s, %u at once, depth %u:", samebits_device_kind(state->engine->device), state->sequence_count,
           state->depth);
    if (prefill > 0)
        printf(" prefill %u at %.1f tokens/s,", prompt, prefill);
    if (decode > 0)
        printf(" decode %d at %.1f tokens/s,", (int)state->engine->options->new_tokens, decode);
    printf(" load %.2f s, peak resident %.0f MiB\n", state->load_seconds,
           SB_MEBIBYTES(peak_resident_bytes()));
}

static uint32_t largest_of(const number_list *list, uint32_t largest) {
    for (size_t i = 0; i < list->count; i++)
        largest = SB_MAX(largest, list->items[i]);
    return largest;
}

/* Counts the tokens of the longest workload, with the one that it ends with. */
static uint32_t tokens_past_depth(const cli_options *options) {
    return largest_of(&options->bench_prompts, (uint32_t)options->new_tokens) + 1;
}

/* Decoding does not depend on -p, so its lines share one measurement. */
static bool run_setting(bench *state) {
    cli_engine *engine = state->engine;
    const cli_options *options = engine->options;
    const samebits_session_options session = {.context = state->depth + tokens_past_depth(options),
                                              .sequences = state->sequence_count};
    double decode = 0;
    if (!engine->embedder &&
        (!engine_open_session(engine, session) ||
         !measure(state, (workload){"decode", 1, (uint32_t)options->new_tokens}, &decode)))
        return false;
    for (size_t i = 0; i < options->bench_prompts.count; i++) {
        const uint32_t prompt = options->bench_prompts.items[i];
        double prefill;
        if (!measure(state, (workload){"prefill", prompt, 1}, &prefill))
            return false;
        if (!options->json)
            print_text(state, prompt, prefill, decode);
        if ((options->json && !print_json(state, prompt, prefill, decode)) || !flush_results(engine->error))
            return false;
    }
    return true;
}

static bool prepare_encoder(bench *state, size_t most_texts) {
    cli_engine *engine = state->engine;
    if (largest_of(&engine->options->bench_depths, 0))
        return FAIL(engine->error, ARGUMENT, "an encoder keeps no cache; leave out -d");
    if (!engine_open_embedder(engine, largest_of(&engine->options->bench_prompts, 1)))
        return false;
    state->inputs = sb_allocate(most_texts, sizeof *state->inputs, engine->error);
    state->vectors = sb_allocate(most_texts, engine->embedder_info.width * sizeof(float), engine->error);
    return state->inputs && state->vectors;
}

static bool run_settings(cli_engine *engine) {
    const cli_options *options = engine->options;
    if (!engine_load_model(engine))
        return false;
    bench state = {.engine = engine, .load_seconds = sb_seconds() - engine->started};
    const size_t longest = (size_t)largest_of(&options->bench_depths, 0) + tokens_past_depth(options);
    const size_t most_sequences = largest_of(&options->bench_sequences, 0);
    state.tokens = sb_allocate(longest + most_sequences, sizeof *state.tokens, engine->error);
    state.sequences = sb_allocate(most_sequences, sizeof(samebits_sequence *), engine->error);
    state.seconds = sb_allocate(options->repetitions, sizeof *state.seconds, engine->error);
    bool healthy = state.tokens && state.sequences && state.seconds &&
                   (!engine->info.is_encoder || prepare_encoder(&state, most_sequences));
    for (size_t i = 0; i < options->bench_sequences.count; i++) {
        for (size_t j = 0; healthy && j < options->bench_depths.count; j++) {
            state.sequence_count = options->bench_sequences.items[i];
            state.depth = options->bench_depths.items[j];
            healthy = run_setting(&state);
        }
    }
    free(state.tokens);
    free(state.sequences);
    free(state.seconds);
    free(state.inputs);
    free(state.vectors);
    return healthy;
}

static bool run_bench(cli_engine *engine) {
    const cli_options *options = engine->options;
    if (options->peak)
        return print_peaks(engine);
    /* A synthetic pipeline is not one file. */
    if (options->shape && strcasestr(options->shape, "z-image"))
        return bench_pictures(engine);
    if (!engine_open_file(engine))
        return false;
    const samebits_kind kind = samebits_file_kind(engine->file);
    if (kind == SAMEBITS_KIND_IMAGE_TRANSFORMER)
        return bench_pictures(engine);
    if (options->shape && strcasestr(options->shape, "-vl-"))
        return bench_vision(engine);
    if (options->seconds)
        return bench_recording(engine);
    return kind == SAMEBITS_KIND_SPEECH ? bench_speech(engine) : run_settings(engine);
}

static bool check_arguments(const cli_options *options, samebits_error *error) {
    if (options->peak && (options->model || options->shape || options->json))
        return FAIL(error, ARGUMENT, "--peak measures the device alone; leave out -m, --shape and --json");
    return options->peak || !options->model != !options->shape ||
           FAIL(error, ARGUMENT, "give either -m MODEL or --shape NAME");
}

const cli_command bench_command = {.name = "bench",
                                   .bit = FOR_BENCH,
                                   .run = run_bench,
                                   .synopsis = "(-m MODEL | --shape NAME)",
                                   .summary = "Time a model of any job",
                                   .check = check_arguments};
