#include "lines.h"

#include "failure.h"
#include "utf8.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <utf8proc.h>

#define END (-1)
#define BROKEN (-2)
#define MARK "\xEF\xBB\xBF"
#define DOS_END '\x1A'

bool buffer_append(byte_buffer *buffer, const char *bytes, size_t length, samebits_error *error) {
    if (buffer->length + length >= buffer->capacity) {
        const size_t capacity = 2 * (buffer->length + length) + 256;
        buffer->bytes = resize_array(buffer->bytes, capacity, 1, error);
        if (!buffer->bytes)
            return false;
        buffer->capacity = capacity;
    }
    memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
    return true;
}

static bool cannot_read(const line_reader *reader, samebits_error *error) {
    return FAIL(error, FILE, "%s: cannot read it: %s; name a text file", reader->path, strerror(errno));
}

static bool starts_with(const line_reader *reader, const char *bytes, size_t length) {
    return reader->first_count >= length && memcmp(reader->first_bytes, bytes, length) == 0;
}

static bool choose_encoding(line_reader *reader, samebits_error *error) {
    static const struct {
        const char *mark;
        size_t bytes;
        bool big_endian;
    } wide[] = {
        {"\xFF\xFE\0\0", 4, false}, {"\0\0\xFE\xFF", 4, true}, {"\xFF\xFE", 2, false}, {"\xFE\xFF", 2, true}};
    if (starts_with(reader, "\x1F\x8B", 2) || starts_with(reader, "PK\3\4", 4))
        return FAIL(
            error, FILE,
            "%s: this is a compressed file or an office document; unpack it, or save it as plain text",
            reader->path);
    reader->unit_bytes = 1;
    for (size_t i = 0; reader->unit_bytes == 1 && i < sizeof wide / sizeof *wide; i++)
        if (starts_with(reader, wide[i].mark, wide[i].bytes)) {
            reader->unit_bytes = wide[i].bytes;
            reader->big_endian = wide[i].big_endian;
        }
    return true;
}

bool lines_open(line_reader *reader, const char *path, samebits_error *error) {
    const bool is_input = !strcmp(path, "-");
    reader->path = is_input ? "standard input" : path;
    reader->stream = is_input ? stdin : fopen(path, "rb");
    if (!reader->stream)
        return cannot_read(reader, error);
    struct stat file;
    if (fstat(fileno(reader->stream), &file) == 0 && S_ISREG(file.st_mode))
        reader->size = (uint64_t)file.st_size;
    reader->first_count = fread(reader->first_bytes, 1, sizeof reader->first_bytes, reader->stream);
    return ferror(reader->stream) ? cannot_read(reader, error) : choose_encoding(reader, error);
}

void lines_close(line_reader *reader) {
    if (reader->stream && reader->stream != stdin)
        fclose(reader->stream);
}

static int32_t read_unit(line_reader *reader) {
    if (reader->has_ahead) {
        reader->has_ahead = false;
        return reader->ahead;
    }
    uint32_t unit = 0;
    for (size_t i = 0; i < reader->unit_bytes; i++, reader->bytes_read++) {
        const int byte = reader->bytes_read < reader->first_count ? reader->first_bytes[reader->bytes_read]
                                                                  : getc_unlocked(reader->stream);
        if (byte == EOF)
            return i ? BROKEN : END;
        unit |= (uint32_t)byte << 8 * (reader->big_endian ? reader->unit_bytes - 1 - i : i);
    }
    return unit <= 0x10FFFF ? (int32_t)unit : BROKEN;
}

static bool refuse(const line_reader *reader, const char *fault, samebits_error *error) {
    return FAIL(error, FILE, "%s: line %" PRIu64 " %s", reader->path, reader->lines + 1, fault);
}

static bool append_unit(line_reader *reader, int32_t unit, byte_buffer *text, samebits_error *error) {
    utf8proc_uint8_t bytes[4] = {(utf8proc_uint8_t)unit};
    if (unit == 0)
        return refuse(
            reader,
            "holds a zero byte, so this is no text, or UTF-16 without a byte-order mark; save it as UTF-8",
            error);
    if (reader->unit_bytes == 1)
        return buffer_append(text, (const char *)bytes, 1, error);
    if (reader->unit_bytes == 2 && unit >= 0xD800 && unit < 0xDC00) {
        const int32_t low = read_unit(reader);
        unit = low >= 0xDC00 && low < 0xE000 ? 0x10000 + (unit - 0xD800) * 0x400 + (low - 0xDC00) : BROKEN;
    }
    if (!utf8proc_codepoint_valid(unit))
        return refuse(reader,
                      reader->unit_bytes == 2 ? "is damaged UTF-16; save the file again"
                                              : "is damaged UTF-32; save the file again",
                      error);
    return buffer_append(text, (const char *)bytes, (size_t)utf8proc_encode_char(unit, bytes), error);
}

/* Returns before a line feed belong to it. Where both kinds of ending occur, tools disagree on the rows. */
static bool end_line(line_reader *reader, int32_t unit, samebits_error *error) {
    uint64_t returns = 0;
    for (; unit == '\r'; unit = read_unit(reader))
        returns++;
    const int32_t ending = unit == '\n' || (unit == END && reader->ending == '\n') ? '\n' : '\r';
    if (reader->ending && reader->ending != ending)
        return refuse(reader,
                      "mixes lone carriage returns with line feeds, so the rows are unclear; remove the "
                      "returns, or end every line alike",
                      error);
    reader->ending = ending;
    if (ending == '\r') {
        reader->empty_lines = returns - 1;
        reader->ahead = unit;
        reader->has_ahead = true;
    }
    return true;
}

bool lines_next(line_reader *reader, byte_buffer *text, bool *found, samebits_error *error) {
    *found = true;
    if (!buffer_append(text, "", 0, error))
        return false;
    if (reader->empty_lines) {
        reader->empty_lines--;
        reader->lines++;
        return true;
    }
    const size_t start = text->length;
    int32_t unit;
    while ((unit = read_unit(reader)) != END && unit != '\n' && unit != '\r') {
        if (!append_unit(reader, unit, text, error))
            return false;
        /* Files that were joined have a byte-order mark at the start of each. */
        if (text->length - start == strlen(MARK) && memcmp(text->bytes + start, MARK, strlen(MARK)) == 0)
            text->length = start;
    }
    if (unit != END && !end_line(reader, unit, error))
        return false;
    if (ferror(reader->stream))
        return cannot_read(reader, error);
    if (unit == END && text->length > start && text->bytes[text->length - 1] == DOS_END)
        text->length--;
    if (!utf8_is_valid(text->bytes + start, text->length - start))
        return refuse(
            reader,
            "is not UTF-8; if the file has an older encoding such as Windows-1252, convert it with iconv",
            error);
    *found = unit != END || text->length > start;
    reader->lines += *found;
    return true;
}
