/* Tells a picture's format by its first bytes. */
#include "media/image/decode/decode.h"

#include "base/sizes.h"

#include <stdlib.h>
#include <string.h>

/* Those without a decoder are known only so that a refusal can name them. */
static const struct {
    const char *name;
    size_t offset;
    const char *mark;
    sb_status (*decode)(sb_decoding *work);
} formats[] = {{"JPEG", 0, "\xff\xd8\xff", sb_decode_jpeg},
               {"PNG", 0, "\x89PNG", sb_decode_png},
               {"WebP", 8, "WEBP", sb_decode_webp},
               {"GIF", 0, "GIF8", NULL},
               {"BMP", 0, "BM", NULL},
               {"TIFF", 0, "II*", NULL},
               {"AVIF", 4, "ftypavi", NULL},
               {"HEIC", 4, "ftyphei", NULL},
               {"PDF", 0, "%PDF", NULL},
               {"SVG", 0, "<svg", NULL}};

sb_status sb_bitmap_decode(const uint8_t *bytes, size_t length, sb_bitmap **bitmap, sb_error *error) {
    for (size_t i = 0; i < SB_COUNT(formats); i++) {
        const size_t offset = formats[i].offset, size = strlen(formats[i].mark);
        if (length < offset + size || memcmp(bytes + offset, formats[i].mark, size) != 0)
            continue;
        if (!formats[i].decode)
            return SB_FAIL(error, UNSUPPORTED, "the picture's format is %s; save it as JPEG, PNG or WebP",
                           formats[i].name);
        sb_decoding work = {bytes, length, .error = error};
        sb_status status = formats[i].decode(&work);
        if (status == SAMEBITS_OK)
            status = sb_bitmap_take(&work.pixels, SB_MAX(work.orientation, 1U), bitmap, error);
        free(work.pixels.bytes);
        return status;
    }
    return SB_FAIL(error, FILE, length ? "the picture is no JPEG, PNG or WebP file" : "the picture is empty");
}
