#include "text/tokenizer/unicode.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { LONGEST_DECOMPOSITION = 18, CODE_BITS = 21, CLASS_SHIFT = 56 };

bool sb_is_space(int32_t code) {
    if (code < 0xa0)
        return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

size_t sb_lower_case(int32_t code, int32_t lower[2]) {
    const int32_t dotted_capital_i = 0x130, dot_above = 0x307;
    lower[0] = code < 0 ? code : utf8proc_tolower(code);
    lower[1] = dot_above;
    return code == dotted_capital_i ? 2 : 1;
}

sb_status sb_bytes_append_character(sb_bytes *bytes, int32_t code, sb_error *error) {
    uint8_t encoded[4];
    const size_t length = (size_t)utf8proc_encode_char(code, encoded);
    return sb_bytes_append(bytes, (sb_text){(const char *)encoded, length}, error);
}

static uint64_t combining_class(int32_t code) {
    return (uint64_t)utf8proc_get_property(code)->combining_class;
}

static int compare_keys(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return SB_COMPARE(a, b);
}

/* A stable sort by combining class. utf8proc's own takes quadratic time on a long run of marks. */
static sb_status sort_marks(int32_t *codes, size_t count, sb_error *error) {
    uint64_t *keys = sb_allocate(count, sizeof *keys, error);
    SB_TRY_MEMORY(keys);
    for (size_t i = 0; i < count; i++)
        keys[i] = combining_class(codes[i]) << CLASS_SHIFT | (uint64_t)i << CODE_BITS | (uint64_t)codes[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        codes[i] = (int32_t)(keys[i] % (1 << CODE_BITS));
    free(keys);
    return SAMEBITS_OK;
}

/* The text is valid and not empty. Leaves room for one more code, which utf8proc_reencode needs. */
static sb_status decompose(sb_text text, unsigned form, sb_ids *codes, sb_error *error) {
    const utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form & SB_FORM_COMPATIBLE ? UTF8PROC_COMPAT : 0);
    codes->count = 0;
    size_t at = 0;
    do {
        SB_TRY_MEMORY(sb_reserve(&codes->items, &codes->capacity, codes->count + LONGEST_DECOMPOSITION + 1,
                                 sizeof(int32_t), error));
        const sb_character character = sb_character_at(text, at);
        codes->count += (size_t)utf8proc_decompose_char(character.code, codes->items + codes->count,
                                                        LONGEST_DECOMPOSITION, options, NULL);
        at += character.length;
    } while (at < text.length);
    for (size_t start = 0, end; start < codes->count; start = end + 1) {
        for (end = start; end < codes->count && combining_class(codes->items[end]);)
            end++;
        if (end - start > 1)
            SB_TRY(sort_marks(codes->items + start, end - start, error));
    }
    return SAMEBITS_OK;
}

static void replace_code(sb_ids *codes, int32_t from, int32_t to) {
    for (size_t i = 0; i < codes->count; i++)
        if (codes->items[i] == from)
            codes->items[i] = to;
}

/* utf8proc 2.8 loses U+11A7 after a Hangul syllable, so a surrogate, which no valid text holds, stands in
 * for it. */
static void compose(sb_ids *codes) {
    const int32_t fragile = 0x11a7, stand_in = 0xd800;
    replace_code(codes, fragile, stand_in);
    codes->count = (size_t)utf8proc_normalize_utf32(codes->items, (utf8proc_ssize_t)codes->count,
                                                    UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    replace_code(codes, stand_in, fragile);
}

static sb_status append_runs(sb_bytes *bytes, sb_text text, unsigned form, sb_ids *codes, sb_error *error) {
    for (size_t at = 0, end; at < text.length; at = end) {
        bool valid;
        end = sb_utf8_run_end(text, at, &valid);
        sb_text run = sb_text_slice(text, at, end);
        if (valid) {
            SB_TRY(decompose(run, form, codes, error));
            if (form & SB_FORM_COMPOSED)
                compose(codes);
            /* The UTF-8 overwrites the codes. */
            run = (sb_text){(const char *)codes->items,
                            (size_t)utf8proc_reencode(codes->items, (utf8proc_ssize_t)codes->count, 0)};
        }
        SB_TRY(sb_bytes_append(bytes, run, error));
    }
    return SAMEBITS_OK;
}

sb_status sb_bytes_append_normal_form(sb_bytes *bytes, sb_text text, unsigned form, sb_error *error) {
    if (sb_character_count(text) == text.length)
        return sb_bytes_append(bytes, text, error);
    sb_ids codes = {0};
    const sb_status status = append_runs(bytes, text, form, &codes, error);
    free(codes.items);
    return status;
}
