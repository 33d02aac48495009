#include "cli/batch/ids.h"

#include "base/json_scanner.h"
#include "base/memory.h"
#include "base/sha256.h"
#include "base/sizes.h"
#include "common/failure.h"

/* Gives the id as it is spelled, with its quotes, without parsing the line's body. */
static sb_text find_id(sb_text line) {
    sb_json_scanner scanner = {0};
    sb_text last = {0}, id = {0};
    bool follows_key = false;
    for (size_t at = 0, start = 0; at < line.length; at++) {
        const bool was_in_string = scanner.in_string;
        sb_json_scan(&scanner, line.bytes[at]);
        if (scanner.depth != 1 || (was_in_string && scanner.in_string))
            continue;
        if (scanner.in_string) {
            start = at;
        } else if (was_in_string) {
            last = sb_text_slice(line, start, at + 1);
            id = follows_key ? last : id;
        } else if (line.bytes[at] == ':' || line.bytes[at] == ',') {
            follows_key = line.bytes[at] == ':' && sb_text_equals(last, "\"custom_id\"");
        }
    }
    return id;
}

bool ids_note(batch_ids *self, sb_text line, uint64_t number, samebits_error *error) {
    const sb_text spelled = find_id(line);
    json_t *id = NULL;
    if (value_of_json(spelled.bytes, spelled.length, &id, NULL) == SAMEBITS_ERROR_MEMORY)
        return FAIL(error, MEMORY, "out of memory for a custom_id");
    if (!id)
        return true;
    const sb_digest digest = sb_sha256_of(json_string_value(id), json_string_length(id));
    json_decref(id);
    if (!sb_reserve(&self->items, &self->capacity, self->count + 1, sizeof *self->items, error))
        return false;
    struct batch_id *added = &self->items[self->count++];
    *added = (struct batch_id){.line = number};
    memcpy(added->hash, digest.bytes, sizeof added->hash);
    return true;
}

static int by_line(const void *left, const void *right) {
    const struct batch_id *a = left, *b = right;
    return SB_COMPARE(a->line, b->line);
}

static int by_hash(const void *left, const void *right) {
    const struct batch_id *a = left, *b = right;
    const int order = memcmp(a->hash, b->hash, sizeof a->hash);
    return order ? order : by_line(a, b);
}

void ids_settle(batch_ids *self) {
    if (!self->count)
        return;
    qsort(self->items, self->count, sizeof *self->items, by_hash);
    size_t repeats = 0;
    struct batch_id first = self->items[0];
    for (size_t i = 1; i < self->count; i++) {
        if (memcmp(self->items[i].hash, first.hash, sizeof first.hash) != 0)
            first = self->items[i];
        else
            self->items[repeats++] = (struct batch_id){self->items[i].line, .first_line = first.line};
    }
    qsort(self->items, self->count = repeats, sizeof *self->items, by_line);
    if (repeats)
        return;
    free(self->items);
    *self = (batch_ids){0};
}

uint64_t ids_earlier_line(const batch_ids *self, uint64_t number) {
    const struct batch_id wanted = {.line = number};
    const struct batch_id *found =
        self->count ? bsearch(&wanted, self->items, self->count, sizeof wanted, by_line) : NULL;
    return found ? found->first_line : 0;
}
