/* Grows a session's caches with use. They never shrink, and always have room for any one of the sequences. */
#include "task/generate/session.h"

#include "base/fpu.h"

#include <inttypes.h>

/* Asking a device for its free memory takes time, so a cache that could not grow waits before it asks again.
 */
#define STEPS_BETWEEN_TRIES 64

/* One long text gets so many pages beyond its length, or this share of it, before the cache grows again. */
#define LEAST_PAGES_AHEAD 32U
#define SHARE_AHEAD 32U

#define LONG_TEXT 65536U
#define LONG_TEXT_STEP 1024U

/* Growing copies the cache, so it doubles where it can. Keys start with room for two full steps. Windows
 * grow more slowly, since a long text does not need more of them. */
static uint64_t next_size(const sb_session *session, const sb_cache_pool *pool) {
    if (pool->cache_class == SB_CACHE_WINDOW)
        return (uint64_t)pool->usable +
               SB_MIN(pool->usable, SB_MAX(sb_window_pages(session->cache.window), pool->usable / 4));
    const uint64_t first =
        SB_MAX(2 * session->runner.program.limits.rows / SB_BLOCK_KEYS, session->options.sequences);
    return SB_MAX(2 * (uint64_t)pool->usable, pool->cache_class == SB_CACHE_PAGED ? first : 0);
}

static sb_status extend(sb_session *session, sb_cache_class cache_class, uint32_t pages, sb_error *error) {
    SB_TRY(sb_runner_reserve(&session->runner, cache_class, pages, error));
    sb_cache_extend(&session->cache, cache_class, pages);
    return SAMEBITS_OK;
}

/* Takes `least` pages in all, which one text needs, or fails, and `needed` if they are to be had. Beyond that
 * it takes at most half of what is free, and for prefixes that nobody reads at most half of what the cache
 * could have at all. States leave half of the memory to keys. */
static sb_status grow(sb_session *session, const sb_cache_pool *pool, uint32_t least, uint64_t needed,
                      sb_error *error) {
    uint32_t spare = 0;
    SB_TRY(sb_runner_count_spare_pages(&session->runner, pool->cache_class, &spare, error));
    /* A first page is tried even on a device that seems full, since the allocator knows best. */
    const uint64_t most =
        SB_MAX(((uint64_t)pool->usable + spare) / (pool->cache_class == SB_CACHE_RECURRENT ? 2 : 1), 1);
    if (least > most)
        return SB_FAIL(
            error, MEMORY,
            "out of memory: the free memory of %s holds a KV cache of %" PRIu64
            " tokens, and this text needs more; shorten it, or use a smaller model or another device",
            session->model->device->id, most * SB_BLOCK_KEYS);
    const uint64_t generous = needed > pool->usable ? (uint64_t)pool->usable + spare / 2 : most / 2;
    const uint64_t enough = least ? least + SB_MAX(least / SHARE_AHEAD, LEAST_PAGES_AHEAD) : UINT64_MAX;
    const uint64_t wanted = SB_MAX(needed, SB_MIN(next_size(session, pool), SB_MIN(generous, enough)));
    const uint32_t pages = (uint32_t)SB_MIN(wanted, SB_MIN(most, pool->pages));
    /* Idle prefixes are not worth a copy for less than an eighth more. */
    if (pages <= pool->usable + (needed > pool->usable ? 0 : pool->usable / 8))
        return SAMEBITS_OK;
    return extend(session, pool->cache_class, pages, error);
}

static sb_status fit_pool(sb_session *session, sb_cache_class cache_class, uint32_t pages, sb_error *error) {
    const sb_cache_pool *pool = &session->cache.pools[cache_class];
    if (pages <= pool->usable)
        return SAMEBITS_OK;
    SB_RETURN_WITH_DEFAULT_FPU(grow(session, pool, pages, pages, error));
}

sb_status sb_session_fit(sb_session *session, uint32_t tokens, sb_error *error) {
    const uint32_t pages = SB_DIVIDE_UP(tokens, SB_BLOCK_KEYS), window = session->cache.window;
    if (window)
        SB_TRY(fit_pool(session, SB_CACHE_WINDOW, SB_MIN(pages, sb_promised_window_pages(&session->cache)),
                        error));
    return fit_pool(session, SB_CACHE_PAGED, pages, error);
}

sb_status sb_session_start_caches(sb_session *session, sb_error *error) {
    if (session->runner.has_states)
        SB_TRY(extend(session, SB_CACHE_RECURRENT, 1, error));
    if (session->options.cache_tokens)
        SB_TRY(extend(session, SB_CACHE_PAGED, session->runner.program.limits.pages, error));
    return sb_session_fit(session, 1, error);
}

/* A failure only leaves the cache as it was. If the device has a fault, the next step reports it. */
static void make_room_in(sb_session *session, sb_cache_class cache_class, uint32_t optional, int64_t *left) {
    const sb_cache_pool *pool = &session->cache.pools[cache_class];
    const uint32_t before = pool->usable, kept = pool->idle_count - pool->passed_count;
    uint64_t *next_try = &session->next_growth[cache_class];
    if (*left - optional >= kept || before == pool->pages || session->totals.steps < *next_try)
        return;
    sb_error ignored;
    SB_WITH_DEFAULT_FPU(grow(session, pool, 0, (uint64_t)SB_MAX(before + optional - *left, 0), &ignored));
    *left += pool->usable - before;
    if (*left - optional < kept)
        *next_try = session->totals.steps + STEPS_BETWEEN_TRIES;
}

/* In a very long text, attention takes most of the time and memory is what runs out, so shorter steps do. */
static uint64_t step_pages(const sb_sequence *sequence, uint64_t pages) {
    return sequence->length < LONG_TEXT ? pages : SB_MIN(pages, LONG_TEXT_STEP / SB_BLOCK_KEYS);
}

/* A long prompt takes whole steps only if their pages are there beside its window. */
static uint32_t pages_for_long_prompts(const sb_session *session) {
    const uint32_t promised = sb_promised_window_pages(&session->cache);
    const sb_sequence *next = session->waiting.first;
    uint64_t pages =
        next ? step_pages(next, SB_MAX(next->length / SB_BLOCK_KEYS + 1, promised) - promised) : 0;
    for (next = session->running.first; next; next = next->next)
        if (next->length / SB_BLOCK_KEYS >= promised)
            pages +=
                step_pages(next, (next->length - SB_MIN(next->lease.computed, next->length)) / SB_BLOCK_KEYS);
    return (uint32_t)SB_MIN(pages, SB_DIVIDE_UP(session->runner.program.limits.rows, SB_BLOCK_KEYS));
}

bool sb_session_make_room(sb_session *session, sb_cache_budget budget) {
    const size_t drafts =
        SB_MIN(session->provisional_tokens * SB_MAX(session->running.count, 1), SAMEBITS_MOST_DRAFT_TOKENS);
    make_room_in(session, SB_CACHE_PAGED, 0, &budget.pages[SB_CACHE_PAGED]);
    make_room_in(session, SB_CACHE_RECURRENT,
                 (uint32_t)drafts + (session->options.keep_cache ? SB_MOST_STEP_CHECKPOINTS : 0),
                 &budget.pages[SB_CACHE_RECURRENT]);
    if (session->cache.window)
        make_room_in(session, SB_CACHE_WINDOW, pages_for_long_prompts(session),
                     &budget.pages[SB_CACHE_WINDOW]);
    return !sb_cache_is_overdrawn(budget);
}
