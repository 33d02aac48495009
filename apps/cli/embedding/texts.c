#include "cli/embedding/texts.h"

#include "common/failure.h"
#include "common/json.h"

#include <inttypes.h>
#include <strings.h>

#define LIST_BYTES 256
#define REFUSE(list, error, format, ...)                                                                     \
    FAIL(error, FILE, "%s: line %" PRIu64 " " format, (list)->lines.path, (list)->line, __VA_ARGS__)

/* These are in the order of the words of --input-format. */
typedef enum table_format { NO_TABLE, JSON_LINES, CSV, TSV } table_format;

static table_format format_of(const cli_options *options) {
    const char *ending = options->prompt_file ? strrchr(options->prompt_file, '.') : NULL;
    if (options->input_format || !ending)
        return (table_format)options->input_format;
    if (!strcasecmp(ending, ".jsonl") || !strcasecmp(ending, ".ndjson"))
        return JSON_LINES;
    return !strcasecmp(ending, ".csv") ? CSV : !strcasecmp(ending, ".tsv") ? TSV : NO_TABLE;
}

bool check_text_format(const cli_options *options, samebits_error *error) {
    const char *delimiter = options->delimiter;
    if (!options->column)
        return !(options->input_format || delimiter) ||
               FAIL(error, ARGUMENT, "name the field that holds the texts with --column");
    if (!options->prompt_file)
        return FAIL(error, ARGUMENT, "--column names a field of a file; give that with -f");
    if (!format_of(options))
        return FAIL(error, ARGUMENT,
                    "%s: the name does not end in .jsonl, .csv or .tsv; give --input-format for --column",
                    options->prompt_file);
    if (delimiter && (format_of(options) != CSV || strlen(delimiter) != 1 || strchr("\"\r\n", *delimiter)))
        return FAIL(error, ARGUMENT, "--delimiter is for CSV, and takes one ASCII character, such as ';'");
    return true;
}

bool lacks_column(const cli_options *options) {
    return !options->column && format_of(options);
}

void texts_close(text_reader *list) {
    lines_close(&list->lines);
    buffer_free(&list->record);
}

/* Without the quotes, a message would hide the blanks around a name. */
static void list_name(char names[LIST_BYTES], const char *name) {
    char quoted[LIST_BYTES];
    snprintf(quoted, sizeof quoted, "\"%s\"", name);
    sb_list_append(names, LIST_BYTES, quoted);
}

/* ---- JSON Lines ---- */

static bool take_member(const text_reader *list, json_t *record, buffer *text, samebits_error *error) {
    const char *column = list->options->column, *name;
    json_t *value = json_object_get(record, column);
    if (json_is_string(value))
        return buffer_append(text, json_string_value(value), json_string_length(value), error);
    if (value)
        return REFUSE(list, error, "has a \"%s\" that is no string; give every record a text", column);
    if (!json_is_object(record))
        return REFUSE(list, error, "is no JSON object with a \"%s\"; write one on each line", column);
    char names[LIST_BYTES] = "";
    json_object_foreach(record, name, value) {
        list_name(names, name);
    }
    return REFUSE(list, error, "has no \"%s\"; its fields are: %s", column, names);
}

static bool next_member(text_reader *list, buffer *text, bool *found, samebits_error *error) {
    buffer *line = &list->record;
    do {
        line->length = 0;
        if (!lines_next(&list->lines, line, found, error))
            return false;
        line->bytes[line->length] = 0;
    } while (*found && strspn(line->bytes, " \t") == line->length);
    if (!*found)
        return true;
    list->line = list->lines.lines;
    json_auto_t *record = NULL;
    const samebits_status status = value_of_json(line->bytes, line->length, &record, error);
    if (status != SAMEBITS_ERROR_ARGUMENT)
        return !status && take_member(list, record, text, error);
    const samebits_error cause = *error;
    const char *colon = strchr(cause.message, ':');
    return REFUSE(list, error, "is not valid JSON%s; write one object on each line", colon ? colon : "");
}

/* ---- CSV, as RFC 4180 has it ---- */

static bool add_byte(text_reader *list, int byte, samebits_error *error) {
    return buffer_append(&list->record, &(char){(char)byte}, 1, error);
}

/* Reads from after an opening quote, and gives the byte after the closing one. CRLF becomes LF, so that a
 * text does not depend on the system that saved the file. */
static int read_quoted(text_reader *list, samebits_error *error) {
    for (int previous = 0, byte;; previous = byte) {
        byte = lines_next_byte(&list->lines, error);
        if (byte == LINES_END)
            (void)REFUSE(list, error, "opens a quote that never closes; %s",
                         "write a quote in a field as two");
        if (byte < 0)
            return LINES_FAILED;
        if (byte == '"' && (byte = lines_next_byte(&list->lines, error)) != '"')
            return byte;
        list->lines.lines += byte == '\n';
        list->record.length -= byte == '\n' && previous == '\r';
        if (!add_byte(list, byte, error))
            return LINES_FAILED;
    }
}

/* The record's fields each end with a zero byte, which no text file holds. An empty line has one field. */
static bool read_record(text_reader *list, size_t *fields, samebits_error *error) {
    const char *chosen = list->options->delimiter;
    const int delimiter = chosen ? *chosen : format_of(list->options) == TSV ? '\t' : ',';
    line_reader *lines = &list->lines;
    list->record.length = *fields = 0;
    list->line = lines->lines + 1;
    if (lines_take_empty(lines)) {
        *fields = 1;
        return add_byte(list, 0, error);
    }
    int byte;
    do {
        byte = lines_next_byte(lines, error);
        if (byte == LINES_END && !*fields)
            return true;
        const bool is_quoted = byte == '"';
        if (is_quoted)
            byte = read_quoted(list, error);
        for (; byte >= 0 && byte != delimiter && byte != '\n' && byte != '\r';
             byte = lines_next_byte(lines, error)) {
            if (is_quoted)
                return REFUSE(list, error, "has more text after a closing quote; %s",
                              "write a quote in a field as two, or give the right --delimiter");
            if (!add_byte(list, byte, error))
                return false;
        }
        if (byte == LINES_FAILED || !add_byte(list, 0, error))
            return false;
        ++*fields;
    } while (byte == delimiter);
    return lines_end(lines, byte, error);
}

static bool read_header(text_reader *list, samebits_error *error) {
    if (!read_record(list, &list->columns, error))
        return false;
    const char *name = list->record.bytes, *wanted = list->options->column;
    char names[LIST_BYTES] = "";
    size_t matches = 0;
    for (size_t i = 0; i < list->columns; i++, name += strlen(name) + 1) {
        list_name(names, name);
        if (!strcmp(name, wanted) && !matches++)
            list->column = i;
    }
    return matches == 1 || !list->columns ||
           REFUSE(list, error, "names %s column \"%s\"%s; its columns are: %s",
                  matches ? "more than one" : "no", wanted,
                  list->columns == 1 ? ", so the file may need another --delimiter or --input-format" : "",
                  names);
}

static bool next_field(text_reader *list, buffer *text, bool *found, samebits_error *error) {
    if (!list->columns && !read_header(list, error))
        return false;
    size_t fields;
    do {
        if (!read_record(list, &fields, error))
            return false;
    } while (fields == 1 && list->columns > 1 && !list->record.bytes[strspn(list->record.bytes, " \t")]);
    *found = fields != 0;
    if (!*found)
        return true;
    if (fields != list->columns)
        return REFUSE(
            list, error,
            "has %zu fields but the header has %zu; quote each field that holds a delimiter or a line "
            "break",
            fields, list->columns);
    const char *field = list->record.bytes;
    for (size_t i = 0; i < list->column; i++)
        field += strlen(field) + 1;
    return buffer_append(text, field, strlen(field), error);
}

bool texts_next(text_reader *list, buffer *text, bool *found, samebits_error *error) {
    list->line = list->lines.lines + 1;
    if (!list->options->column)
        return lines_next(&list->lines, text, found, error);
    return (format_of(list->options) == JSON_LINES ? next_member : next_field)(list, text, found, error);
}
