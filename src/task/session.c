#include "task/session.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_CONTEXT 4096U
#define DEFAULT_BATCH_ROWS 512U
#define MOST_BATCH_ROWS 32768U
#define MOST_CACHE_TOKENS ((uint64_t)1 << 30)
#define MOST_LOGITS_BYTES ((size_t)128 << 20)

static void leave_queue(sb_sequence *sequence) {
    sb_queue *queue = sequence->queue;
    if (!queue)
        return;
    *(sequence->previous ? &sequence->previous->next : &queue->first) = sequence->next;
    *(sequence->next ? &sequence->next->previous : &queue->last) = sequence->previous;
    queue->count--;
}

static void move_to(sb_queue *queue, sb_sequence *sequence) {
    leave_queue(sequence);
    sequence->queue = queue;
    sequence->previous = queue->last;
    sequence->next = NULL;
    *(queue->last ? &queue->last->next : &queue->first) = sequence;
    queue->last = sequence;
    queue->count++;
}

/* A sequence starts only when every page that it may need is sure to be free, so none can get stuck. */
static void admit(sb_session *session) {
    while (session->waiting.first && session->running.count < session->options.sequences) {
        sb_sequence *sequence = session->waiting.first;
        if (sequence->most_pages > session->program.limits.pages - session->promised_pages)
            return;
        session->promised_pages += sequence->most_pages;
        move_to(&session->running, sequence);
        /* Logits come only from rows that are computed, and the last token's are sampled. */
        const uint32_t reusable = SB_MIN(sequence->length - 1, sequence->logits_from);
        sequence->cached = sb_pages_reclaim(&session->pages, &sequence->pages, sequence->tokens, reusable);
        sequence->computed = sequence->cached;
    }
}

static sb_status choose_limits(const sb_text_model *model, samebits_session_options *options,
                               sb_limits *limits, sb_error *error) {
    if (!options->context)
        options->context = SB_MIN(model->trained_context, DEFAULT_CONTEXT);
    if (!options->sequences)
        options->sequences = 1;
    if (!options->batch_rows)
        options->batch_rows = DEFAULT_BATCH_ROWS;
    if (model->context_is_fixed && options->context > model->trained_context)
        return SB_FAIL(error, ARGUMENT, "a context of %u tokens is beyond this model; use at most %u",
                       options->context, model->trained_context);
    if (options->cache_tokens && options->cache_tokens < options->context)
        return SB_FAIL(error, ARGUMENT, "a cache of %u tokens cannot hold the context of %u; enlarge it",
                       options->cache_tokens, options->context);

    uint64_t tokens = SB_ROUND_UP((uint64_t)options->context, SB_BLOCK_KEYS) * options->sequences;
    if (options->cache_tokens)
        tokens = SB_MIN(tokens, options->cache_tokens);
    if (tokens > MOST_CACHE_TOKENS)
        return SB_FAIL(error, MEMORY,
                       "out of memory for a cache of %" PRIu64 " tokens; use a smaller context", tokens);
    const uint64_t most_rows = SB_MIN((uint64_t)options->context * options->sequences, MOST_BATCH_ROWS);
    const size_t most_outputs = SB_MAX(MOST_LOGITS_BYTES / sizeof(float) / model->vocabulary, 1);
    limits->rows = (uint32_t)SB_MIN(options->batch_rows, most_rows);
    limits->outputs = (uint32_t)SB_MIN(limits->rows, most_outputs);
    limits->pages = (uint32_t)SB_DIVIDE_UP(tokens, SB_BLOCK_KEYS);
    limits->page_entries = limits->pages;
    return SAMEBITS_OK;
}

static sb_status allocate_batch(sb_batch *batch, sb_limits limits, sb_error *error) {
    batch->tokens = sb_allocate(limits.rows, sizeof *batch->tokens, error);
    batch->positions = sb_allocate(limits.rows, sizeof *batch->positions, error);
    batch->page_starts = sb_allocate(limits.rows, sizeof *batch->page_starts, error);
    batch->pages = sb_allocate(limits.page_entries, sizeof *batch->pages, error);
    batch->output_rows = sb_allocate(limits.outputs, sizeof *batch->output_rows, error);
    batch->best_tokens = sb_allocate(limits.outputs, sizeof *batch->best_tokens, error);
    batch->shares = sb_allocate(limits.rows, sizeof *batch->shares, error);
    batch->step = (sb_step){.tokens = batch->tokens,
                            .positions = batch->positions,
                            .page_starts = batch->page_starts,
                            .pages = batch->pages,
                            .output_rows = batch->output_rows};
    const bool complete = batch->tokens && batch->positions && batch->page_starts && batch->pages &&
                          batch->output_rows && batch->best_tokens && batch->shares;
    return complete ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

static void free_batch(sb_batch *batch) {
    free(batch->tokens);
    free(batch->positions);
    free(batch->page_starts);
    free(batch->pages);
    free(batch->output_rows);
    free(batch->best_tokens);
    free(batch->shares);
}

sb_status sb_session_open(sb_session *session, sb_model *model, samebits_session_options options,
                          sb_error *error) {
    session->model = model;
    session->options = options;
    if (model->text.embeds_only)
        return SB_FAIL(error, UNSUPPORTED,
                       "%s: this model has no logits and generates no text; use it to embed or rerank",
                       sb_source_path(model->source));
    sb_limits limits;
    SB_TRY(choose_limits(&model->text, &session->options, &limits, error));
    SB_TRY(sb_text_model_record(&model->text, limits, &session->program, &session->outputs, error));
    SB_TRY(model->device->backend->compile(model->loaded, &session->program, &session->executable, error));
    SB_TRY(allocate_batch(&session->batch, limits, error));
    session->sampler = sb_sampler_create(model->text.vocabulary, error);
    if (!session->sampler)
        return SAMEBITS_ERROR_MEMORY;
    return sb_pages_open(&session->pages, limits.pages, options.keep_cache ? session->options.sequences : 0,
                         error);
}

static void destroy(sb_sequence *sequence) {
    free(sequence->tokens);
    free(sequence->pages.items);
    free(sequence->stop_tokens);
    free(sequence);
}

static void destroy_all(const sb_queue *queue) {
    for (sb_sequence *sequence = queue->first, *next; sequence; sequence = next) {
        next = sequence->next;
        destroy(sequence);
    }
}

void sb_session_close(sb_session *session) {
    destroy_all(&session->waiting);
    destroy_all(&session->running);
    destroy_all(&session->finished);
    session->model->device->backend->release(session->executable);
    sb_program_free(&session->program);
    sb_sampler_free(session->sampler);
    free_batch(&session->batch);
    sb_pages_close(&session->pages);
}

static sb_status check_tokens(const int32_t *tokens, size_t count, uint32_t vocabulary, const char *where,
                              sb_error *error) {
    if (count && !tokens)
        return SB_FAIL(error, ARGUMENT, "the %s must not be NULL when its count is %zu", where, count);
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= vocabulary)
            return SB_FAIL(error, ARGUMENT, "unknown token id %d at index %zu of the %s; use ids 0 to %u",
                           tokens[i], i, where, vocabulary - 1);
    return SAMEBITS_OK;
}

static sb_status check_request(const sb_session *session, const samebits_request *request, sb_error *error) {
    const sb_text_model *model = &session->model->text;
    const uint32_t context = session->options.context;
    if (!request->token_count)
        return SB_FAIL(error, ARGUMENT, "the prompt is empty; give at least one token");
    if (request->token_count > context)
        return SB_FAIL(error, ARGUMENT, "the prompt has %zu tokens but the context holds %u; shorten it",
                       request->token_count, context);
    SB_TRY(check_tokens(request->tokens, request->token_count, model->vocabulary, "prompt", error));
    return check_tokens(request->stop_tokens, request->stop_count, model->vocabulary, "stop list", error);
}

static sb_status copy_request(sb_sequence *sequence, const samebits_request *request, sb_error *error) {
    const size_t room = sequence->session->options.context - request->token_count;
    sequence->length = (uint32_t)request->token_count;
    sequence->delivered = sequence->length;
    sequence->final_length = sequence->length + (uint32_t)SB_MIN(request->max_new_tokens, room);
    sequence->finish_at_final_length =
        request->max_new_tokens > room ? SAMEBITS_FINISH_CONTEXT : SAMEBITS_FINISH_LENGTH;
    sequence->held_at = UINT32_MAX;
    sequence->most_pages = SB_DIVIDE_UP(sequence->final_length, SB_BLOCK_KEYS);
    sequence->stop_count = request->stop_count;
    sequence->on_logits = request->on_logits;
    sequence->logits_context = request->logits_context;
    sequence->logits_from =
        request->on_logits ? (uint32_t)SB_MIN(request->logits_from, UINT32_MAX) : UINT32_MAX;
    SB_TRY(sb_sampling_read(request, &sequence->sampling, error));

    sequence->tokens = sb_allocate(sequence->final_length, sizeof *sequence->tokens, error);
    sequence->pages.items = sb_allocate(sequence->most_pages, sizeof *sequence->pages.items, error);
    sequence->stop_tokens = sb_allocate(request->stop_count, sizeof *sequence->stop_tokens, error);
    if (!sequence->tokens || !sequence->pages.items || !sequence->stop_tokens)
        return SAMEBITS_ERROR_MEMORY;
    memcpy(sequence->tokens, request->tokens, request->token_count * sizeof *request->tokens);
    if (request->stop_count)
        memcpy(sequence->stop_tokens, request->stop_tokens, request->stop_count * sizeof(int32_t));
    return SAMEBITS_OK;
}

sb_status sb_session_submit(sb_session *session, const samebits_request *request, sb_sequence **sequence,
                            sb_error *error) {
    SB_TRY(check_request(session, request, error));
    sb_sequence *created = sb_allocate(1, sizeof *created, error);
    if (!created)
        return SAMEBITS_ERROR_MEMORY;
    created->session = session;
    const sb_status status = copy_request(created, request, error);
    if (status != SAMEBITS_OK) {
        destroy(created);
        return status;
    }
    move_to(&session->waiting, created);
    admit(session);
    *sequence = created;
    return SAMEBITS_OK;
}

void sb_sequence_finish(sb_sequence *sequence, samebits_finish finish) {
    sb_session *session = sequence->session;
    if (sequence->finish != SAMEBITS_UNFINISHED)
        return;
    sequence->finish = finish;
    sb_pages_give_back(&session->pages, &sequence->pages, sequence->tokens,
                       finish == SAMEBITS_FINISH_FAILED ? 0 : sequence->computed);
    if (sequence->queue == &session->running)
        session->promised_pages -= sequence->most_pages;
    move_to(&session->finished, sequence);
    admit(session);
}

void sb_sequence_free(sb_sequence *sequence) {
    sb_sequence_finish(sequence, SAMEBITS_FINISH_CANCELLED);
    leave_queue(sequence);
    destroy(sequence);
}
