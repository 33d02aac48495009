#include "generation.h"

#include "failure.h"
#include "progress.h"
#include "utf8.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

/* The room after the prompt when neither -n nor -c is given. */
#define OPEN_ENDED_TOKENS 4096

static bool choose_seed(const cli_options *options, uint64_t *seed, samebits_error *error) {
    uint32_t drawn = 0;
    if (!options->seed.given && options->temperature > 0 && getentropy(&drawn, sizeof drawn) != 0)
        return FAIL(error, DEVICE, "the system gave no random seed; choose one with -s");
    *seed = options->seed.given ? options->seed.value : drawn;
    return true;
}

/* To the library a zero means "off"; here, as in llama.cpp, --top-p 0 keeps one token. */
static samebits_request make_request(const cli_engine *engine, const int32_t *prompt, size_t prompt_length) {
    const cli_options *options = engine->options;
    samebits_request request = {
        .tokens = prompt,
        .token_count = prompt_length,
        .max_new_tokens = options->new_tokens < 0 ? SIZE_MAX : (size_t)options->new_tokens,
        .temperature = (float)options->temperature,
        .top_k = (uint32_t)options->top_k,
        .top_p = fmaxf((float)options->top_p, FLT_MIN),
        .min_p = (float)options->min_p,
        .repeat_penalty = options->repeat_window ? (float)options->repeat_penalty : 1,
        .repeat_window = options->repeat_window < 0 ? UINT32_MAX : (uint32_t)options->repeat_window,
    };
    if (!options->ignore_eos)
        request.stop_tokens = samebits_tokenizer_end_tokens(engine->tokenizer, &request.stop_count);
    return request;
}

static bool prefill(cli_engine *engine, samebits_sequence *sequence, size_t length, samebits_output *output) {
    progress_bar bar = {.label = "reading the prompt"};
    bool healthy;
    do {
        progress_update(&bar, output->computed, length);
        healthy = engine_advance(engine, sequence, output);
    } while (healthy && !output->finish && !output->token_count);
    progress_finish(&bar);
    return healthy;
}

/* Prints the tokens in `output`, and all that follow. */
static bool stream(cli_engine *engine, samebits_sequence *sequence, samebits_output *output, FILE *copy) {
    utf8_printer printer = {.stream = stdout};
    bool healthy;
    do {
        const size_t shown = output->token_count - (output->finish == SAMEBITS_FINISH_STOP);
        for (size_t i = 0; i < shown; i++) {
            size_t length = 0;
            const char *piece = samebits_tokenizer_piece(engine->tokenizer, output->tokens[i], &length);
            if (piece)
                utf8_print(&printer, piece, length);
            if (piece && copy)
                fwrite(piece, 1, length, copy);
        }
        healthy = flush_results(engine->error);
        if (output->finish)
            break;
        healthy = healthy && engine_advance(engine, sequence, output);
    } while (healthy);
    utf8_finish(&printer);
    if (isatty(STDOUT_FILENO))
        putchar('\n');
    return healthy;
}

size_t generation_room(const cli_engine *engine, size_t prompt_length) {
    const int64_t new_tokens = engine->options->new_tokens;
    return prompt_length + (new_tokens < 0 ? OPEN_ENDED_TOKENS : (size_t)new_tokens);
}

bool generate(cli_engine *engine, generation *state, const int32_t *prompt, size_t prompt_length) {
    const cli_options *options = engine->options;
    if (!state->seeded && !choose_seed(options, &state->seed, engine->error))
        return false;
    samebits_request request = make_request(engine, prompt, prompt_length);
    request.seed = state->seed;
    state->output = (samebits_output){0};
    samebits_sequence *sequence = engine_submit(engine, request);
    bool healthy = sequence && prefill(engine, sequence, prompt_length, &state->output);
    if (healthy && !state->seeded && !options->seed.given && options->temperature > 0)
        fprintf(stderr, "seed: %" PRIu64 "\n", state->seed);
    state->seeded |= healthy;
    healthy = healthy && stream(engine, sequence, &state->output, state->copy);
    samebits_sequence_free(sequence);
    return healthy;
}

const char *context_advice(const cli_engine *engine, size_t wanted) {
    return engine_could_hold(engine, wanted) ? "; -c sets a larger one" : "";
}
