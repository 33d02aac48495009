/* Writes GBNF. */
#include "text/grammar/gbnf.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <stdio.h>
#include <stdlib.h>

/* So many choices are left side by side. Groups nest only half as deep as GBNF allows. */
#define FEW_CHOICES 64
#define MOST_NESTING 64

static sb_status append(sb_bytes *gbnf, const char *text, sb_error *error) {
    return sb_bytes_append(gbnf, sb_text_of(text), error);
}

sb_status sb_gbnf_append_literal(sb_bytes *gbnf, sb_text text, sb_error *error) {
    SB_TRY(append(gbnf, "\"", error));
    for (size_t i = 0; i < text.length; i++) {
        const uint8_t byte = (uint8_t)text.bytes[i];
        char spelled[8] = {(char)byte};
        if (byte == '"' || byte == '\\' || byte == '\n')
            snprintf(spelled, sizeof spelled, "\\%c", byte == '\n' ? 'n' : byte);
        else if (byte < ' ')
            snprintf(spelled, sizeof spelled, "\\x%02X", byte);
        SB_TRY(append(gbnf, spelled, error));
    }
    return append(gbnf, "\"", error);
}

static sb_status append_between(sb_bytes *gbnf, const char *before, sb_text literal, const char *after,
                                sb_error *error) {
    SB_TRY(append(gbnf, before, error));
    SB_TRY(sb_gbnf_append_literal(gbnf, literal, error));
    return append(gbnf, after, error);
}

/* Counts the bytes of the whole characters that both texts start with. */
static size_t shared_start(const char *first, const char *second) {
    size_t length = 0;
    while (first[length] && first[length] == second[length])
        length++;
    while (length && sb_utf8_is_continuation(first[length]))
        length--;
    return length;
}

/* Each token tries all alternatives that are open, so many choices become a trie. They are sorted then, and
 * their first `done` bytes have been written. */
static sb_status append_choices(sb_bytes *gbnf, const char *const *choices, size_t count, size_t done,
                                uint32_t nesting, sb_error *error) {
    const bool groups = count > FEW_CHOICES && nesting < MOST_NESTING;
    for (size_t first = 0, end; first < count; first = end) {
        sb_text start = sb_text_of(choices[first] + done);
        for (end = first + 1; groups && end < count && shared_start(start.bytes, choices[end] + done);)
            end++;
        const bool is_group = end - first > 1;
        start.length = is_group ? shared_start(start.bytes, choices[end - 1] + done) : start.length;
        SB_TRY(append_between(gbnf, first ? " | " : "", start, is_group ? " (" : "", error));
        if (is_group) {
            SB_TRY(
                append_choices(gbnf, choices + first, end - first, done + start.length, nesting + 1, error));
            SB_TRY(append(gbnf, ")", error));
        }
    }
    return SAMEBITS_OK;
}

static int compare_choices(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

sb_status sb_gbnf_append_options(sb_bytes *gbnf, const samebits_grammar_options *options, sb_error *error) {
    if (options->regex)
        return append_between(gbnf, "root ::= %regex(", sb_text_of(options->regex), ")", error);
    if (!options->choices || !options->choice_count)
        return SB_FAIL(error, ARGUMENT, "a grammar's list of choices must not be empty");
    const size_t count = options->choice_count;
    for (size_t i = 0; i < count; i++)
        if (!options->choices[i])
            return SB_FAIL(error, ARGUMENT, "the grammar's choice %zu is NULL", i);
    SB_TRY(append(gbnf, "root ::= ", error));
    const char **choices = sb_allocate(count, sizeof *choices, error);
    SB_TRY_MEMORY(choices);
    memcpy(choices, options->choices, count * sizeof *choices);
    if (count > FEW_CHOICES)
        qsort(choices, count, sizeof *choices, compare_choices);
    const sb_status status = append_choices(gbnf, choices, count, 0, 0, error);
    free(choices);
    return status;
}

sb_status sb_gbnf_append_output(sb_bytes *gbnf, const sb_grammar *grammar, sb_error *error) {
    if (grammar->reasoning_end.length) {
        SB_TRY(append_between(gbnf, "(", grammar->reasoning_start, "", error));
        SB_TRY(append_between(gbnf, " %until(", grammar->reasoning_end, ")", error));
        SB_TRY(append_between(gbnf, " ", grammar->reasoning_end, " \"\\n\"{0,2})", error));
        SB_TRY(append(gbnf, grammar->reasoning_start.length ? "? " : " ", error));
    }
    SB_TRY(append_between(gbnf, "", grammar->prefix, " root ", error));
    return sb_gbnf_append_literal(gbnf, grammar->suffix, error);
}
