/* `logits` hashes and saves a prompt's logits, alone or in a batch with other sequences. */
#include "base/sha256.h"
#include "base/sizes.h"
#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/npy.h"
#include "common/failure.h"
#include "common/progress.h"

#include <stdlib.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "logits are hashed and saved as little-endian floats"
#endif

/* Each of the other sequences of -np fits one page of the KV cache. */
#define NEIGHBOUR_CONTEXT 64
#define NEIGHBOUR_NEW_TOKENS 8

typedef struct logits_writer {
    cli_engine *engine;
    sb_sha256 hash;
    npy_file file;
} logits_writer;

static bool take_row(void *context, size_t position, const float *logits) {
    logits_writer *writer = context;
    (void)position;
    sb_sha256_add(&writer->hash, logits, writer->engine->info.vocabulary * sizeof *logits);
    return !writer->file.output.stream || npy_append(&writer->file, logits, writer->engine->error);
}

/* A neighbour is held a few rows short of its first new token, so that it prefills and decodes beside the
 * prompt. */
static samebits_sequence *submit_neighbour(cli_engine *engine, uint32_t index, uint32_t context) {
    int32_t tokens[NEIGHBOUR_CONTEXT - NEIGHBOUR_NEW_TOKENS];
    const size_t length = 1 + index % SB_COUNT(tokens) % context;
    engine_invent_tokens(engine, index, tokens, length);
    const samebits_request request = {
        .tokens = tokens, .token_count = length, .max_new_tokens = NEIGHBOUR_NEW_TOKENS};
    samebits_sequence *sequence = engine_submit(engine, request);
    if (sequence)
        samebits_sequence_hold(sequence, length - 1 - index % 4 % length);
    return sequence;
}

static samebits_sequence *submit_prompt(logits_writer *writer) {
    cli_engine *engine = writer->engine;
    const samebits_request request = {.tokens = engine->prompt,
                                      .token_count = engine->prompt_length,
                                      .on_logits = take_row,
                                      .logits_context = writer};
    samebits_sequence *sequence = engine_submit(engine, request);
    if (sequence)
        samebits_sequence_hold(sequence, 0);
    return sequence;
}

/* Puts the prompt in the middle of its neighbours, and releases them all at once. */
static samebits_sequence *start_sequences(logits_writer *writer, uint32_t count, uint32_t context) {
    cli_engine *engine = writer->engine;
    samebits_sequence **sequences = sb_allocate(count, sizeof(samebits_sequence *), engine->error);
    bool healthy = sequences != NULL;
    for (uint32_t i = 0; healthy && i < count; i++) {
        sequences[i] = i == count / 2 ? submit_prompt(writer) : submit_neighbour(engine, i, context);
        healthy = sequences[i] != NULL;
    }
    healthy = healthy && engine_run_until_idle(engine);
    for (uint32_t i = 0; healthy && i < count; i++)
        samebits_sequence_hold(sequences[i], SIZE_MAX);
    samebits_sequence *prompt = healthy ? sequences[count / 2] : NULL;
    free(sequences);
    return prompt;
}

static bool compute(logits_writer *writer) {
    cli_engine *engine = writer->engine;
    const uint32_t count = engine->options->sequences;
    const size_t longest = SB_MAX(engine->prompt_length, NEIGHBOUR_CONTEXT);
    const uint32_t context = engine_context_for(engine, longest);
    const samebits_session_options options = {
        .context = context, .sequences = count, .cache_tokens = context + (count - 1) * NEIGHBOUR_CONTEXT};
    samebits_sequence *sequence =
        engine_open_session(engine, options) ? start_sequences(writer, count, context) : NULL;
    bool healthy = sequence != NULL;
    progress_bar bar = {.label = "computing logits"};
    samebits_output output = {0};
    while (healthy && !output.finish) {
        progress_update(&bar, output.computed, engine->prompt_length);
        healthy = engine_advance(engine, sequence, &output);
    }
    progress_finish(&bar);
    return healthy && output.finish != SAMEBITS_FINISH_CANCELLED;
}

static bool hash_logits(cli_engine *engine) {
    if (!engine_read_prompt(engine, 0) || !engine_load_model(engine))
        return false;
    const char *path = engine->options->output;
    logits_writer writer = {.engine = engine, .hash = sb_sha256_start()};
    bool done = !path ||
                npy_create(&writer.file, path, engine->prompt_length, engine->info.vocabulary, engine->error);
    done = npy_close(&writer.file, done && compute(&writer), engine->error);
    if (done)
        puts(sb_digest_in_hex(sb_sha256_finish(&writer.hash)).hex);
    return done;
}

const cli_command logits_command = {.name = "logits",
                                    .bit = FOR_LOGITS,
                                    .run_on_model = hash_logits,
                                    .synopsis = "-m MODEL -p TEXT [-o OUT.npy]",
                                    .summary = "Print the SHA-256 of a prompt's logits, and save them",
                                    .check = check_prompt_or_ids};
