#include "embedding.h"

#include "failure.h"
#include "lines.h"
#include "progress.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* For each row of a batch. A chunk then makes about eight steps, so few steps are left short. */
#define CHUNK_BYTES_PER_ROW 32
#define MOST_TOKENIZERS 16

typedef struct chunk {
    const cli_engine *engine;
    const char *query;
    byte_buffer text;
    size_t *starts; /* of each text, and the end of the last */
    samebits_embed_input *inputs;
    size_t count;
    uint64_t bytes_read; /* of the file, up to its end */
    atomic_size_t next;  /* to tokenize */
    atomic_bool failed;
    samebits_error error;
} chunk;

typedef struct stream {
    cli_engine *engine;
    vector_sink *sink;
    void *context;
    line_reader reader;
    bool ended;
    chunk chunks[2];
    size_t most_texts, most_bytes; /* in a chunk */
    float *vectors;
    uint64_t done, cut, first_cut;
} stream;

static void *tokenize(void *argument) {
    chunk *work = argument;
    const cli_engine *engine = work->engine;
    for (size_t i; !work->failed && (i = atomic_fetch_add(&work->next, 1)) < work->count;) {
        const char *line = work->text.bytes + work->starts[i];
        const size_t length = work->starts[i + 1] - work->starts[i];
        const samebits_embed_text text = {.size = sizeof text,
                                          .text = work->query ? work->query : line,
                                          .length = work->query ? strlen(work->query) : length,
                                          .second = work->query ? line : NULL,
                                          .second_length = work->query ? length : 0,
                                          .prompt_name = engine->options->prompt_name,
                                          .prefix = engine->options->prefix};
        samebits_error error;
        if (samebits_embedder_encode(engine->embedder, engine->tokenizer, &text, &work->inputs[i], &error) &&
            !atomic_exchange(&work->failed, true))
            work->error = error;
    }
    return NULL;
}

/* Where the host is the device, its cores are taken, and one thread keeps up with them. */
static size_t count_tokenizers(const cli_engine *engine) {
    const char *kind = samebits_device_kind(engine->device);
    if (!strcmp(kind, "cpu") || !strcmp(kind, "scalar"))
        return 1;
    const long threads =
        engine->options->threads > 0 ? engine->options->threads : sysconf(_SC_NPROCESSORS_ONLN);
    return threads <= 2 ? 1 : threads > MOST_TOKENIZERS ? MOST_TOKENIZERS : (size_t)threads - 1;
}

static void empty_chunk(chunk *work) {
    for (size_t i = 0; i < work->count; i++)
        samebits_free(work->inputs[i].tokens);
    work->count = work->text.length = 0;
    work->next = 0;
}

static void end_text(chunk *work) {
    work->inputs[work->count] = (samebits_embed_input){0};
    work->starts[++work->count] = work->text.length;
}

static bool fill_chunk(stream *state, chunk *work) {
    const char *prompt = state->engine->options->prompt;
    samebits_error *error = state->engine->error;
    empty_chunk(work);
    work->starts[0] = 0;
    if (!state->reader.stream && !state->ended) {
        state->ended = true;
        if (!buffer_append(&work->text, prompt, strlen(prompt), error))
            return false;
        end_text(work);
    }
    while (!state->ended && work->count < state->most_texts && work->text.length < state->most_bytes) {
        bool found;
        if (!lines_next(&state->reader, &work->text, &found, error))
            return false;
        if (found)
            end_text(work);
        state->ended = !found;
    }
    work->bytes_read = state->reader.bytes_read;
    return true;
}

static bool run_chunk(stream *state, const chunk *work) {
    cli_engine *engine = state->engine;
    if (interruption_pending())
        return FAIL(engine->error, CANCELLED, "interrupted");
    if (samebits_embedder_run(engine->embedder, work->inputs, work->count, state->vectors, engine->error))
        return false;
    for (size_t i = 0; i < work->count; i++) {
        state->done++;
        if (work->inputs[i].cut_tokens && !state->cut++)
            state->first_cut = state->done;
        if (!state->sink(state->context, state->vectors + i * engine->embedder_info.width))
            return false;
    }
    return flush_results(engine->error);
}

/* This thread joins in afterwards, so threads that cannot start only cost time. */
static bool run_and_tokenize(stream *state, const chunk *ready, chunk *next) {
    pthread_t threads[MOST_TOKENIZERS];
    const size_t wanted = next->count > 1 ? count_tokenizers(state->engine) : 0;
    size_t started = 0;
    while (started < wanted && pthread_create(&threads[started], NULL, tokenize, next) == 0)
        started++;
    const bool ran = run_chunk(state, ready);
    tokenize(next);
    while (started)
        pthread_join(threads[--started], NULL);
    if (ran && next->failed)
        *state->engine->error = next->error;
    return ran && !next->failed;
}

static bool run_chunks(stream *state) {
    progress_bar bar = {.label = "embedding"};
    bool healthy = true, more = true;
    for (size_t turn = 0; healthy && more; turn ^= 1) {
        chunk *ready = &state->chunks[turn], *next = &state->chunks[turn ^ 1];
        healthy = fill_chunk(state, next) && run_and_tokenize(state, ready, next);
        more = next->count != 0;
        /* Results on the same terminal would tear the bar. */
        if (state->engine->options->output || next->query || !isatty(STDOUT_FILENO))
            progress_update(&bar, ready->bytes_read, state->reader.size);
    }
    progress_finish(&bar);
    return healthy;
}

static bool allocate(stream *state, const char *query) {
    cli_engine *engine = state->engine;
    const size_t rows = engine->embedder_info.batch_rows;
    state->most_texts = rows / 2 + 1;
    state->most_bytes = rows * CHUNK_BYTES_PER_ROW;
    for (chunk *work = state->chunks; work < state->chunks + 2; work++) {
        work->engine = engine;
        work->query = query;
        work->starts = resize_array(NULL, state->most_texts + 1, sizeof *work->starts, engine->error);
        work->inputs = resize_array(NULL, state->most_texts, sizeof *work->inputs, engine->error);
        if (!work->starts || !work->inputs)
            return false;
    }
    state->vectors =
        resize_array(NULL, state->most_texts, engine->embedder_info.width * sizeof(float), engine->error);
    return state->vectors != NULL;
}

bool embed_texts(cli_engine *engine, const char *query, vector_sink *sink, void *context) {
    const char *path = engine->options->prompt_file;
    stream state = {.engine = engine, .sink = sink, .context = context};
    const bool done = (!path || lines_open(&state.reader, path, engine->error)) &&
                      engine_open_tokenizer(engine) && allocate(&state, query) && run_chunks(&state);
    if (done && !state.done)
        fprintf(stderr, "samebits: warning: %s holds no texts\n", state.reader.path);
    if (done && state.cut)
        fprintf(stderr,
                "samebits: warning: cut %" PRIu64 " of %" PRIu64
                " texts to the limit of %u tokens, first text %" PRIu64 "; see --max-tokens\n",
                state.cut, state.done, engine->embedder_info.max_tokens, state.first_cut);
    for (chunk *work = state.chunks; work < state.chunks + 2; work++) {
        empty_chunk(work);
        free(work->text.bytes);
        free(work->starts);
        free(work->inputs);
    }
    free(state.vectors);
    lines_close(&state.reader);
    return done;
}

bool check_prefix(const cli_options *options, samebits_error *error) {
    return !options->prompt_name || !options->prefix ||
           FAIL(error, ARGUMENT, "give either --prompt-name or --prefix");
}
