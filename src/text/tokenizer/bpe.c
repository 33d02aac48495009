#include "text/tokenizer/bpe.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "text/tokenizer/keys.h"

#include <stdlib.h>

#define NO_SYMBOL UINT32_MAX
#define MERGE_BATCH ((size_t)SB_MOST_SEARCHES / 3)

/* A window has this many bytes, and grows only where a merge depends on text more than a quarter of it ahead.
 */
#define FIRST_WINDOW 2048

struct sb_merge {
    int32_t left, right; /* left is SB_NO_TOKEN in an empty slot */
    int32_t result;
    uint32_t rank;
};

/* A symbol is a part of the word, in a list. It has no length once its left neighbour has swallowed it. */
typedef struct symbol {
    int32_t token;
    uint32_t start, length, previous, next;
} symbol;

typedef struct candidate {
    uint64_t order; /* the rank above the left symbol's index, so that ties go to the leftmost */
    int32_t result;
    uint32_t length; /* of both symbols; if that has changed since, the candidate is stale */
} candidate;

typedef struct merger {
    const sb_bpe *bpe;
    sb_text word;
    symbol *symbols;
    uint32_t first; /* NO_SYMBOL if there is none */
    candidate *heap;
    size_t heap_count;
} merger;

static size_t merge_hash(int32_t left, int32_t right) {
    return (size_t)(((uint64_t)left * SB_MOST_TOKENS + (uint64_t)right) * 0x9e3779b97f4a7c15 >> 36);
}

static sb_merge *merge_slot(const sb_bpe *bpe, int32_t left, int32_t right) {
    for (size_t at = merge_hash(left, right);; at++) {
        sb_merge *slot = &bpe->merges[at & bpe->merge_mask];
        if (slot->left == SB_NO_TOKEN || (slot->left == left && slot->right == right))
            return slot;
    }
}

/* A merge is stored as its two spellings with a space between. Gives those, and then the two joined. */
static bool split_merge(sb_text line, char *joined, sb_text *three) {
    const char *space = line.length > 1 ? memchr(line.bytes + 1, ' ', line.length - 1) : NULL;
    if (!space)
        return false;
    const size_t cut = (size_t)(space - line.bytes);
    memcpy(joined, line.bytes, cut);
    memcpy(joined + cut, space + 1, line.length - cut - 1);
    three[0] = sb_text_slice(line, 0, cut);
    three[1] = sb_text_slice(line, cut + 1, line.length);
    three[2] = (sb_text){joined, line.length - 1};
    return true;
}

/* Inserts up to MERGE_BATCH merges, and gives how many came before one that names no tokens. */
static size_t insert_batch(sb_bpe *bpe, const sb_text *lines, size_t first, size_t count, char *joined) {
    sb_text spellings[3 * MERGE_BATCH];
    int32_t ids[3 * MERGE_BATCH];
    size_t split = 0;
    for (; split < count && split_merge(lines[first + split], joined, spellings + 3 * split); split++)
        joined += lines[first + split].length;
    if (!split)
        return 0;
    sb_vocabulary_find_all(bpe->vocabulary, spellings, 3 * split, ids);
    for (size_t i = 0; i < split; i++)
        __builtin_prefetch(&bpe->merges[merge_hash(ids[3 * i], ids[3 * i + 1]) & bpe->merge_mask]);
    for (size_t i = 0; i < split; i++) {
        const sb_merge merge = {ids[3 * i], ids[3 * i + 1], ids[3 * i + 2], (uint32_t)(first + i)};
        if (merge.left == SB_NO_TOKEN || merge.right == SB_NO_TOKEN || merge.result == SB_NO_TOKEN)
            return i;
        if (sb_token_is_spellable(&bpe->vocabulary->tokens[merge.result]))
            *merge_slot(bpe, merge.left, merge.right) = merge;
    }
    return split;
}

static sb_status insert_merges(sb_bpe *bpe, const sb_source *source, const sb_value *merges, sb_bytes *joined,
                               sb_error *error) {
    const sb_text *lines = merges->items;
    for (size_t first = 0; first < merges->count; first += MERGE_BATCH) {
        const size_t count = SB_MIN(MERGE_BATCH, merges->count - first);
        size_t bytes = 1;
        for (size_t i = 0; i < count; i++)
            bytes += lines[first + i].length;
        SB_TRY_MEMORY(sb_reserve(&joined->items, &joined->capacity, bytes, 1, error));
        const size_t inserted = insert_batch(bpe, lines, first, count, joined->items);
        if (inserted < count)
            return SB_FAIL(
                error, FILE,
                "%s: the merge \"%.*s\" does not join two tokens into a third; fetch the model again",
                sb_source_path(source), SB_QUOTED(lines[first + inserted]));
    }
    return SAMEBITS_OK;
}

static sb_status load_merges(sb_bpe *bpe, const sb_source *source, sb_error *error) {
    const sb_value *lines;
    SB_TRY(sb_token_array(source, SB_KEY_MERGES, SB_REQUIRED, SB_VALUE_TEXT, 0, &lines, error));
    size_t slots = 2;
    while (slots < 2 * lines->count)
        slots *= 2;
    SB_TRY_MEMORY(bpe->merges = sb_allocate(slots, sizeof(sb_merge), error));
    sb_expect_dense(bpe->merges, slots * sizeof(sb_merge));
    memset(bpe->merges, 0xff, slots * sizeof(sb_merge));
    bpe->merge_mask = slots - 1;
    sb_bytes joined = {0};
    const sb_status status = insert_merges(bpe, source, lines, &joined, error);
    free(joined.items);
    return status;
}

sb_status sb_bpe_load(const sb_source *source, const sb_bpe *settings, void **state, sb_error *error) {
    sb_bpe *bpe = *state = sb_allocate(1, sizeof *bpe, error);
    SB_TRY_MEMORY(bpe);
    *bpe = *settings;
    SB_TRY(sb_source_bool(source, SB_KEY_RANKED_MERGES, SB_OPTIONAL, &bpe->ranked, error));
    SB_TRY(sb_source_bool(source, SB_KEY_WHOLE_WORDS, SB_OPTIONAL, &bpe->whole_words, error));
    SB_TRY(sb_source_bool(source, SB_KEY_FUSE_UNKNOWN, SB_OPTIONAL, &bpe->fuse_unknown, error));
    if (bpe->ranked || bpe->bytewise)
        return load_merges(bpe, source, error);
    return sb_token_array(source, SB_KEY_SCORES, SB_OPTIONAL, SB_VALUE_F32, (size_t)bpe->vocabulary->count,
                          &bpe->scores, error);
}

void sb_bpe_release(void *state) {
    sb_bpe *bpe = state;
    free(bpe->merges);
    free(bpe);
}

/* Maps the bits of a float to an integer that falls as the float rises. */
static uint32_t score_rank(uint32_t bits) {
    const uint32_t sign = UINT32_C(1) << 31;
    return bits >= sign ? bits : sign - bits;
}

static bool find_merge(const merger *work, const symbol *left, const symbol *right, sb_merge *merge) {
    const sb_bpe *bpe = work->bpe;
    if (bpe->merges) {
        if (left->token == SB_NO_TOKEN || right->token == SB_NO_TOKEN)
            return false;
        *merge = *merge_slot(bpe, left->token, right->token);
        return merge->left != SB_NO_TOKEN;
    }
    const sb_text joined = sb_text_slice(work->word, left->start, right->start + right->length);
    merge->result = sb_vocabulary_find_text(bpe->vocabulary, joined);
    if (merge->result == SB_NO_TOKEN || bpe->vocabulary->tokens[merge->result].kind == SB_TOKEN_BYTE)
        return false;
    merge->rank = bpe->scores ? score_rank(sb_array_word(bpe->scores, (size_t)merge->result)) : 0;
    return true;
}

static void heap_push(merger *work, candidate added) {
    size_t at = work->heap_count++;
    for (; at > 0 && work->heap[(at - 1) / 2].order > added.order; at = (at - 1) / 2)
        work->heap[at] = work->heap[(at - 1) / 2];
    work->heap[at] = added;
}

static candidate heap_pop(merger *work) {
    candidate *heap = work->heap;
    const candidate best = heap[0], last = heap[--work->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < work->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < work->heap_count && heap[child + 1].order < heap[child].order;
        if (last.order <= heap[child].order)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static void offer_pair(merger *work, uint32_t index) {
    if (index == NO_SYMBOL || work->symbols[index].next == NO_SYMBOL)
        return;
    const symbol *left = &work->symbols[index], *right = &work->symbols[left->next];
    sb_merge merge;
    if (find_merge(work, left, right, &merge))
        heap_push(work, (candidate){(uint64_t)merge.rank << 32 | index, merge.result,
                                    left->length + right->length});
}

static void merge_symbols(merger *work, uint32_t count) {
    for (uint32_t index = 0; index < count; index++)
        offer_pair(work, index);
    while (work->heap_count) {
        const candidate best = heap_pop(work);
        const uint32_t index = (uint32_t)best.order;
        symbol *left = &work->symbols[index];
        if (!left->length || left->next == NO_SYMBOL)
            continue;
        symbol *right = &work->symbols[left->next];
        if (left->length + right->length != best.length)
            continue;
        *left = (symbol){best.result, left->start, best.length, left->previous, right->next};
        right->length = 0;
        if (left->next != NO_SYMBOL)
            work->symbols[left->next].previous = index;
        offer_pair(work, left->previous);
        offer_pair(work, index);
    }
}

static bool has_byte_tokens(const sb_bpe *bpe, sb_text text) {
    for (size_t i = 0; i < text.length; i++)
        if (bpe->byte_tokens[(uint8_t)text.bytes[i]] == SB_NO_TOKEN)
            return false;
    return true;
}

/* Like Hugging Face, this leaves out what has no token at all, so that its neighbours may join. */
static uint32_t make_symbols(merger *work) {
    const sb_bpe *bpe = work->bpe;
    const bool keeps_all = !bpe->merges || bpe->vocabulary->roles.unknown != SB_NO_TOKEN;
    uint32_t count = 0;
    for (uint32_t at = 0, length; at < work->word.length; at += length) {
        length = bpe->bytewise ? 1 : (uint32_t)sb_character_at(work->word, at).length;
        const sb_text text = sb_text_slice(work->word, at, at + length);
        const int32_t token = bpe->bytewise ? bpe->byte_tokens[(uint8_t)text.bytes[0]]
                                            : sb_vocabulary_find_text(bpe->vocabulary, text);
        if (token == SB_NO_TOKEN && !keeps_all && !has_byte_tokens(bpe, text))
            continue;
        work->symbols[count] = (symbol){token, at, length, count ? count - 1 : NO_SYMBOL, count + 1};
        count++;
    }
    if (count)
        work->symbols[count - 1].next = NO_SYMBOL;
    return count;
}

/* The word's ids start at `first`. */
static sb_status append_symbols(const merger *work, size_t first, sb_ids *ids, sb_error *error) {
    const sb_bpe *bpe = work->bpe;
    const int32_t unknown = bpe->vocabulary->roles.unknown;
    for (uint32_t index = work->first; index != NO_SYMBOL; index = work->symbols[index].next) {
        const symbol *part = &work->symbols[index];
        const sb_text text = sb_text_slice(work->word, part->start, part->start + part->length);
        const bool fused = bpe->fuse_unknown && ids->count > first && ids->items[ids->count - 1] == unknown;
        if (part->token != SB_NO_TOKEN) {
            SB_TRY(sb_ids_append(ids, part->token, error));
        } else if (has_byte_tokens(bpe, text)) {
            for (size_t i = 0; i < text.length; i++)
                SB_TRY(sb_ids_append(ids, bpe->byte_tokens[(uint8_t)text.bytes[i]], error));
        } else if (unknown != SB_NO_TOKEN && !fused) {
            SB_TRY(sb_ids_append(ids, unknown, error));
        }
    }
    return SAMEBITS_OK;
}

/* Merges a part of the word. False when out of memory. */
static bool merge_part(merger *work, sb_text part, sb_workspace *workspace, sb_error *error) {
    /* A join takes one candidate and offers two, and there are fewer joins than symbols. */
    const size_t most_candidates = 2 * part.length;
    if (!sb_reserve(&workspace->items, &workspace->capacity,
                    most_candidates * sizeof(candidate) + part.length * sizeof(symbol), 1, error))
        return false;
    candidate *heap = workspace->items;
    *work = (merger){work->bpe, part, (symbol *)(heap + most_candidates), .heap = heap};
    const uint32_t count = make_symbols(work);
    merge_symbols(work, count);
    work->first = count ? 0 : NO_SYMBOL;
    return true;
}

/* Gives where the second symbol starts, or the end if there is none. */
static size_t first_boundary(const merger *work) {
    const uint32_t second = work->first == NO_SYMBOL ? NO_SYMBOL : work->symbols[work->first].next;
    return second == NO_SYMBOL ? work->word.length : work->symbols[second].start;
}

/* Ends the list before the last symbol that starts by `limit`. Gives where that one starts, or 0 if no symbol
 * would be left, and sets where the one before it starts. */
static size_t cut_list(merger *work, size_t limit, size_t *last_start) {
    symbol *last = NULL;
    for (uint32_t index = work->first; index != NO_SYMBOL; index = work->symbols[index].next) {
        const uint32_t next = work->symbols[index].next;
        if (next == NO_SYMBOL || work->symbols[next].start > limit)
            break;
        last = &work->symbols[index];
    }
    if (!last)
        return 0;
    const size_t cut = work->symbols[last->next].start;
    *last_start = last->start;
    last->next = NO_SYMBOL;
    return cut;
}

/* Merges one window after another, keeping the first three quarters of each. Tokens are those of the whole
 * word exactly if each two neighbours, merged on their own, stay as they are, so each seam is checked. */
static sb_status encode_by_windows(const sb_bpe *bpe, sb_text word, size_t window, sb_workspace *workspace,
                                   sb_ids *ids, bool *exact, sb_error *error) {
    const size_t first_id = ids->count;
    merger work = {.bpe = bpe};
    *exact = true;
    for (size_t start = 0, before_seam = 0; *exact && start < word.length;) {
        const size_t end = SB_MIN(start + window, word.length);
        SB_TRY_MEMORY(merge_part(&work, sb_text_slice(word, start, end), workspace, error));
        const size_t after_seam = start + first_boundary(&work);
        size_t last_start = 0;
        const size_t kept = end == word.length ? end - start : cut_list(&work, window / 4 * 3, &last_start);
        SB_TRY(append_symbols(&work, first_id, ids, error));
        if (start && !merge_part(&work, sb_text_slice(word, before_seam, after_seam), workspace, error))
            return SAMEBITS_ERROR_MEMORY;
        *exact = kept && (!start || before_seam + first_boundary(&work) == start);
        before_seam = start + last_start;
        start += kept;
    }
    return SAMEBITS_OK;
}

sb_status sb_bpe_encode(const sb_bpe *bpe, sb_text word, sb_workspace *workspace, sb_ids *ids,
                        sb_error *error) {
    if (word.length >= NO_SYMBOL)
        return SB_FAIL(error, ARGUMENT, "the text has a word of 4 GiB or more; cut it into parts");
    const size_t first_id = ids->count;
    bool exact = false;
    for (size_t window = FIRST_WINDOW; !exact; window *= 4) {
        ids->count = first_id;
        SB_TRY(encode_by_windows(bpe, word, window, workspace, ids, &exact, error));
    }
    return SAMEBITS_OK;
}
