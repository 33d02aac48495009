#include "cli/embedding/stream.h"

#include "base/os/parallel.h"
#include "cli/embedding/texts.h"
#include "common/failure.h"
#include "common/progress.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A chunk of this many bytes for each row of a batch makes about eight steps, so few steps are left short. */
#define CHUNK_BYTES_PER_ROW 32
#define MOST_TOKENIZERS 16
#define RUNNER_STACK_BYTES (1 << 20)
#define NO_FAILURE SIZE_MAX

typedef struct chunk {
    const struct stream *owner;
    buffer text;
    size_t *starts;  /* of each text, and the end of the last */
    uint64_t *lines; /* of each text */
    samebits_embed_input *inputs;
    float *vectors;
    size_t count;
    uint64_t bytes_read;     /* of the file, up to its end */
    atomic_size_t next;      /* to tokenize */
    atomic_size_t failed_at; /* the first text that could not be read, tokenized or run */
    samebits_error error;
} chunk;

typedef struct stream {
    cli_engine *engine;
    const char *query;
    vector_callback *on_vector; /* NULL if the texts are only checked */
    void *context;
    text_reader list;
    bool ended;
    size_t safe_bytes; /* a shorter text needs no check */
    size_t helpers;    /* the threads that tokenize beside the one that reads */
    chunk chunks[2];
    size_t most_texts, most_bytes; /* in a chunk */
    uint64_t done, cut, first_cut;
    atomic_bool *stopped; /* by a failure of this stream or of the one beside it */
    bool shows_progress;
    samebits_error error; /* its status stays OK if the other stream failed */
} stream;

static samebits_status encode(const stream *state, const char *line, size_t length,
                              samebits_embed_input *input, samebits_error *error) {
    const cli_engine *engine = state->engine;
    const cli_options *options = engine->options;
    const char *query = state->query;
    const samebits_embed_text text = {.size = sizeof text,
                                      .text = query ? query : line,
                                      .length = query ? strlen(query) : length,
                                      .second = query ? line : NULL,
                                      .second_length = query ? length : 0,
                                      .prompt_name = options->prompt_name,
                                      .prefix = options->prefix,
                                      .truncate = options->truncate      ? SAMEBITS_TRUNCATE_END
                                                  : options->no_truncate ? SAMEBITS_TRUNCATE_NEVER
                                                                         : SAMEBITS_TRUNCATE_DEFAULT};
    return samebits_embedder_encode(engine->embedder, engine->tokenizer, &text, input, error);
}

/* Of several threads' failures, the earliest text's is kept. */
static void note_failure(chunk *work, size_t index, const samebits_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (index < work->failed_at) {
        work->failed_at = index;
        work->error = *error;
    }
    pthread_mutex_unlock(&lock);
}

static void *tokenize(void *argument) {
    chunk *work = argument;
    const stream *state = work->owner;
    for (size_t i; work->failed_at == NO_FAILURE && (i = atomic_fetch_add(&work->next, 1)) < work->count;) {
        const size_t length = work->starts[i + 1] - work->starts[i];
        samebits_error error;
        if (length >= state->safe_bytes &&
            encode(state, work->text.bytes + work->starts[i], length, &work->inputs[i], &error))
            note_failure(work, i, &error);
    }
    return NULL;
}

static void tokenize_together(chunk *work) {
    pthread_t threads[MOST_TOKENIZERS];
    size_t started = 0;
    while (started < work->owner->helpers && started + 1 < work->count &&
           pthread_create(&threads[started], NULL, tokenize, work) == 0)
        started++;
    tokenize(work);
    while (started)
        pthread_join(threads[--started], NULL);
}

static bool explain_failure(stream *state, const chunk *work) {
    const size_t excess = work->inputs[work->failed_at].cut_tokens;
    const uint32_t limit = state->engine->embedder_info.max_tokens;
    state->error = work->error;
    if (!excess)
        return false;
    char subject[sizeof state->error.message] = "the text";
    if (state->list.lines.stream)
        snprintf(subject, sizeof subject, "%s: line %" PRIu64, state->list.lines.path,
                 work->lines[work->failed_at]);
    return FAIL(&state->error, ARGUMENT,
                "%s has %zu tokens%s but the limit is %u; split it, or pass --truncate to drop its end",
                subject, limit + excess, state->query ? " with the query" : "", limit);
}

/* When the model runs on the CPU, the cores are busy with it, and the reading thread keeps up. */
static size_t count_helpers(const cli_engine *engine) {
    const char *kind = samebits_device_kind(engine->device);
    if (!strcmp(kind, "cpu") || !strcmp(kind, "scalar"))
        return 0;
    const size_t threads =
        engine->options->threads > 0 ? (size_t)engine->options->threads : sb_available_cores();
    return threads <= 2 ? 0 : threads > MOST_TOKENIZERS ? MOST_TOKENIZERS : threads - 2;
}

static void empty_chunk(chunk *work) {
    for (size_t i = 0; i < work->count; i++)
        samebits_free(work->inputs[i].tokens);
    work->count = work->text.length = 0;
    work->next = 0;
    work->failed_at = NO_FAILURE;
}

static bool read_text(stream *state, chunk *work, bool *found, samebits_error *error) {
    if (state->list.lines.stream)
        return texts_next(&state->list, &work->text, found, error);
    const char *prompt = state->engine->options->prompt;
    *found = !work->count;
    return !*found || buffer_append(&work->text, prompt, strlen(prompt), error);
}

/* The texts before one that cannot be read still run, so that printed results end just before the fault. */
static void fill_chunk(stream *state, chunk *work) {
    samebits_error error;
    bool is_read = true;
    empty_chunk(work);
    while (!state->ended && work->count < state->most_texts &&
           (work->text.length < state->most_bytes || !state->list.lines.stream)) {
        bool found = false;
        work->inputs[work->count] = (samebits_embed_input){0};
        is_read = read_text(state, work, &found, &error);
        state->ended = !is_read || !found;
        work->lines[work->count] = state->list.line;
        if (!state->ended)
            work->starts[++work->count] = work->text.length;
    }
    work->bytes_read = state->list.lines.bytes_read;
    tokenize_together(work);
    if (!is_read)
        note_failure(work, work->count, &error);
    state->ended |= work->failed_at != NO_FAILURE;
}

static size_t count_sound_texts(const chunk *work) {
    return work->failed_at == NO_FAILURE ? work->count : work->failed_at;
}

static void run_chunk(chunk *work) {
    samebits_error error;
    if (samebits_embedder_run(work->owner->engine->embedder, work->inputs, count_sound_texts(work),
                              work->vectors, &error)) {
        work->inputs[0].cut_tokens = 0; /* or its length would be blamed */
        note_failure(work, 0, &error);
    }
}

/* It is the device that gets another thread, since a signal has to interrupt the first one's reading. That
 * thread lasts, because a new one would keep a GPU waiting for milliseconds. */
typedef struct runner {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool is_started, ends;
    chunk *work; /* until it has run */
} runner;

static void *run_chunks(void *argument) {
    runner *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->ends) {
        if (!self->work) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        run_chunk(self->work);
        self->work = NULL;
        pthread_cond_signal(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void start_running(runner *self, chunk *work) {
    if (!work->owner->on_vector || !count_sound_texts(work))
        return;
    if (!self->is_started) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, RUNNER_STACK_BYTES);
        self->is_started = pthread_create(&self->thread, &attributes, run_chunks, self) == 0;
        pthread_attr_destroy(&attributes);
    }
    if (!self->is_started) {
        run_chunk(work);
        return;
    }
    pthread_mutex_lock(&self->lock);
    self->work = work;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_signal(&self->changed);
}

static void finish_running(runner *self) {
    pthread_mutex_lock(&self->lock);
    while (self->work)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

static void stop_runner(runner *self) {
    pthread_mutex_lock(&self->lock);
    self->ends = true;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_signal(&self->changed);
    if (self->is_started)
        pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
}

static bool deliver(stream *state, const chunk *work) {
    cli_engine *engine = state->engine;
    bool delivered = true;
    for (size_t i = 0; delivered && state->on_vector && i < count_sound_texts(work); i++) {
        state->done++;
        if (work->inputs[i].cut_tokens && !state->cut++)
            state->first_cut = state->done;
        delivered = state->on_vector(state->context, work->vectors + i * engine->embedder_info.width);
    }
    if (state->on_vector && !(delivered && flush_results(engine->error))) {
        state->error = *engine->error;
        return false;
    }
    if (!interruption_check(&state->error))
        return false;
    return work->failed_at == NO_FAILURE || explain_failure(state, work);
}

static void *run_stream(void *argument) {
    stream *state = argument;
    progress_bar bar = {.label = state->on_vector ? "embedding" : "checking"};
    empty_chunk(&state->chunks[1]);
    fill_chunk(state, &state->chunks[0]);
    runner device = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    bool healthy = true, more = true;
    for (size_t turn = 0; healthy && more && !*state->stopped; turn ^= 1) {
        chunk *ready = &state->chunks[turn], *other = &state->chunks[turn ^ 1];
        more = ready->count || ready->failed_at != NO_FAILURE;
        start_running(&device, ready);
        healthy = deliver(state, other);
        if (state->shows_progress)
            progress_update(&bar, other->bytes_read, state->list.lines.size);
        if (healthy)
            fill_chunk(state, other);
        finish_running(&device);
    }
    stop_runner(&device);
    if (!healthy)
        *state->stopped = true;
    progress_finish(&bar);
    return NULL;
}

/* Gives the length below which a text fits, since a token nearly always takes a byte or more. A shorter text
 * that does not fit is still refused, though later. */
static size_t count_safe_bytes(const stream *state) {
    if (state->engine->options->truncate)
        return SIZE_MAX;
    samebits_embed_input empty = {0};
    samebits_error unused;
    const bool fits = !encode(state, "", 0, &empty, &unused);
    samebits_free(empty.tokens);
    return fits ? state->engine->embedder_info.max_tokens - empty.token_count : 0;
}

static bool allocate(stream *state) {
    const samebits_embedder_info *info = &state->engine->embedder_info;
    samebits_error *error = &state->error;
    state->most_texts = info->batch_rows / 2 + 2;
    state->most_bytes = (size_t)info->batch_rows * CHUNK_BYTES_PER_ROW;
    for (chunk *work = state->chunks; work < state->chunks + 2; work++) {
        work->owner = state;
        work->starts = sb_allocate(state->most_texts + 1, sizeof *work->starts, error);
        work->lines = sb_allocate(state->most_texts, sizeof *work->lines, error);
        work->inputs = sb_allocate(state->most_texts, sizeof *work->inputs, error);
        work->vectors =
            sb_allocate(state->on_vector ? state->most_texts : 0, info->width * sizeof(float), error);
        if (!work->starts || !work->lines || !work->inputs || !work->vectors)
            return false;
    }
    return true;
}

static void release(stream *state) {
    for (chunk *work = state->chunks; work < state->chunks + 2; work++) {
        empty_chunk(work);
        free(work->text.bytes);
        free(work->starts);
        free(work->lines);
        free(work->inputs);
        free(work->vectors);
    }
    texts_close(&state->list);
}

/* A second stream reads a file through, so that a bad line near its end does not undo hours of work. Where no
 * result is seen before the last, the device need not wait for it. */
static void run_checked(stream *state) {
    const cli_options *options = state->engine->options;
    stream check = {state->engine,
                    state->query,
                    .list = {options, .lines = lines_copy(&state->list.lines)},
                    .safe_bytes = count_safe_bytes(state),
                    .helpers = state->helpers,
                    .stopped = state->stopped};
    if (allocate(&check)) {
        pthread_t checker;
        const bool is_beside =
            (options->output || state->query) && pthread_create(&checker, NULL, run_stream, &check) == 0;
        if (!is_beside) {
            check.shows_progress = true;
            run_stream(&check);
        }
        if (!*state->stopped)
            run_stream(state);
        if (is_beside)
            pthread_join(checker, NULL);
    }
    if (!state->error.status)
        state->error = check.error;
    release(&check);
}

static void warn(const stream *state) {
    const char *path = state->list.lines.path;
    if (!state->done)
        log_line("samebits: warning: %s holds no texts", path);
    if (state->cut)
        log_line("samebits: warning: cut %" PRIu64 " of %" PRIu64
                 " texts to the limit of %u tokens, first text %" PRIu64,
                 state->cut, state->done, state->engine->embedder_info.max_tokens, state->first_cut);
    if (lacks_column(state->engine->options))
        log_line("samebits: warning: each whole line of %s was one text; for one field, pass --column", path);
}

bool embed_texts(cli_engine *engine, const char *query, vector_callback *on_vector, void *context) {
    const cli_options *options = engine->options;
    atomic_bool stopped = false;
    stream state = {engine, query, on_vector, context, .list.options = options,
                    .helpers = count_helpers(engine), .stopped = &stopped,
                    /* Results on the same terminal would tear the bar. */
                    .shows_progress = options->output || query || !isatty(STDOUT_FILENO)};
    const bool opened =
        (!options->prompt_file || lines_open(&state.list.lines, options->prompt_file, engine->error)) &&
        engine_open_tokenizer(engine);
    if (opened && allocate(&state)) {
        if (state.list.lines.size)
            run_checked(&state);
        else
            run_stream(&state);
    }
    if (state.error.status)
        *engine->error = state.error;
    else if (opened)
        warn(&state);
    release(&state);
    return opened && !state.error.status;
}

bool check_framing(const cli_options *options, samebits_error *error) {
    if (options->truncate && options->no_truncate)
        return FAIL(error, ARGUMENT, "give either --truncate or --no-truncate");
    if (options->prompt_name && options->prefix)
        return FAIL(error, ARGUMENT, "give either --prompt-name or --prefix");
    return check_text_format(options, error);
}
