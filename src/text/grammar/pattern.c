/* Reads the part of ECMA-262's regular expressions that a finite automaton can match. */
#include "text/grammar/pattern.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "text/grammar/scanner.h"

#include <stdlib.h>

#define MOST_DEPTH 32
#define A_CLASS (-1) /* in place of a character */

typedef struct parser {
    sb_scanner scanner;
    sb_pattern *pattern;
    sb_error *error;
} parser;

static const sb_character_range digits[] = {{'0', '9'}};
static const sb_character_range word_characters[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
static const sb_character_range line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
static const sb_character_range spaces[] = {
    {'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
    {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};

static sb_status refuse(const parser *in, sb_status status, const char *what) {
    sb_error_set(in->error, status, "the \"pattern\" %.*s has %s at offset %zu", SB_QUOTED(in->scanner.text),
                 what, in->scanner.at);
    return status;
}

static bool sees(const parser *in, const char *word) {
    return sb_sees(&in->scanner, word);
}

static bool takes(parser *in, const char *word) {
    return sb_takes(&in->scanner, word);
}

static sb_status take_character(parser *in, int32_t *code) {
    *code = sb_take_character(&in->scanner);
    return *code < 0 ? refuse(in, SAMEBITS_ERROR_ARGUMENT, "an early end") : SAMEBITS_OK;
}

/* ---- The program ---- */

static sb_status insert(parser *in, size_t index, sb_instruction instruction) {
    sb_pattern *pattern = in->pattern;
    if (pattern->count == SB_MOST_INSTRUCTIONS)
        return refuse(in, SAMEBITS_ERROR_ARGUMENT, "over 8,192 steps, with its repeats written out,");
    SB_TRY_MEMORY(sb_reserve(&pattern->instructions, &pattern->capacity, pattern->count + 1,
                             sizeof instruction, in->error));
    sb_instruction *place = pattern->instructions + index;
    memmove(place + 1, place, (pattern->count++ - index) * sizeof *place);
    *place = instruction;
    return SAMEBITS_OK;
}

static sb_status emit(parser *in, sb_instruction_kind kind, int32_t jump) {
    return insert(in, in->pattern->count, (sb_instruction){kind, .jump = jump});
}

static void aim_at_end(const parser *in, size_t index) {
    in->pattern->instructions[index].jump = (int32_t)(in->pattern->count - index);
}

static sb_status emit_any_text(parser *in) {
    SB_TRY(emit(in, SB_FORK, 3));
    SB_TRY(emit(in, SB_NONE_OF, 0));
    return emit(in, SB_JUMP, -2);
}

static sb_status add_range(parser *in, uint32_t low, uint32_t high) {
    sb_pattern *pattern = in->pattern;
    SB_TRY_MEMORY(sb_reserve(&pattern->ranges, &pattern->range_capacity, pattern->range_count + 1,
                             sizeof *pattern->ranges, in->error));
    pattern->ranges[pattern->range_count++] = (sb_character_range){low, high};
    return SAMEBITS_OK;
}

static sb_status add_ranges(parser *in, const sb_character_range *ranges, size_t count, bool complement) {
    uint32_t low = 0;
    for (size_t i = 0; i < count; low = ranges[i++].high + 1)
        SB_TRY(complement ? add_range(in, low, ranges[i].low - 1)
                          : add_range(in, ranges[i].low, ranges[i].high));
    return complement ? add_range(in, low, SB_LAST_CHARACTER) : SAMEBITS_OK;
}

/* ---- Characters ---- */

/* Gives one character, or adds the ranges of a class such as \d. */
static sb_status take_member(parser *in, int32_t *code) {
    static const char letters[] = "fnrtv", controls[] = "\f\n\r\t\v";
    const bool escaped = takes(in, "\\");
    SB_TRY(take_character(in, code));
    const int32_t letter = *code, lower = letter | 0x20;
    if (!escaped || !((lower >= 'a' && lower <= 'z') || (letter >= '0' && letter <= '9')))
        return SAMEBITS_OK;
    *code = A_CLASS;
    if (lower == 'd')
        return add_ranges(in, digits, SB_COUNT(digits), letter != lower);
    if (lower == 'w')
        return add_ranges(in, word_characters, SB_COUNT(word_characters), letter != lower);
    if (lower == 's')
        return add_ranges(in, spaces, SB_COUNT(spaces), letter != lower);
    const size_t wanted = letter == 'u' ? 4 : letter == 'x' ? 2 : 0;
    uint32_t value = 0;
    if (strchr(letters, letter))
        value = (uint32_t)controls[strchr(letters, letter) - letters];
    else if (!wanted || sb_take_number(&in->scanner, 16, wanted, &value) < wanted)
        return refuse(in, SAMEBITS_ERROR_UNSUPPORTED, "an escape that is not supported");
    *code = (int32_t)value;
    return SAMEBITS_OK;
}

static sb_status parse_range(parser *in, bool in_brackets) {
    int32_t low = 0;
    SB_TRY(take_member(in, &low));
    if (low == A_CLASS)
        return SAMEBITS_OK;
    int32_t high = low;
    if (in_brackets && !sees(in, "-]") && takes(in, "-"))
        SB_TRY(take_member(in, &high));
    if (high < low)
        return refuse(in, SAMEBITS_ERROR_ARGUMENT, "a range out of order");
    return add_range(in, (uint32_t)low, (uint32_t)high);
}

static sb_status parse_characters(parser *in) {
    sb_instruction set = {SB_ONE_OF, .first_range = (uint32_t)in->pattern->range_count};
    if (takes(in, ".")) {
        SB_TRY(add_ranges(in, line_ends, SB_COUNT(line_ends), true));
    } else if (takes(in, "[")) {
        set.kind = takes(in, "^") ? SB_NONE_OF : SB_ONE_OF;
        while (!takes(in, "]"))
            SB_TRY(parse_range(in, true));
    } else {
        SB_TRY(parse_range(in, false));
    }
    set.range_count = (uint32_t)in->pattern->range_count - set.first_range;
    return insert(in, in->pattern->count, set);
}

/* ---- Structure ---- */

static sb_status parse_choice(parser *in, uint32_t depth);

static sb_status parse_to_parenthesis(parser *in, uint32_t depth) {
    SB_TRY(parse_choice(in, depth + 1));
    return takes(in, ")") ? SAMEBITS_OK : refuse(in, SAMEBITS_ERROR_ARGUMENT, "an unclosed group");
}

static bool sees_lookahead(const parser *in) {
    return sees(in, "(?=") || sees(in, "(?!");
}

static sb_status parse_lookahead(parser *in, uint32_t depth) {
    const size_t start = in->pattern->count;
    SB_TRY(emit(in, sees(in, "(?=") ? SB_BEFORE : SB_NOT_BEFORE, 0));
    in->scanner.at += strlen("(?=");
    SB_TRY(parse_to_parenthesis(in, depth));
    SB_TRY(emit(in, SB_MATCH, 0));
    aim_at_end(in, start);
    return SAMEBITS_OK;
}

/* Python's and Rust's anchors are taken too, since their programs write many schemas. */
static sb_status parse_atom(parser *in, uint32_t depth) {
    if (sees_lookahead(in))
        return parse_lookahead(in, depth);
    if (takes(in, "^") || takes(in, "\\A"))
        return emit(in, SB_AT_START, 0);
    if (takes(in, "$") || takes(in, "\\z") || takes(in, "\\Z"))
        return emit(in, SB_AT_END, 0);
    if (sees(in, "*") || sees(in, "+") || sees(in, "?"))
        return refuse(in, SAMEBITS_ERROR_ARGUMENT, "nothing to repeat");
    if (!takes(in, "("))
        return parse_characters(in);
    if (!sees(in, "?<=") && !sees(in, "?<!") && (takes(in, "?<") || takes(in, "?P<"))) {
        for (int32_t code = 0; code != '>';)
            SB_TRY(take_character(in, &code));
    } else if (!takes(in, "?:") && sees(in, "?")) {
        return refuse(in, SAMEBITS_ERROR_UNSUPPORTED, "a lookbehind or flag that is not supported");
    }
    return parse_to_parenthesis(in, depth);
}

/* A brace that starts no count is a character. */
static bool take_quantifier(parser *in, uint32_t *least, uint32_t *most) {
    const size_t start = in->scanner.at;
    if (sb_take_repeat_sign(&in->scanner, least, most))
        return true;
    if (takes(in, "{") && sb_take_number(&in->scanner, 10, 9, least)) {
        *most = *least;
        if (takes(in, ",") && !sb_take_number(&in->scanner, 10, 9, most))
            *most = SB_UNBOUNDED;
        if (takes(in, "}"))
            return true;
    }
    in->scanner.at = start;
    return false;
}

/* Appends the repeats of the run from `start` on, and then removes that run. */
static sb_status repeat(parser *in, size_t start, uint32_t least, uint32_t most) {
    sb_pattern *pattern = in->pattern;
    const size_t length = pattern->count - start, first_fork = pattern->count + least * length;
    if (most < least)
        return refuse(in, SAMEBITS_ERROR_ARGUMENT, "counts out of order");
    if (!length)
        return SAMEBITS_OK;
    for (uint32_t copy = 0; copy < (most == SB_UNBOUNDED ? least + 1 : most); copy++) {
        if (copy >= least)
            SB_TRY(emit(in, SB_FORK, 0));
        for (size_t i = 0; i < length; i++)
            SB_TRY(insert(in, pattern->count, pattern->instructions[start + i]));
    }
    const size_t forks_end = pattern->count;
    if (most == SB_UNBOUNDED)
        SB_TRY(emit(in, SB_JUMP, -(int32_t)length - 1));
    for (size_t fork = first_fork; fork < forks_end; fork += length + 1)
        aim_at_end(in, fork);
    pattern->count -= length;
    sb_instruction *run = pattern->instructions + start;
    memmove(run, run + length, (pattern->count - start) * sizeof *run);
    return SAMEBITS_OK;
}

static sb_status parse_sequence(parser *in, uint32_t depth) {
    while (!sb_at_end(&in->scanner) && !sees(in, "|") && !sees(in, ")")) {
        const size_t start = in->pattern->count;
        uint32_t least, most;
        SB_TRY(parse_atom(in, depth));
        if (take_quantifier(in, &least, &most)) {
            takes(in, "?"); /* laziness changes no match */
            SB_TRY(repeat(in, start, least, most));
        }
    }
    return SAMEBITS_OK;
}

static sb_status parse_choice(parser *in, uint32_t depth) {
    if (depth > MOST_DEPTH)
        return refuse(in, SAMEBITS_ERROR_ARGUMENT, "groups nested over 32 deep");
    const size_t start = in->pattern->count;
    SB_TRY(parse_sequence(in, depth));
    while (takes(in, "|")) {
        SB_TRY(insert(in, start, (sb_instruction){.kind = SB_FORK}));
        const size_t jump = in->pattern->count;
        SB_TRY(emit(in, SB_JUMP, 0));
        aim_at_end(in, start);
        SB_TRY(parse_sequence(in, depth));
        aim_at_end(in, jump);
    }
    return SAMEBITS_OK;
}

/* Lookaheads after a leading ^ cover all the alternatives that follow. That allows fewer texts than ECMA-262
 * does, but receipts depend on it. */
sb_status sb_pattern_parse(sb_text text, bool whole, sb_pattern *pattern, sb_error *error) {
    parser in = {{text, 0}, pattern, error};
    const bool looks_ahead = !whole && (sees(&in, "^(?=") || sees(&in, "^(?!"));
    if (looks_ahead)
        takes(&in, "^");
    else if (!whole)
        SB_TRY(emit_any_text(&in));
    while (looks_ahead && sees_lookahead(&in))
        SB_TRY(parse_lookahead(&in, 0));
    SB_TRY(parse_choice(&in, 0));
    if (!sb_at_end(&in.scanner))
        return refuse(&in, SAMEBITS_ERROR_ARGUMENT, "a stray parenthesis");
    if (whole)
        SB_TRY(emit(&in, SB_AT_END, 0));
    return emit(&in, SB_MATCH, 0);
}

sb_status sb_pattern_append_literal(sb_bytes *expression, sb_text text, sb_error *error) {
    for (size_t i = 0; i < text.length; i++) {
        if (strchr("\\^$.|?*+()[]{}", text.bytes[i]))
            SB_TRY(sb_bytes_append(expression, sb_text_of("\\"), error));
        SB_TRY(sb_bytes_append(expression, sb_text_slice(text, i, i + 1), error));
    }
    return SAMEBITS_OK;
}

void sb_pattern_free(sb_pattern *pattern) {
    free(pattern->instructions);
    free(pattern->ranges);
}

sb_status sb_automaton_of(sb_text expression, bool whole, uint32_t least, int64_t *budget,
                          sb_automaton **automaton, sb_error *error) {
    sb_pattern pattern = {0};
    *budget -= 16 * (int64_t)expression.length;
    sb_status status = sb_pattern_parse(expression, whole, &pattern, error);
    if (status == SAMEBITS_OK)
        status = sb_automaton_create(&pattern, least, budget, automaton, error);
    sb_pattern_free(&pattern);
    return status;
}
