/* The host's side of a KV cache: which pages of a program's caches belong to which sequence. Each cache class
 * has a pool of pages, and a sequence's lease has a page table in each. These functions act on all classes at
 * once, so a scheduler names none. Only the two that open allocate. */
#ifndef SB_RUNTIME_CACHE_CACHE_H
#define SB_RUNTIME_CACHE_CACHE_H

#include "base/sha256.h"
#include "runtime/runner.h"
#include "samebits/generation.h"

typedef struct sb_cache_pool {
    const struct sb_cache_policy *policy; /* NULL if the class has no pages */
    sb_cache_class cache_class;
    uint32_t pages;  /* the most that it can come to have */
    uint32_t usable; /* so many of the first have memory on the device */
    uint32_t *free;  /* a stack, so that pages which are already resident are used first */
    uint32_t free_count;
    uint32_t idle_count;               /* no lease holds these pages, but prefix caching keeps their keys */
    struct sb_prefix_tree *tree;       /* these two are NULL without prefix caching, and in other classes */
    struct sb_checkpoint *checkpoints; /* by slot */
    struct sb_window_page *windows;    /* likewise, in the window class */
    uint32_t passed_count;             /* of its idle pages, those that are not worth growing for */
} sb_cache_pool;

/* It starts zeroed. */
typedef struct sb_kv_cache {
    sb_cache_pool pools[SB_CACHE_CLASSES];
    uint32_t cross_keys, window;
    uint32_t whole_rows; /* the most that a sequence may have to compute in one step; its owner sets this */
} sb_kv_cache;

typedef struct sb_cache_options {
    uint32_t pages[SB_CACHE_CLASSES];
    uint32_t cross_keys;
    uint32_t window; /* the longest; the window class cannot serve beside the recurrent one */
    bool caches_prefixes;
    bool grows; /* no page is usable at first */
} sb_cache_options;

/* The most pages of the window class that a sequence needs in order to go on. */
uint32_t sb_window_pages(uint32_t window);

static inline uint32_t sb_promised_window_pages(const sb_kv_cache *cache) {
    return sb_window_pages(cache->window + cache->whole_rows);
}

/* Close the cache even after a failure. */
sb_status sb_cache_open(sb_kv_cache *cache, sb_cache_options options, sb_error *error);
void sb_cache_close(sb_kv_cache *cache);

/* Raises the count of usable pages to this. */
void sb_cache_extend(sb_kv_cache *cache, sb_cache_class cache_class, uint32_t usable);

/* Sequences with equal tokens reuse each other's keys only within one scope. */
typedef struct sb_cache_scope {
    sb_digest salt;
    uint32_t pass; /* the model's forward pass that computes the keys */
} sb_cache_scope;

typedef struct sb_leased_pages {
    uint32_t *items;
    uint32_t count;
    uint32_t shared; /* so many of the first are in the prefix tree, where others may read them */
} sb_leased_pages;

/* A sequence's step may save this many checkpoints beside its own state and its draft's. */
#define SB_MOST_STEP_CHECKPOINTS 3U

/* See recurrent.c. */
typedef struct sb_leased_state {
    uint32_t own;         /* the slot that each step updates */
    uint32_t branch;      /* so many positions are those of a text that was computed before */
    uint32_t swept;       /* so many of the first pages have lost their passing checkpoints */
    uint32_t checkpoint;  /* the slot plus 1 of one that the next step starts from, or 0 */
    uint32_t saved_count; /* of the checkpoints that the reserved step saves */
    uint32_t draft_count;
    sb_saved_state drafts[SAMEBITS_MOST_DRAFT_TOKENS]; /* the states after `own`, until a rewind picks one */
} sb_leased_state;

/* See window.c. The first two count blocks. */
typedef struct sb_leased_window {
    uint32_t first;  /* the pages before this one have been given back */
    uint32_t linked; /* from `first` up to here, other leases may read them */
    uint32_t known;  /* no rewind goes below this position */
    uint32_t branch; /* as in sb_leased_state */
} sb_leased_window;

/* What one sequence holds of a cache. It starts zeroed. */
typedef struct sb_cache_lease {
    sb_kv_cache *cache;
    const int32_t *tokens; /* the sequence's, from position 0 */
    uint32_t computed;     /* the positions whose keys are in the cache */
    sb_cache_scope scope;  /* it may change only while the lease holds nothing */
    bool is_private;       /* it takes no part in prefix caching */
    uint32_t prompt_length;
    /* Optional, for each position of the prompt. A negative one replaces the token for prefix caching, where
     * the row has another input, such as a picture. */
    const int32_t *marks;
    sb_leased_pages tables[SB_CACHE_CLASSES];
    sb_leased_state state;
    sb_leased_window window;
} sb_cache_lease;

/* The tokens must outlive the lease. Close it even after a failure; closing gives no pages back. */
sb_status sb_lease_open(sb_cache_lease *lease, sb_kv_cache *cache, const int32_t *tokens,
                        uint32_t most_positions, sb_error *error);
void sb_lease_close(sb_cache_lease *lease);

/* ---- Planning, which changes nothing ---- */

/* The pages of each class that a scheduler has not promised to anyone. */
typedef struct sb_cache_budget {
    int64_t pages[SB_CACHE_CLASSES];
} sb_cache_budget;

sb_cache_budget sb_cache_available(const sb_kv_cache *cache);
bool sb_cache_is_overdrawn(sb_cache_budget budget);

/* Returns what is left once the lease can hold `positions`, if the first `covered` cost nothing more. */
sb_cache_budget sb_cache_charge(sb_cache_budget budget, const sb_cache_lease *lease, uint32_t covered,
                                uint32_t positions);

/* How many of the first positions other leases hold, so that reusing them would cost no page. */
uint32_t sb_cache_held(const sb_cache_lease *lease, uint32_t positions);

/* Lowers `end` to what the classes can reserve now, if a draft starts at position `known`. */
uint32_t sb_cache_most_end(const sb_cache_lease *lease, uint32_t end, uint32_t known);

/* The rows from `computed` to `end`, to see whether a step has room for them. */
sb_sequence_rows sb_cache_rows(const sb_cache_lease *lease, uint32_t end);

/* ---- The five operations ---- */

/* Takes what prefix caching has of the first positions, and raises `computed` to match. It returns false if
 * the step that is being filled computes more of them, which is worth waiting for. Call it as soon as the
 * lease is admitted, and before each step. */
bool sb_cache_reuse(sb_cache_lease *lease, uint32_t positions);

/* Takes the pages that a step needs to compute up to `end`, which the budget must allow. The tokens from
 * position `known` on are a draft. Returns the rows with their complete tables. */
sb_sequence_rows sb_cache_reserve(sb_cache_lease *lease, uint32_t end, uint32_t known);

/* Notes that a step has computed up to `end`, so that other leases may reuse its keys. */
void sb_cache_commit(sb_cache_lease *lease, uint32_t end);

/* Takes back all that was reserved or computed from this position on. With prefix caching, that may only be
 * a draft or a step that was not committed, since others may be reading the rest. Call it after each
 * draft, even one that is accepted whole. A draft may take several steps. */
void sb_cache_rewind(sb_cache_lease *lease, uint32_t position);

/* Gives back all pages, and leaves the computed keys to prefix caching. The lease may then be used again. Do
 * not call it while a step is being filled. Returns whether the lease held any. */
bool sb_cache_release(sb_cache_lease *lease);

#endif
