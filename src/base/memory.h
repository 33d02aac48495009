/* Allocation that reports exhaustion. Check each result with SB_TRY_MEMORY. */
#ifndef SB_BASE_MEMORY_H
#define SB_BASE_MEMORY_H

#include "base/error.h"

/* Says that so many bytes could not be had, and gives NULL. */
void *sb_out_of_memory(double bytes, sb_error *error);

/* Gives zeroed memory for free(). A count of zero is allowed. */
void *sb_allocate(size_t count, size_t size, sb_error *error);

/* Makes room for `needed` items in the array whose pointer is at `array`. New items are not zeroed. */
bool sb_reserve(void *array, size_t *capacity, size_t needed, size_t size, sb_error *error);

/* Gives a terminated copy for free(). */
char *sb_copy_text(const char *text, size_t length, sb_error *error);

typedef enum sb_page_use {
    SB_PAGES_SPARSE, /* only the parts that get written should become resident */
    SB_PAGES_DENSE   /* all of it will be written, so huge pages cost nothing */
} sb_page_use;

/* Gives zeroed whole pages, straight from the system. */
void *sb_allocate_pages(size_t bytes, sb_page_use use, sb_error *error);
void sb_free_pages(void *pages, size_t bytes);

/* Says that all of a large allocation is about to be written, which huge pages make cheaper. */
void sb_expect_dense(void *start, size_t bytes);

/* Takes a range of a read-only file mapping out of resident memory. It stays readable. */
void sb_evict_mapped(const void *start, size_t bytes);

/* Starts to read such a range from its file, and no more than its pages, without waiting. */
void sb_prefetch_mapped(const void *start, size_t bytes);

/* Copies a caller's struct that starts with its size, or NULL, into ours. Missing fields become zero. */
sb_status sb_read_options(void *ours, size_t our_size, const void *theirs, sb_error *error);

#endif
