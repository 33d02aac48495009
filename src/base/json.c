#include "base/json.h"

#include "base/fpu.h"
#include "base/memory.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define END (-1)
#define LARGEST_EXPONENT 1000000000000LL

typedef struct reader {
    sb_text text;
    size_t at;
    unsigned flags;
    char *scratch; /* the terminated keys of the open objects, and then the token in hand */
    size_t used, capacity;
    const sb_json_drain *drain;
    bool draining; /* the latest member at the drain's depth has its key */
    sb_error *error;
} reader;

static sb_status refuse(const reader *in, const char *cause) {
    size_t line = 1;
    for (size_t i = 0; i < in->at; i++)
        line += in->text.bytes[i] == '\n';
    return SB_FAIL(in->error, ARGUMENT, "line %zu: %s", line,
                   in->at < in->text.length ? cause : "the text ends too early");
}

static sb_status check_memory(const reader *in, bool enough) {
    return enough ? SAMEBITS_OK : SB_FAIL(in->error, MEMORY, "out of memory reading JSON");
}

static sb_status check_made(const reader *in, const json_t *value) {
    return check_memory(in, value != NULL);
}

static int peek(const reader *in) {
    return in->at < in->text.length ? (unsigned char)in->text.bytes[in->at] : END;
}

static bool take(reader *in, int expected) {
    const bool found = peek(in) == expected;
    in->at += found;
    return found;
}

static bool take_word(reader *in, const char *word) {
    const bool found =
        sb_text_starts_with(sb_text_slice(in->text, in->at, in->text.length), sb_text_of(word));
    in->at += found ? strlen(word) : 0;
    return found;
}

static void skip_space(reader *in) {
    while (peek(in) == ' ' || peek(in) == '\n' || peek(in) == '\t' || peek(in) == '\r')
        in->at++;
}

static bool take_after_space(reader *in, int expected) {
    skip_space(in);
    return take(in, expected);
}

static sb_status keep(reader *in, const void *bytes, size_t length) {
    SB_TRY_MEMORY(sb_reserve(&in->scratch, &in->capacity, in->used + length + 1, 1, in->error));
    memcpy(in->scratch + in->used, bytes, length);
    in->used += length;
    in->scratch[in->used] = '\0';
    return SAMEBITS_OK;
}

/* Gives -1 unless four hexadecimal digits follow. */
static int32_t take_code_unit(reader *in) {
    int32_t unit = 0;
    for (int i = 0; i < 4; i++, in->at++) {
        const int digit = peek(in), letter = digit | 0x20;
        if (digit >= '0' && digit <= '9')
            unit = unit * 16 + digit - '0';
        else if (letter >= 'a' && letter <= 'f')
            unit = unit * 16 + letter - 'a' + 10;
        else
            return -1;
    }
    return unit;
}

static sb_status keep_escape(reader *in, bool allows_nul) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; letters[i]; i++)
        if (take(in, letters[i]))
            return keep(in, &meanings[i], 1);
    int32_t code = take(in, 'u') ? take_code_unit(in) : -1;
    if (code < 0)
        return refuse(in, "a string has a bad escape");
    if (code >> 11 == 0xD800 >> 11) {
        const int32_t low = code < 0xDC00 && take_word(in, "\\u") ? take_code_unit(in) : -1;
        if (low < 0xDC00 || low > 0xDFFF)
            return refuse(in, "a string has half of a surrogate pair");
        code = 0x10000 + (code - 0xD800) * 0x400 + low - 0xDC00;
    }
    if (code == 0 && !allows_nul)
        return refuse(in, "\\u0000 is not allowed here");
    utf8proc_uint8_t bytes[4];
    return keep(in, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

/* Passes over the characters that stand for themselves. */
static void skip_plain(reader *in) {
    for (int byte = peek(in); byte >= ' ' && byte != '"' && byte != '\\'; byte = peek(in)) {
        utf8proc_int32_t code;
        const utf8proc_ssize_t length =
            byte < 0x80 ? 1
                        : utf8proc_iterate((const utf8proc_uint8_t *)in->text.bytes + in->at,
                                           (utf8proc_ssize_t)(in->text.length - in->at), &code);
        if (length < 0)
            return;
        in->at += (size_t)length;
    }
}

/* The opening quote has been taken. */
static sb_status keep_string(reader *in, bool allows_nul) {
    for (;;) {
        const size_t start = in->at;
        skip_plain(in);
        SB_TRY(keep(in, in->text.bytes + start, in->at - start));
        if (take(in, '"'))
            return SAMEBITS_OK;
        if (!take(in, '\\'))
            return refuse(in,
                          peek(in) < ' ' ? "a string has a bare control character" : "a string is not UTF-8");
        SB_TRY(keep_escape(in, allows_nul));
    }
}

static sb_status take_digits(reader *in, sb_text *digits) {
    const size_t start = in->at;
    while (peek(in) >= '0' && peek(in) <= '9')
        in->at++;
    *digits = (sb_text){in->text.bytes + start, in->at - start};
    return digits->length ? SAMEBITS_OK : refuse(in, "a number lacks a digit");
}

static sb_status take_exponent(reader *in, long long *exponent) {
    const bool negative = !take(in, '+') && take(in, '-');
    sb_text digits;
    SB_TRY(take_digits(in, &digits));
    for (size_t i = 0; i < digits.length && *exponent < LARGEST_EXPONENT; i++)
        *exponent = *exponent * 10 + digits.bytes[i] - '0';
    *exponent = negative ? -*exponent : *exponent;
    return SAMEBITS_OK;
}

static sb_status refuse_number(reader *in, size_t start, const char *cause) {
    in->at = start;
    return refuse(in, cause);
}

/* strtod is given no decimal point, whose spelling follows the locale. */
static sb_status read_number(reader *in, json_t **value) {
    const size_t start = in->at, kept = in->used;
    take(in, '-');
    sb_text whole, fraction = {"", 0};
    SB_TRY(take_digits(in, &whole));
    if (whole.length > 1 && whole.bytes[0] == '0')
        return refuse_number(in, start, "a number starts with a zero");
    const size_t whole_end = in->at;
    long long exponent = 0;
    if (take(in, '.'))
        SB_TRY(take_digits(in, &fraction));
    if (take(in, 'e') || take(in, 'E'))
        SB_TRY(take_exponent(in, &exponent));
    SB_TRY(keep(in, in->text.bytes + start, whole_end - start));
    if (in->at == whole_end) {
        errno = 0;
        const long long integer = strtoll(in->scratch + kept, NULL, 10);
        if (errno != ERANGE)
            return check_made(in, *value = json_integer(integer));
        if (!(in->flags & SB_JSON_HUGE_INTEGERS))
            return refuse_number(in, start, "an integer is beyond 64 bits");
    }
    char power[32];
    SB_TRY(keep(in, fraction.bytes, fraction.length));
    SB_TRY(keep(in, power, (size_t)sprintf(power, "e%lld", exponent - (long long)fraction.length)));
    const double real = strtod(in->scratch + kept, NULL);
    return isinf(real) ? refuse_number(in, start, "a number is too large")
                       : check_made(in, *value = json_real(real));
}

static sb_status read_value(reader *in, uint32_t depth, json_t **value);

static sb_status read_member(reader *in, uint32_t depth, json_t *container) {
    const size_t key = in->used;
    if (json_is_object(container)) {
        if (!take_after_space(in, '"'))
            return refuse(in, "a key in quotes is missing");
        SB_TRY(keep_string(in, false));
        in->used++;
        if (in->flags & SB_JSON_UNIQUE_KEYS && json_object_get(container, in->scratch + key))
            return refuse(in, "an object has a duplicate key");
        if (!take_after_space(in, ':'))
            return refuse(in, "a colon is missing");
    }
    if (in->drain && depth == in->drain->depth)
        in->draining = json_is_object(container) && strcmp(in->scratch + key, in->drain->key) == 0;
    json_t *member = NULL;
    sb_status status = read_value(in, depth, &member);
    in->used = key;
    bool taken = false;
    if (status == SAMEBITS_OK && in->draining && depth == in->drain->depth + 1 && json_is_array(container))
        status = in->drain->offer(in->drain->context, member, &taken, in->error);
    if (status != SAMEBITS_OK || taken) {
        json_decref(member);
        return status;
    }
    return check_memory(in, json_is_object(container)
                                ? json_object_set_new_nocheck(container, in->scratch + key, member) == 0
                                : json_array_append_new(container, member) == 0);
}

static sb_status read_members(reader *in, uint32_t depth, json_t *container, int closer) {
    SB_TRY(check_made(in, container));
    if (depth == SB_JSON_MOST_DEPTH)
        return refuse(in, "arrays and objects nest past the maximum depth");
    if (take_after_space(in, closer))
        return SAMEBITS_OK;
    do
        SB_TRY(read_member(in, depth + 1, container));
    while (take_after_space(in, ','));
    return take(in, closer) ? SAMEBITS_OK : refuse(in, "a comma or a closing bracket is missing");
}

/* After a failure, `value` holds what was made of it. */
static sb_status read_value(reader *in, uint32_t depth, json_t **value) {
    const size_t kept = in->used;
    if (take_after_space(in, '{'))
        return read_members(in, depth, *value = json_object(), '}');
    if (take(in, '['))
        return read_members(in, depth, *value = json_array(), ']');
    if (take(in, '"')) {
        SB_TRY(keep_string(in, in->flags & SB_JSON_NUL));
        return check_made(in, *value = json_stringn_nocheck(in->scratch + kept, in->used - kept));
    }
    if (peek(in) == '-' || (peek(in) >= '0' && peek(in) <= '9'))
        return read_number(in, value);
    *value = take_word(in, "true")    ? json_true()
             : take_word(in, "false") ? json_false()
             : take_word(in, "null")  ? json_null()
                                      : NULL;
    return *value ? SAMEBITS_OK : refuse(in, "a value is missing");
}

sb_status sb_json_from_text(sb_text text, unsigned flags, json_t **root, sb_error *error) {
    return sb_json_from_drained_text(text, flags, NULL, root, error);
}

sb_status sb_json_from_drained_text(sb_text text, unsigned flags, const sb_json_drain *drain, json_t **root,
                                    sb_error *error) {
    reader in = {.text = sb_text_without_mark(text), .flags = flags, .drain = drain, .error = error};
    *root = NULL;
    sb_status status;
    SB_WITH_DEFAULT_FPU(status = read_value(&in, 0, root));
    free(in.scratch);
    skip_space(&in);
    if (status == SAMEBITS_OK && peek(&in) != END)
        status = refuse(&in, "more text follows the value");
    if (status != SAMEBITS_OK) {
        json_decref(*root);
        *root = NULL;
    }
    return status;
}

/* The first pass only measures the text, so that no buffer has to grow. */
char *sb_json_to_text(const json_t *value, size_t flags) {
    const size_t length = json_dumpb(value, NULL, 0, flags);
    char *text = length ? sb_allocate(length + 1, 1, NULL) : NULL;
    if (text && json_dumpb(value, text, length, flags) == length)
        return text;
    free(text);
    return NULL;
}
