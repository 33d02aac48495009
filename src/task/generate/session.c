/* Opens and closes a session, and chooses the limits of its steps and its KV cache. */
#include "task/generate/session.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_BATCH_ROWS 32768U
#define MOST_CACHE_TOKENS ((uint64_t)1 << 30)
#define MOST_GROWN_TOKENS ((uint64_t)1 << 22) /* unless one context has more */
#define MOST_SHARED_ENTRIES ((uint64_t)1 << 22)
#define LEAST_CHECKPOINTS 64U /* that prefix caching may come to keep of recurrent states */
#define MOST_SLOTS 65536U
#define MOST_LOGITS_BYTES ((size_t)128 << 20)

static sb_status choose_limits(const sb_text_model *model, samebits_session_options *options,
                               sb_limits *limits, sb_error *error) {
    if (!options->context)
        options->context =
            SB_MIN(model->trained_context, options->cache_tokens ? options->cache_tokens : UINT32_MAX);
    if (!options->sequences)
        options->sequences = 1;
    if (model->context_is_fixed && options->context > model->trained_context)
        return SB_FAIL(error, ARGUMENT, "a context of %u tokens is beyond this model; use at most %u",
                       options->context, model->trained_context);
    if (options->cache_tokens && options->cache_tokens < options->context)
        return SB_FAIL(error, ARGUMENT, "a cache of %u tokens cannot hold the context of %u; enlarge it",
                       options->cache_tokens, options->context);
    if (options->draft_tokens > SAMEBITS_MOST_DRAFT_TOKENS)
        return SB_FAIL(error, ARGUMENT, "a draft of %u tokens is too long; use at most %d",
                       options->draft_tokens, SAMEBITS_MOST_DRAFT_TOKENS);

    const uint64_t listed = SB_DIVIDE_UP((uint64_t)options->context, SB_BLOCK_KEYS) * options->sequences;
    const uint64_t most_tokens =
        options->cache_tokens ? options->cache_tokens : SB_MAX(options->context, MOST_GROWN_TOKENS);
    const uint64_t tokens = SB_MIN(listed * SB_BLOCK_KEYS, most_tokens);
    if (tokens > MOST_CACHE_TOKENS)
        return SB_FAIL(error, MEMORY,
                       "out of memory for a cache of %" PRIu64 " tokens; use a smaller context", tokens);
    const uint64_t most_rows = SB_MIN((uint64_t)options->context * options->sequences, MOST_BATCH_ROWS);
    /* A step that decodes every sequence is never split, since each part would read all weights. */
    const size_t most_outputs =
        SB_MAX(MOST_LOGITS_BYTES / sizeof(float) / model->vocabulary, options->sequences);
    limits->rows = (uint32_t)SB_MIN(options->batch_rows, most_rows);
    limits->outputs = (uint32_t)SB_MIN(limits->rows, most_outputs);
    limits->pages = (uint32_t)SB_DIVIDE_UP(tokens, SB_BLOCK_KEYS);
    /* A step lists a shared page once for each sequence that reads it. */
    limits->page_entries =
        (uint32_t)SB_MAX(limits->pages, options->keep_cache ? SB_MIN(listed, MOST_SHARED_ENTRIES) : 0);
    const uint64_t checkpoints =
        options->keep_cache ? LEAST_CHECKPOINTS + 2 * (uint64_t)options->sequences : 0;
    limits->slots =
        (uint32_t)SB_MIN(checkpoints + options->sequences + SAMEBITS_MOST_DRAFT_TOKENS, MOST_SLOTS);
    return SAMEBITS_OK;
}

/* Layers with a window get a cache class of their own where that frees much. Each sequence has room for its
 * window, and with prefix caching for one more. */
static void choose_windows(sb_session *session, sb_cache_options *cache) {
    sb_program *program = &session->runner.program;
    const samebits_session_options *options = &session->options;
    const uint32_t window = sb_longest_window(program);
    if (!window || options->context / 2 < (uint64_t)sb_window_pages(window) * SB_BLOCK_KEYS ||
        sb_program_has_states(program))
        return;
    const uint64_t pages = (uint64_t)sb_window_pages(window + session->cache.whole_rows) *
                               options->sequences * (options->keep_cache ? 2 : 1) +
                           SB_DIVIDE_UP(program->limits.rows, SB_BLOCK_KEYS);
    cache->window = window;
    cache->pages[SB_CACHE_WINDOW] = (uint32_t)SB_MIN(pages, program->limits.pages);
    sb_use_window_class(program, cache->pages[SB_CACHE_WINDOW]);
}

sb_status sb_session_open(sb_session *session, sb_model *model, samebits_session_options options,
                          sb_error *error) {
    session->model = model;
    session->options = options;
    if (model->text.embeds_only)
        return SB_FAIL(error, UNSUPPORTED,
                       "%s: this model has no logits and generates no text; use it to embed or rerank",
                       sb_source_path(model->source));
    if (!options.batch_rows)
        session->options.batch_rows = sb_usual_step_rows(model->loaded.device);
    session->drafter = sb_choose_drafter(&model->text, &session->options);
    session->provisional_tokens += session->options.draft_tokens;
    sb_limits limits;
    SB_TRY(choose_limits(&model->text, &session->options, &limits, error));
    session->batch_rows = limits.rows;
    sb_pictures_widen(session, &limits);
    sb_builder builder = sb_runner_record(&session->runner, model->weights, limits, error);
    session->runner.program.caches_grow = true;
    builder.narrow_caches = model->narrow_cache;
    SB_TRY(sb_lora_scales_open(&session->lora_scales, &model->loras, &builder));
    sb_pictures_begin(session, &builder);
    SB_TRY(sb_text_model_record(&model->text, session->options.context, &builder, session->passes));
    builder.adapter_scales = NULL; /* A drafter's steps have other rows. */
    if (session->drafter && session->drafter->open)
        SB_TRY(session->drafter->open(session, &builder));
    sb_pictures_prepare(session, &builder);
    /* A dump shows the outputs in their order, which must be the same on every device. */
    if (model->loaded.device->traits.samples && !options.trace)
        SB_TRY(sb_device_sampler_open(&session->device_sampler, &builder,
                                      session->passes[SB_FIRST_PASS].logits,
                                      SB_MIN(session->options.sequences, limits.outputs)));
    sb_cache_options cache = {
        .pages[SB_CACHE_PAGED] = limits.pages, .caches_prefixes = options.keep_cache, .grows = true};
    choose_windows(session, &cache);
    SB_TRY(sb_runner_compile(&session->runner, &model->loaded, &builder));
    sb_batch *batch = &session->batch;
    batch->best_tokens = sb_allocate(limits.outputs, sizeof *batch->best_tokens, error);
    batch->chunks = sb_allocate(limits.rows, sizeof *batch->chunks, error);
    session->records = sb_allocate(limits.outputs, sizeof *session->records, error);
    session->samplers[0] = sb_sampler_create(model->text.vocabulary, error);
    SB_TRY_MEMORY(batch->best_tokens && batch->chunks && session->records && session->samplers[0]);
    cache.pages[SB_CACHE_RECURRENT] = session->runner.has_states ? limits.slots : 0;
    SB_TRY(sb_cache_open(&session->cache, cache, error));
    return sb_session_start_caches(session, error);
}

static void destroy_all(const sb_queue *queue) {
    for (sb_sequence *sequence = queue->first, *next; sequence; sequence = next) {
        next = sequence->next;
        sb_sequence_destroy(sequence);
    }
}

void sb_session_close(sb_session *session) {
    destroy_all(&session->waiting);
    destroy_all(&session->running);
    destroy_all(&session->finished);
    if (session->drafter && session->drafter->close)
        session->drafter->close(session);
    sb_runner_release(&session->runner);
    sb_picture_reader_free(session->picture_reader);
    sb_lora_scales_close(&session->lora_scales);
    sb_team_stop(session->team);
    for (size_t i = 0; i < SB_MOST_SAMPLERS; i++)
        sb_sampler_free(session->samplers[i]);
    free(session->batch.best_tokens);
    free(session->batch.chunks);
    free(session->records);
    sb_device_sampler_close(&session->device_sampler);
    sb_cache_close(&session->cache);
}
