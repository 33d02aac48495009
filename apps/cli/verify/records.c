#include "cli/verify/records.h"

#include "base/json_scanner.h"

#define DATA_FIELD "data:"

/* Of a stream of events, only the data count. */
static void start_record(record_reader *self) {
    buffer *text = &self->text;
    self->is_event = sb_starts_with(text->bytes, DATA_FIELD);
    self->has_one_a_line |= self->is_event;
    if (self->is_event)
        memset(text->bytes, ' ', strlen(DATA_FIELD));
    if (strspn(text->bytes, " \t") == text->length || *text->bytes == ':' ||
        sb_starts_with(text->bytes, "event:"))
        text->length = 0;
}

/* Once a record has had one line, all have, so that a damaged one cannot take those that follow with it. */
bool records_next(record_reader *self, samebits_error *error) {
    buffer *text = &self->text;
    sb_json_scanner scanner = {0};
    text->length = 0;
    for (bool found = true; found && (!text->length || (scanner.depth && !self->has_one_a_line));) {
        size_t at = text->length;
        if ((at && !buffer_append(text, "\n", 1, error)) || !lines_next(&self->lines, text, &found, error))
            return false;
        text->bytes[text->length] = 0;
        self->line = at ? self->line : self->lines.lines;
        if (!at)
            start_record(self);
        for (; at < text->length; at++)
            sb_json_scan(&scanner, text->bytes[at]);
    }
    self->has_one_a_line |= self->line == self->lines.lines;
    return true;
}

void records_close(record_reader *self) {
    lines_close(&self->lines);
    buffer_free(&self->text);
}

/* A completion's alternatives have tokens as their keys, and Jansson cannot hold a key with U+0000. Those
 * keys are never checked, so they get the character's symbol. */
static void replace_zeros_in_keys(buffer *text) {
    static const char zero[] = "\\u0000", symbol[] = "\\u2400";
    sb_json_scanner scanner = {0};
    for (char *at = text->bytes, *start = at; *at; at++) {
        start = scanner.in_string ? start : at;
        const bool was_in_string = scanner.in_string;
        sb_json_scan(&scanner, *at);
        if (!was_in_string || scanner.in_string || at[1 + strspn(at + 1, " \t\n")] != ':')
            continue;
        for (; start < at; start += *start == '\\' ? 2 : 1)
            if (sb_starts_with(start, zero))
                memcpy(start, symbol, sizeof symbol - 1);
    }
}

samebits_status records_parse(record_reader *self, json_t **value, samebits_error *error) {
    replace_zeros_in_keys(&self->text);
    return sb_json_from_argument("it", (sb_text){self->text.bytes, self->text.length},
                                 SB_JSON_NUL | SB_JSON_HUGE_INTEGERS | SB_JSON_UNIQUE_KEYS, value, error);
}
