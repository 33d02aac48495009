/* cli/lines.h refuses a whole file for one byte that is not UTF-8, but here that must cost only its line. */
#include "cli/batch/input.h"

#include "base/os/file.h"
#include "base/os/text_decoder.h"
#include "base/sizes.h"
#include "cli/text_file.h"
#include "common/failure.h"

#include <errno.h>

#define MARK_BYTES 4
#define DOS_END "\x1A"

static bool read_line(batch_input *self, buffer *line, bool *ended, samebits_error *error) {
    int byte = 0;
    char bytes[1 << 12];
    line->length = 0;
    for (size_t count = sizeof bytes; count == sizeof bytes;) {
        for (count = 0; count < sizeof bytes && (byte = getc_unlocked(self->stream)) != EOF && byte != '\n' &&
                        byte != '\r';)
            bytes[count++] = (char)byte;
        /* Files that were joined have a byte-order mark at the start of each. */
        const sb_text read = {bytes, count}, piece = line->length ? read : sb_text_without_mark(read);
        buffer_add(line, piece.bytes, SB_MIN(piece.length, self->most_bytes + 1 - line->length));
    }
    if (byte == '\r' && (byte = getc_unlocked(self->stream)) != '\n')
        ungetc(byte, self->stream);
    self->number++;
    *ended = byte == EOF;
    if (line->length && (strspn(line->bytes, " \t" DOS_END) == line->length))
        line->length = 0;
    if (line->failed)
        return FAIL(error, MEMORY, "out of memory reading %s", self->name);
    return !ferror(self->stream) || cannot_read(self->name, error);
}

static bool take_line(batch_input *self, buffer *line, samebits_error *error) {
    line->length = 0;
    for (bool ended = false; !ended && !line->length;)
        if (!read_line(self, line, &ended, error))
            return false;
    sb_sha256_add(&self->seen, line->bytes, line->length);
    sb_sha256_add(&self->seen, "\n", line->length > 0);
    return true;
}

bool input_next(batch_input *self, buffer *line, samebits_error *error) {
    if (!take_line(self, line, error))
        return false;
    sb_sha256 seen = self->seen;
    return line->length || !memcmp(sb_sha256_finish(&seen).bytes, &self->digest, sizeof self->digest) ||
           FAIL(error, FILE, "%s changed while it was read; run the batch again, to another output",
                self->name);
}

static bool start_over(batch_input *self, samebits_error *error) {
    self->number = 0;
    self->seen = sb_sha256_start();
    return fseek(self->stream, 0, SEEK_SET) == 0 || cannot_read(self->name, error);
}

static bool survey(batch_input *self, samebits_error *error) {
    buffer line = {0};
    bool healthy = start_over(self, error);
    while (healthy && (healthy = take_line(self, &line, error)) && line.length) {
        self->count++;
        healthy = ids_note(&self->repeats, (sb_text){line.bytes, line.length}, self->number, error);
    }
    ids_settle(&self->repeats);
    buffer_free(&line);
    self->digest = sb_sha256_finish(&self->seen);
    return healthy && start_over(self, error);
}

static bool cannot_copy(const batch_input *self, samebits_error *error) {
    return FAIL(error, FILE, "cannot make a temporary copy of %s: %s; name a file in UTF-8", self->name,
                strerror(errno));
}

/* Copies the source into a temporary file, through the decoder if there is one. `head` has been read. */
static bool copy(batch_input *self, FILE *source, sb_text head, sb_text_decoder *decoder,
                 samebits_error *error) {
    char bytes[1 << 14];
    if (!(self->stream = tmpfile()))
        return cannot_copy(self, error);
    for (sb_text left = head; left.length || !feof(source);) {
        memmove(bytes, left.bytes, left.length);
        const size_t count = fread(bytes + left.length, 1, sizeof bytes - left.length, source);
        if (ferror(source))
            return cannot_read(self->name, error);
        left = (sb_text){bytes, left.length + count};
        if (decoder && sb_text_decoder_take(decoder, &left, feof(source), error))
            return false;
        const sb_text made = decoder ? (sb_text){decoder->text, decoder->length} : left;
        left.length = decoder ? left.length : 0;
        if (fwrite(made.bytes, 1, made.length, self->stream) != made.length)
            return cannot_copy(self, error);
    }
    return fflush(self->stream) == 0 || cannot_copy(self, error);
}

/* Only a file in UTF-8 can be read twice as it is. */
static bool take_source(batch_input *self, FILE *source, samebits_error *error) {
    char bytes[MARK_BYTES];
    const sb_text head = {bytes, fread(bytes, 1, sizeof bytes, source)};
    sb_text_decoder probe = {.name = self->name}, decoder = probe;
    sb_text_decoder_take(&probe, &(sb_text){head.bytes, head.length}, true, error);
    const bool is_wide = probe.encoding && strcmp(probe.encoding, "UTF-8") != 0;
    sb_file_info file;
    bool healthy = probe.encoding != NULL;
    if (!is_wide && source != stdin && sb_descriptor_info(fileno(source), &file) && file.is_regular)
        self->stream = source;
    else
        healthy = healthy && copy(self, source, head, is_wide ? &decoder : NULL, error);
    sb_text_decoder_close(&probe);
    sb_text_decoder_close(&decoder);
    return healthy;
}

bool input_open(batch_input *self, const char *path, size_t most_bytes, samebits_error *error) {
    *self = (batch_input){name_of_input(path), .most_bytes = most_bytes};
    FILE *source = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!source)
        return cannot_read(self->name, error);
    const bool is_taken = take_source(self, source, error);
    if (source != self->stream && source != stdin)
        fclose(source);
    return is_taken && survey(self, error) &&
           (self->count || FAIL(error, FILE, "%s is empty; give a request on each line", self->name));
}

void input_close(batch_input *self) {
    free(self->repeats.items);
    if (self->stream)
        fclose(self->stream);
}
