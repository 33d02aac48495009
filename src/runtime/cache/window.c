/* The window class holds the keys of layers that see only a window. Its table lists a page for each block, as
 * the paged class's does, but a lease gives back those that its window has passed.
 *
 * For prefix caching, each whole page is linked to its page of the paged class's tree. A prefix can be reused
 * up to the last place before which a whole window is still linked. Pages that no lease holds stay idle until
 * their room is needed. Those that a sequence only passed go first, and the last window of a text, or one
 * before a place where later prompts are likely to part from it, goes last. */
#include "runtime/cache/policy.h"

#include "base/memory.h"

#define PAGE ((uint32_t)SB_BLOCK_KEYS)

typedef enum idle_ring { PASSED, LASTING, RINGS } idle_ring;

/* The entries past the last page head the rings: the newest page follows, and the oldest precedes. */
typedef struct sb_window_page {
    uint32_t *link; /* its tree page's, which names this page unless that has left the tree */
    uint32_t holders;
    uint32_t previous, next;
    idle_ring ring;
} window_page;

/* One page more than the window needs lets a text be reused although its last whole page has changed. */
static uint32_t pages_behind(uint32_t window) {
    return SB_DIVIDE_UP(window - 1, PAGE) + 1;
}

/* Beside those, a lease has the page that it fills, one that a draft reached, and the next. */
uint32_t sb_window_pages(uint32_t window) {
    return pages_behind(window) + 3;
}

/* The first block to keep once all before this position is known. */
static uint32_t first_kept(const sb_cache_lease *lease, uint32_t position) {
    return position / PAGE - SB_MIN(position / PAGE, pages_behind(lease->cache->window));
}

static sb_status cache_prefixes(sb_cache_pool *pool, sb_error *error) {
    SB_TRY_MEMORY(pool->windows = sb_allocate(pool->pages + RINGS, sizeof *pool->windows, error));
    for (uint32_t head = pool->pages; head < pool->pages + RINGS; head++)
        pool->windows[head].previous = pool->windows[head].next = head;
    return SAMEBITS_OK;
}

/* ---- Pages ---- */

static void hold(sb_cache_pool *pool, uint32_t page) {
    window_page *entry = &pool->windows[page];
    if (entry->holders++)
        return;
    pool->windows[entry->previous].next = entry->next;
    pool->windows[entry->next].previous = entry->previous;
    pool->idle_count--;
    pool->passed_count -= entry->ring == PASSED;
}

static void leave(sb_cache_pool *pool, uint32_t page, bool lasts) {
    window_page *entry = &pool->windows[page];
    entry->ring = lasts ? LASTING : entry->ring;
    if (--entry->holders)
        return;
    entry->previous = pool->pages + entry->ring;
    entry->next = pool->windows[entry->previous].next;
    pool->windows[entry->previous].next = pool->windows[entry->next].previous = page;
    pool->idle_count++;
    pool->passed_count += entry->ring == PASSED;
}

static uint32_t take_page(sb_cache_pool *pool) {
    if (pool->free_count)
        return pool->free[--pool->free_count];
    const uint32_t page = pool->windows[pool->pages + (pool->passed_count ? PASSED : LASTING)].previous;
    hold(pool, page);
    if (*pool->windows[page].link == page + 1)
        *pool->windows[page].link = 0;
    return page;
}

static void give_back(sb_cache_pool *pool, const sb_cache_lease *lease, uint32_t block, bool lasts) {
    const uint32_t page = lease->tables[SB_CACHE_WINDOW].items[block];
    if (pool->windows && block < lease->window.linked)
        leave(pool, page, lasts);
    else
        pool->free[pool->free_count++] = page;
}

static bool precedes(const sb_cache_lease *lease, uint32_t block, uint32_t position) {
    return block >= first_kept(lease, position) && block < position / PAGE;
}

static void pass_blocks(sb_cache_pool *pool, sb_cache_lease *lease, uint32_t end) {
    sb_leased_window *window = &lease->window;
    for (; window->first < end; window->first++)
        give_back(pool, lease, window->first,
                  precedes(lease, window->first, window->branch) ||
                      precedes(lease, window->first, sb_header_start(lease)));
}

/* ---- Prefixes ---- */

typedef struct reusable {
    uint32_t first; /* the block from which all up to `end` are at hand */
    uint32_t end;
    uint32_t common; /* the positions that the paged class has */
    bool is_pending;
} reusable;

static reusable find_reusable(const sb_cache_lease *lease, uint32_t positions, bool only_held) {
    reusable found = {.end = lease->computed};
    uint32_t first = lease->window.first;
    sb_prefix prefix = sb_shared_prefix(lease);
    while (sb_lengthen_prefix(lease, positions, &prefix) && !prefix.is_pending &&
           (prefix.is_held || !only_held)) {
        first = *prefix.checkpoint ? first : prefix.end / PAGE;
        found.common = prefix.end;
        if (prefix.end > found.end && first <= sb_first_key(prefix.end, lease->cache->window) / PAGE) {
            found.first = SB_MAX(first, first_kept(lease, prefix.end));
            found.end = prefix.end;
        }
    }
    found.is_pending = prefix.is_pending;
    return found;
}

static void skip_to(sb_cache_pool *pool, sb_cache_lease *lease, reusable found) {
    sb_leased_pages *table = &lease->tables[SB_CACHE_WINDOW];
    sb_prefix prefix = sb_shared_prefix(lease);
    const uint32_t shared = prefix.end / PAGE;
    while (table->count > shared)
        give_back(pool, lease, --table->count, false);
    pass_blocks(pool, lease, SB_MIN(found.first, shared));
    while (sb_lengthen_prefix(lease, found.end, &prefix)) {
        const bool is_kept = table->count >= found.first;
        table->items[table->count++] = is_kept ? *prefix.checkpoint - 1 : 0;
        if (is_kept)
            hold(pool, *prefix.checkpoint - 1);
    }
    lease->window.first = found.first;
    lease->window.linked = table->count;
}

/* A lease that computed a page again trades its own for the one that is linked already. */
static void link_block(sb_cache_pool *pool, sb_cache_lease *lease, uint32_t block) {
    uint32_t *link = sb_share_prefix(lease, (block + 1) * PAGE),
             *own = &lease->tables[SB_CACHE_WINDOW].items[block];
    if (*link) {
        pool->free[pool->free_count++] = *own;
        *own = *link - 1;
        hold(pool, *own);
    } else {
        *link = *own + 1;
        pool->windows[*own] = (window_page){.link = link, .holders = 1, .ring = PASSED};
    }
}

/* ---- The policy ---- */

static uint32_t pages_needed(const sb_kv_cache *cache, uint32_t count, uint32_t covered, uint32_t positions) {
    return sb_paged_policy.pages_needed(cache, count, covered, positions);
}

/* A newcomer pays for the pages that it reuses too, since those may be idle. */
static uint32_t pages_charged(const sb_cache_lease *lease, uint32_t covered, uint32_t positions) {
    const uint32_t count = lease->tables[SB_CACHE_WINDOW].count,
                   most = sb_promised_window_pages(lease->cache);
    const uint32_t had = SB_MAX(count - lease->window.first, count ? SB_DIVIDE_UP(covered, PAGE) : 0);
    const uint32_t needed = SB_MIN(SB_DIVIDE_UP(positions, PAGE), most);
    return needed - SB_MIN(needed, had);
}

static uint32_t held(const sb_cache_pool *pool, const sb_cache_lease *lease, uint32_t positions) {
    (void)pool;
    return find_reusable(lease, positions, true).end;
}

static bool reuse(sb_cache_pool *pool, sb_cache_lease *lease, uint32_t *positions) {
    const reusable found = find_reusable(lease, *positions, false);
    if (found.common > lease->computed)
        lease->window.branch = found.common;
    if (found.end > lease->computed)
        skip_to(pool, lease, found);
    *positions = SB_MIN(*positions, found.end);
    return !found.is_pending;
}

/* A step of many rows needs their pages beside the window's, and takes any that are to be had. */
static uint32_t most_end(const sb_cache_pool *pool, const sb_cache_lease *lease, uint32_t end,
                         uint32_t known) {
    (void)known;
    const uint64_t blocks =
        (uint64_t)lease->tables[SB_CACHE_WINDOW].count + pool->free_count + pool->idle_count;
    return (uint32_t)SB_MIN(end, blocks * PAGE);
}

static void reserve(sb_cache_pool *pool, sb_cache_lease *lease, uint32_t end, uint32_t known) {
    sb_leased_pages *table = &lease->tables[SB_CACHE_WINDOW];
    while (table->count < SB_DIVIDE_UP(end, PAGE))
        table->items[table->count++] = take_page(pool);
    lease->window.known = known;
}

static void commit(sb_cache_pool *pool, sb_cache_lease *lease, uint32_t end) {
    sb_leased_window *window = &lease->window;
    const uint32_t known = SB_MIN(end, window->known);
    for (; pool->windows && !lease->is_private && window->linked < known / PAGE; window->linked++)
        link_block(pool, lease, window->linked);
    pass_blocks(pool, lease, first_kept(lease, known));
}

static void rewind_to(sb_cache_pool *pool, sb_cache_lease *lease, uint32_t position) {
    sb_free_pages_from(pool, &lease->tables[SB_CACHE_WINDOW], SB_DIVIDE_UP(position, PAGE));
}

/* The last page leaves first, so it is also the first to go, and the rest still serve a shorter prefix. */
static void release(sb_cache_pool *pool, sb_cache_lease *lease) {
    sb_leased_pages *table = &lease->tables[SB_CACHE_WINDOW];
    while (table->count > lease->window.first)
        give_back(pool, lease, --table->count, true);
    table->count = 0;
    lease->window = (sb_leased_window){0};
}

const sb_cache_policy sb_window_policy = {.cache_prefixes = cache_prefixes,
                                          .pages_needed = pages_needed,
                                          .pages_charged = pages_charged,
                                          .held = held,
                                          .reuse = reuse,
                                          .most_end = most_end,
                                          .reserve = reserve,
                                          .commit = commit,
                                          .rewind = rewind_to,
                                          .release = release};
