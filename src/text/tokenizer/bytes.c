#include "text/tokenizer/bytes.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <utf8proc.h>

enum { LONGEST_CHARACTER = 4 };

sb_status sb_bytes_append(sb_bytes *bytes, sb_text text, sb_error *error) {
    if (!text.length)
        return SAMEBITS_OK;
    SB_TRY_MEMORY(sb_reserve(&bytes->items, &bytes->capacity, bytes->count + text.length, 1, error));
    memcpy(bytes->items + bytes->count, text.bytes, text.length);
    bytes->count += text.length;
    return SAMEBITS_OK;
}

sb_status sb_bytes_append_replacing(sb_bytes *bytes, sb_text text, const char *from, const char *to,
                                    sb_error *error) {
    const sb_text wanted = sb_text_of(from);
    size_t done = 0;
    for (size_t at = 0; at < text.length;) {
        if (text.bytes[at] != from[0] || !sb_text_starts_with(sb_text_slice(text, at, text.length), wanted)) {
            at++;
            continue;
        }
        SB_TRY(sb_bytes_append(bytes, sb_text_slice(text, done, at), error));
        SB_TRY(sb_bytes_append(bytes, sb_text_of(to), error));
        done = at += wanted.length;
    }
    return sb_bytes_append(bytes, sb_text_slice(text, done, text.length), error);
}

sb_status sb_ids_append(sb_ids *ids, int32_t id, sb_error *error) {
    SB_TRY_MEMORY(sb_reserve(&ids->items, &ids->capacity, ids->count + 1, sizeof id, error));
    ids->items[ids->count++] = id;
    return SAMEBITS_OK;
}

sb_status sb_ids_include(sb_ids *ids, int32_t id, sb_error *error) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return SAMEBITS_OK;
    return id < 0 ? SAMEBITS_OK : sb_ids_append(ids, id, error);
}

sb_character sb_character_at(sb_text text, size_t offset) {
    if (offset >= text.length)
        return (sb_character){-1, 1};
    if ((uint8_t)text.bytes[offset] < 0x80)
        return (sb_character){text.bytes[offset], 1};
    int32_t code;
    const utf8proc_ssize_t length =
        utf8proc_iterate((const uint8_t *)text.bytes + offset,
                         (utf8proc_ssize_t)SB_MIN(text.length - offset, LONGEST_CHARACTER), &code);
    return length > 0 ? (sb_character){code, (size_t)length} : (sb_character){-1, 1};
}

sb_character sb_character_before(sb_text text, size_t offset) {
    for (size_t length = 1; length <= SB_MIN(offset, LONGEST_CHARACTER); length++) {
        const sb_character character = sb_character_at(text, offset - length);
        if (character.code >= 0 && character.length == length)
            return character;
    }
    return (sb_character){-1, 1};
}

size_t sb_character_count(sb_text text) {
    size_t count = 0;
    for (size_t at = 0; at < text.length; at += sb_character_at(text, at).length)
        count++;
    return count;
}

size_t sb_utf8_run_end(sb_text text, size_t offset, bool *valid) {
    *valid = sb_character_at(text, offset).code >= 0;
    while (offset < text.length) {
        const sb_character character = sb_character_at(text, offset);
        if ((character.code >= 0) != *valid)
            break;
        offset += character.length;
    }
    return offset;
}
