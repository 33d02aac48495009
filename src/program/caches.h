/* KV caches, and the page tables through which a step reaches them. */
#ifndef SB_PROGRAM_CACHES_H
#define SB_PROGRAM_CACHES_H

#include <stdbool.h>
#include <stdint.h>

/* The caches of one class share a page table. A paged cache holds the keys of a sequence's own rows. A cross
 * cache holds the keys of its source, such as encoded audio, which are stored once and then only read. A page
 * of a recurrent cache is a slot, which holds a layer's whole state at one position of a sequence. A window
 * cache is like a paged one, but its table may name any page for the blocks that no row of the step sees. */
typedef enum sb_cache_class {
    SB_CACHE_PAGED,
    SB_CACHE_CROSS,
    SB_CACHE_RECURRENT,
    SB_CACHE_WINDOW,
    SB_CACHE_CLASSES
} sb_cache_class;

/* A page holds SB_BLOCK_KEYS keys and values. The first op that uses a cache gives it its class and heads. */
typedef struct sb_cache {
    sb_cache_class cache_class;
    uint32_t pages; /* a table may name any page below this that is reserved */
    uint32_t key_heads;
    uint32_t head_width;
    uint32_t
        slot_floats; /* if set, a page's size on every device: for states, latents and an indexer's keys */
    bool narrow;     /* its codes are bytes */
} sb_cache;

typedef struct sb_page_table {
    const uint32_t *pages;
    uint32_t entries;
} sb_page_table;

/* One sequence's keys in one class. Key p lies in page `pages[first_entry + p / SB_BLOCK_KEYS]`. */
typedef struct sb_cached_keys {
    uint32_t first_entry;
    uint32_t count; /* with those that this step stores */
} sb_cached_keys;

/* A recurrent table lists these: the state that a sequence's rows start from, the states to save in the order
 * of their positions, and then one at position 0 as the end. A sequence at position 0 starts from zeros, and
 * reads no slot. It may save to the slot that it starts from, if no other sequence reads that. */
typedef struct sb_saved_state {
    uint32_t position; /* the state has taken in all that lie before this one */
    uint32_t slot;
} sb_saved_state;

#define SB_STATE_ENTRIES 2U
#define SB_STATELESS_ENTRIES (2 * SB_STATE_ENTRIES) /* zeros, for a whole sequence that saves nothing */

#endif
