/* A session's cache pages: those that are free, and those kept from finished sequences for a later prompt
 * that starts alike. Nothing here allocates after sb_pages_open. */
#ifndef SB_TASK_PAGES_H
#define SB_TASK_PAGES_H

#include "base/error.h"

/* The pages of one sequence, in order. */
typedef struct sb_page_list {
    uint32_t *items;
    uint32_t count;
} sb_page_list;

typedef struct sb_kept_sequence sb_kept_sequence;
typedef struct sb_kept_page sb_kept_page;

typedef struct sb_pages {
    uint32_t *free; /* a stack, so that pages already resident are used first */
    uint32_t free_count;
    sb_kept_sequence *kept; /* the oldest first */
    uint32_t kept_count, most_kept;
    sb_kept_page *contents; /* by page */
} sb_pages;

/* It starts zeroed, and is to be closed even after a failure. `most_kept` counts sequences. */
sb_status sb_pages_open(sb_pages *pages, uint32_t count, uint32_t most_kept, sb_error *error);
void sb_pages_close(sb_pages *pages);

/* Extends the list to hold `positions`, at the cost of kept pages if need be. There must be enough. */
void sb_pages_take(sb_pages *pages, sb_page_list *list, uint32_t positions);

/* Empties the list, and keeps the cache of its first `length` tokens. */
void sb_pages_give_back(sb_pages *pages, sb_page_list *list, const int32_t *tokens, uint32_t length);

/* Fills an empty list with kept pages, and gives how many of the tokens they hold. */
uint32_t sb_pages_reclaim(sb_pages *pages, sb_page_list *list, const int32_t *tokens, uint32_t length);

#endif
