/* What each kind of model stores beside its tokens. */
#include "base/memory.h"
#include "base/sizes.h"
#include "text/tokenizer/import/import.h"
#include "text/tokenizer/keys.h"

#include <stdlib.h>

/* A merge is "left right" in older files and ["left", "right"] in newer ones. */
sb_status sb_import_offer_merge(void *merges, const json_t *merge, bool *taken, sb_error *error) {
    sb_merge_list *list = merges;
    const size_t start = list->storage.count;
    const sb_text left = sb_json_text(json_array_get(merge, 0)),
                  right = sb_json_text(json_array_get(merge, 1));
    *taken = json_is_string(merge) || (json_array_size(merge) == 2 && left.length && right.length);
    /* Spaces are spelled otherwise by the time that words are merged, so pairs with one never apply. */
    if (!*taken || memchr(left.bytes, ' ', left.length) || memchr(right.bytes, ' ', right.length))
        return SAMEBITS_OK;
    if (json_is_string(merge)) {
        SB_TRY(sb_bytes_append(&list->storage, sb_json_text(merge), error));
    } else {
        SB_TRY(sb_bytes_append(&list->storage, left, error));
        SB_TRY(sb_bytes_append(&list->storage, sb_text_of(" "), error));
        SB_TRY(sb_bytes_append(&list->storage, right, error));
    }
    SB_TRY_MEMORY(sb_reserve(&list->lines, &list->capacity, list->count + 1, sizeof *list->lines, error));
    list->lines[list->count++].length = list->storage.count - start;
    return SAMEBITS_OK;
}

/* llama.cpp merges SentencePiece tokens by score alone. A token's is minus the rank of its first merge. */
static sb_status set_scores(const sb_tokenizer_import *import, float *scores, sb_bytes *joined) {
    const sb_merge_list *list = import->merges;
    const json_t *vocab = sb_import_model_field(import, "vocab");
    for (size_t id = 0; id < import->count; id++)
        scores[id] = -(float)SB_MOST_TOKENS;
    for (size_t rank = SB_MIN(list->count, SB_MOST_TOKENS); rank-- > 0;) {
        joined->count = 0;
        SB_TRY(sb_bytes_append_replacing(joined, list->lines[rank], " ", "", import->error));
        SB_TRY(sb_bytes_append(joined, (sb_text){"", 1}, import->error));
        const int32_t id = sb_json_token_id(json_object_get(vocab, joined->items));
        if (id != SB_NO_TOKEN)
            scores[id] = -(float)rank;
    }
    SB_TRY(sb_import_set_array(import, SB_KEY_SCORES, SB_VALUE_F32, scores, import->count));
    return sb_source_set_bool(import->keys, SB_KEY_RANKED_MERGES, true, import->error);
}

static sb_status import_scores(const sb_tokenizer_import *import) {
    float *scores = sb_allocate(import->count, sizeof *scores, import->error);
    sb_bytes joined = {0};
    const sb_status status = scores ? set_scores(import, scores, &joined) : SAMEBITS_ERROR_MEMORY;
    free(scores);
    free(joined.items);
    return status;
}

/* The tree holds the merges of merges.txt, and of tokenizer.json only the damaged ones. */
static sb_status import_bpe(const sb_tokenizer_import *import) {
    sb_merge_list *list = import->merges;
    const json_t *merges = sb_import_model_field(import, "merges");
    bool healthy = json_is_array(merges);
    for (size_t i = 0; healthy && i < json_array_size(merges); i++)
        SB_TRY(sb_import_offer_merge(list, json_array_get(merges, i), &healthy, import->error));
    if (!healthy)
        return sb_import_damaged(import, "merges");
    const char *next = sb_bytes_text(&list->storage).bytes;
    for (size_t i = 0; i < list->count; next += list->lines[i++].length)
        list->lines[i].bytes = next;
    SB_TRY(sb_import_set_array(import, SB_KEY_MERGES, SB_VALUE_TEXT, list->lines, list->count));
    return import->model == &sb_byte_level_model ? SAMEBITS_OK : import_scores(import);
}

static sb_status set_unigram_scores(const sb_tokenizer_import *import, double *exact, float *rounded) {
    const json_t *vocab = sb_import_model_field(import, "vocab");
    bool lossy = false;
    for (size_t id = 0; id < json_array_size(vocab); id++) {
        exact[id] = json_number_value(json_array_get(json_array_get(vocab, id), 1));
        rounded[id] = (float)exact[id];
        lossy |= rounded[id] != exact[id];
    }
    SB_TRY(sb_import_set_array(import, SB_KEY_SCORES, SB_VALUE_F32, rounded, import->count));
    return lossy ? sb_import_set_array(import, SB_KEY_EXACT_SCORES, SB_VALUE_F64, exact, import->count)
                 : SAMEBITS_OK;
}

static sb_status import_unigram(const sb_tokenizer_import *import) {
    double *exact = sb_allocate(import->count, sizeof *exact, import->error);
    float *rounded = sb_allocate(import->count, sizeof *rounded, import->error);
    const sb_status status =
        exact && rounded ? set_unigram_scores(import, exact, rounded) : SAMEBITS_ERROR_MEMORY;
    free(exact);
    free(rounded);
    return status;
}

/* Respells "word" as U+2581 and "word", and "##piece" as "piece". */
static sb_status import_wordpiece(const sb_tokenizer_import *import) {
    const sb_text prefix = sb_json_text(sb_import_model_field(import, "continuing_subword_prefix"));
    const sb_text mark = sb_text_of(SB_SPACE_MARK);
    if (!prefix.length)
        return SB_FAIL(import->error, UNSUPPORTED,
                       "%s: WordPiece without a \"continuing_subword_prefix\" is not supported",
                       import->path);
    for (size_t id = 0; id < import->count; id++) {
        sb_text *spelling = &import->spellings[id];
        if (import->kinds[id] != SB_TOKEN_NORMAL)
            continue;
        if (spelling->length > prefix.length && sb_text_starts_with(*spelling, prefix)) {
            *spelling = sb_text_slice(*spelling, prefix.length, spelling->length);
            import->rules[id] = sb_text_starts_with(*spelling, mark) ? SB_RULE_CONTINUES : 0;
            continue;
        }
        char *marked = sb_source_allocate(import->keys, mark.length + spelling->length, import->error);
        SB_TRY_MEMORY(marked);
        memcpy(marked, mark.bytes, mark.length);
        memcpy(marked + mark.length, spelling->bytes, spelling->length);
        *spelling = (sb_text){marked, mark.length + spelling->length};
    }
    const double longest = json_number_value(sb_import_model_field(import, "max_input_chars_per_word"));
    if (longest < 1)
        return sb_import_damaged(import, "max_input_chars_per_word");
    return sb_source_set_u32(import->keys, SB_KEY_LONGEST_WORD, (uint32_t)SB_MIN(longest, UINT32_MAX),
                             import->error);
}

sb_status sb_import_model(const sb_tokenizer_import *import) {
    if (import->model == &sb_wordpiece_model)
        return import_wordpiece(import);
    return import->model == &sb_unigram_model ? import_unigram(import) : import_bpe(import);
}
