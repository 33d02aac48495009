/* Decodes the pictures in a chat's messages. They come as data: URLs, since a server that fetched a URL or
 * opened a path would let its clients reach whatever it can. */
#include "server/jobs/generation.h"

#include <inttypes.h>
#include <nettle/base64.h>
#include <stdlib.h>

/* A small file can hold a large picture, and a small picture can take a thousand tokens, so the size of a
 * request bounds the memory of neither. */
#define PIXELS_A_BODY_BYTE 4
#define MOST_PICTURES 1024
#define DATA_MARK ";base64,"

static sb_status decode_url(sb_text url, samebits_bitmap **bitmap, sb_error *error) {
    const char *mark = sb_text_starts_ignoring_case(url, "data:")
                           ? memmem(url.bytes, url.length, DATA_MARK, strlen(DATA_MARK))
                           : NULL;
    if (!mark)
        return SB_FAIL(
            error, ARGUMENT,
            "image_url needs a url of the form data:image/png;base64,DATA; the server fetches nothing");
    const sb_text data = sb_text_slice(url, (size_t)(mark - url.bytes) + strlen(DATA_MARK), url.length);
    size_t length = BASE64_DECODE_LENGTH(data.length);
    uint8_t *bytes = sb_allocate(length, 1, error);
    SB_TRY_MEMORY(bytes);
    struct base64_decode_ctx state;
    base64_decode_init(&state);
    const bool is_base64 = base64_decode_update(&state, &length, bytes, data.length, data.bytes);
    const sb_status status = is_base64 ? samebits_bitmap_decode(bytes, length, bitmap, error) : SAMEBITS_OK;
    free(bytes);
    if (!is_base64)
        return SB_FAIL(error, ARGUMENT, "the picture's data is not base64");
    /* A damaged file is the request's fault, and not the server's. */
    return status == SAMEBITS_ERROR_FILE ? error->status = SAMEBITS_ERROR_ARGUMENT : status;
}

static sb_status add_bitmap(bitmaps *self, const json_t *given, uint64_t most_pixels, sb_error *error) {
    if (self->count == MOST_PICTURES)
        return SB_FAIL(error, ARGUMENT, "a request may have at most %d pictures", MOST_PICTURES);
    samebits_bitmap *bitmap;
    SB_TRY_MEMORY(
        sb_reserve(&self->items, &self->capacity, self->count + 1, sizeof(samebits_bitmap *), error));
    SB_TRY(decode_url(text_of_json(json_is_object(given) ? json_object_get(given, "url") : given), &bitmap,
                      error));
    self->items[self->count++] = bitmap;
    samebits_bitmap_info info = {.size = sizeof info};
    samebits_bitmap_get_info(bitmap, &info);
    self->pixels += (uint64_t)info.width * info.height;
    if (self->pixels > most_pixels)
        return SB_FAIL(error, ARGUMENT,
                       "the request's pictures have more than %" PRIu64
                       " pixels together; scale them down, or see --max-body",
                       most_pixels);
    return SAMEBITS_OK;
}

/* The request's own messages may be stored, so they keep their data. */
static sb_status blank_part(bitmaps *self, const json_t *messages, size_t message, size_t part,
                            sb_error *error) {
    if (!self->messages)
        self->messages = json_deep_copy(messages);
    json_t *content = json_object_get(json_array_get(self->messages, message), "content");
    return json_array_set_new(content, part, json_pack("{ss}", "type", "image"))
               ? SB_FAIL(error, MEMORY, "the server is out of memory")
               : SAMEBITS_OK;
}

sb_status bitmaps_take(bitmaps *self, const json_t *messages, const served_model *model, sb_error *error) {
    const uint64_t most_pixels = (uint64_t)model->owner->settings->body_bytes * PIXELS_A_BODY_BYTE;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *content = json_object_get(json_array_get(messages, i), "content");
        for (size_t j = 0; j < json_array_size(content); j++) {
            const json_t *part = json_array_get(content, j);
            if (!sb_json_says(part, "type", "image_url"))
                continue;
            /* The library's reason names a path, which is no client's business. */
            if (samebits_model_check_vision(model->weights, NULL))
                return SB_FAIL(
                    error, ARGUMENT,
                    "has a picture, but this model has no vision tower that is supported (--mmproj)");
            const sb_status status = add_bitmap(self, json_object_get(part, "image_url"), most_pixels, error);
            if (status != SAMEBITS_OK)
                sb_error_prefix(error, "the picture in item %zu", i);
            SB_TRY(status);
            SB_TRY(blank_part(self, messages, i, j, error));
        }
    }
    return SAMEBITS_OK;
}

void bitmaps_release(bitmaps *self) {
    for (size_t i = 0; i < self->count; i++)
        samebits_bitmap_free((samebits_bitmap *)self->items[i]);
    free((void *)self->items);
    json_decref(self->messages);
}
