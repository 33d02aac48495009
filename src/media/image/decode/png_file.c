#include "media/image/decode/decode.h"

#include <png.h>
#include <string.h>

typedef struct png_reader {
    png_structp png;
    png_infop info;
    sb_decoding *work;
    size_t offset;
    sb_status status;
    bool lacked_memory;
} png_reader;

static void on_error(png_structp png, png_const_charp message) {
    png_reader *self = png_get_error_ptr(png);
    self->status = strstr(message, "memory")
                       ? SB_FAIL(self->work->error, MEMORY, "out of memory for the PNG picture")
                       : SB_FAIL(self->work->error, FILE, "the PNG picture cannot be read: %s", message);
    png_longjmp(png, 1);
}

/* Short of memory, the library would leave out the chunk that turns the picture. */
static void on_warning(png_structp png, png_const_charp message) {
    ((png_reader *)png_get_error_ptr(png))->lacked_memory |= strstr(message, "emory") != NULL;
}

static void on_read(png_structp png, png_bytep bytes, size_t count) {
    png_reader *self = png_get_io_ptr(png);
    if (count > self->work->length - self->offset)
        png_error(png, "the file is cut short");
    memcpy(bytes, self->work->bytes + self->offset, count);
    self->offset += count;
}

static sb_status read_png(png_reader *self) {
    png_structp png = self->png;
    png_infop info = self->info;
    sb_decoding *work = self->work;
    png_set_read_fn(png, self, on_read);
    /* Texts and profiles are compressed, and could take long to expand. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, (png_const_bytep) "zTXt\0iTXt\0iCCP", 3);
    png_read_info(png, info);
    png_set_expand(png);
    png_set_strip_16(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    sb_pixels *pixels = &work->pixels;
    SB_TRY(sb_pixels_allocate(pixels, png_get_image_width(png, info), png_get_image_height(png, info),
                              png_get_channels(png, info), work->error));
    while (passes--)
        for (size_t y = 0; y < pixels->height; y++)
            png_read_row(png, pixels->bytes + y * pixels->width * pixels->channels, NULL);
    png_read_end(png, info);
    png_bytep exif;
    png_uint_32 length;
    if (png_get_eXIf_1(png, info, &length, &exif))
        work->orientation = sb_exif_orientation(exif, length);
    return SAMEBITS_OK;
}

/* The reader lies outside the function that the jump returns to, and so keeps its values. */
static void read_or_escape(png_reader *self) {
    if (!setjmp(png_jmpbuf(self->png)))
        self->status = read_png(self);
}

sb_status sb_decode_png(sb_decoding *work) {
    png_reader self = {.work = work};
    self.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, on_error, on_warning);
    self.info = png_create_info_struct(self.png);
    if (self.info)
        read_or_escape(&self);
    if (!self.info || self.lacked_memory)
        self.status = SB_FAIL(work->error, MEMORY, "out of memory for the PNG picture");
    png_destroy_read_struct(&self.png, &self.info, NULL);
    return self.status;
}
