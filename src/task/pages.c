#include "task/pages.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "program/program.h"

#include <stdlib.h>
#include <string.h>

struct sb_kept_sequence {
    uint32_t first_page;
    uint32_t length;
};

struct sb_kept_page {
    int32_t tokens[SB_BLOCK_KEYS];
    uint32_t next;
};

sb_status sb_pages_open(sb_pages *pages, uint32_t count, uint32_t most_kept, sb_error *error) {
    pages->most_kept = SB_MIN(most_kept, count);
    pages->free = sb_allocate(count, sizeof *pages->free, error);
    pages->kept = sb_allocate(pages->most_kept, sizeof *pages->kept, error);
    pages->contents = sb_allocate(most_kept ? count : 0, sizeof *pages->contents, error);
    if (!pages->free || !pages->kept || !pages->contents)
        return SAMEBITS_ERROR_MEMORY;
    for (uint32_t page = count; page--;)
        pages->free[pages->free_count++] = page;
    return SAMEBITS_OK;
}

void sb_pages_close(sb_pages *pages) {
    free(pages->free);
    free(pages->kept);
    free(pages->contents);
}

/* The pages that hold the first `reused` tokens go to the list, and the rest become free. */
static void dissolve(sb_pages *pages, uint32_t index, sb_page_list *list, uint32_t reused) {
    const sb_kept_sequence kept = pages->kept[index];
    for (uint32_t start = 0, page = kept.first_page; start < kept.length; start += SB_BLOCK_KEYS) {
        if (start < reused)
            list->items[list->count++] = page;
        else
            pages->free[pages->free_count++] = page;
        page = pages->contents[page].next;
    }
    memmove(pages->kept + index, pages->kept + index + 1, (--pages->kept_count - index) * sizeof kept);
}

void sb_pages_take(sb_pages *pages, sb_page_list *list, uint32_t positions) {
    while (list->count < SB_DIVIDE_UP(positions, SB_BLOCK_KEYS)) {
        if (!pages->free_count)
            dissolve(pages, 0, list, 0);
        list->items[list->count++] = pages->free[--pages->free_count];
    }
}

void sb_pages_give_back(sb_pages *pages, sb_page_list *list, const int32_t *tokens, uint32_t length) {
    if (!pages->most_kept)
        length = 0;
    while (list->count > SB_DIVIDE_UP(length, SB_BLOCK_KEYS))
        pages->free[pages->free_count++] = list->items[--list->count];
    if (!length)
        return;
    if (pages->kept_count == pages->most_kept)
        dissolve(pages, 0, list, 0);
    pages->kept[pages->kept_count++] = (sb_kept_sequence){list->items[0], length};
    for (uint32_t i = 0, start = 0; i < list->count; i++, start += SB_BLOCK_KEYS) {
        sb_kept_page *content = &pages->contents[list->items[i]];
        memcpy(content->tokens, tokens + start, SB_MIN(length - start, SB_BLOCK_KEYS) * sizeof *tokens);
        content->next = i + 1 < list->count ? list->items[i + 1] : 0;
    }
    list->count = 0;
}

static uint32_t common_length(const sb_pages *pages, sb_kept_sequence kept, const int32_t *tokens,
                              uint32_t length) {
    const sb_kept_page *content = &pages->contents[kept.first_page];
    uint32_t common = 0;
    while (common < SB_MIN(length, kept.length) && content->tokens[common % SB_BLOCK_KEYS] == tokens[common])
        if (++common % SB_BLOCK_KEYS == 0)
            content = &pages->contents[content->next];
    return common;
}

uint32_t sb_pages_reclaim(sb_pages *pages, sb_page_list *list, const int32_t *tokens, uint32_t length) {
    uint32_t best = 0, reused = 0;
    for (uint32_t i = 0; i < pages->kept_count; i++) {
        const uint32_t common = common_length(pages, pages->kept[i], tokens, length);
        /* A short common start is not worth another conversation's cache, unless that is the next to go. */
        const bool is_next = i == 0 && pages->kept_count == pages->most_kept;
        if (common > reused && (is_next || 2 * common >= pages->kept[i].length)) {
            best = i;
            reused = common;
        }
    }
    if (reused)
        dissolve(pages, best, list, reused);
    return reused;
}
