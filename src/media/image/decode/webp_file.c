/* Of an animation, this takes the first frame. */
#include "media/image/decode/decode.h"

#include <errno.h>
#include <webp/decode.h>
#include <webp/demux.h>

/* The library does not always tell a lack of memory from damage, but malloc does. */
static sb_status failed(const sb_decoding *work) {
    return errno == ENOMEM
               ? SB_FAIL(work->error, MEMORY, "out of memory for the WebP picture")
               : SB_FAIL(work->error, FILE, "the WebP picture cannot be read: it is damaged or cut short");
}

/* The demultiplexer has checked that the frame lies within the canvas. */
static sb_status read_frame(sb_decoding *work, const WebPIterator *frame) {
    const sb_pixels *canvas = &work->pixels;
    const size_t line = (size_t)canvas->width * 4;
    const size_t start = (size_t)frame->y_offset * line + (size_t)frame->x_offset * 4;
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return SB_FAIL(work->error, UNSUPPORTED, "libwebp is not the one that samebits was built with");
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){canvas->bytes + start, (int)line, line * canvas->height - start};
    const VP8StatusCode status = WebPDecode(frame->fragment.bytes, frame->fragment.size, &config);
    return status == VP8_STATUS_OK ? SAMEBITS_OK : failed(work);
}

static sb_status read_webp(sb_decoding *work, const WebPDemuxer *file) {
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(file, "EXIF", 1, &exif)) {
        work->orientation = sb_exif_orientation(exif.chunk.bytes, exif.chunk.size);
        WebPDemuxReleaseChunkIterator(&exif);
    }
    SB_TRY(sb_pixels_allocate(&work->pixels, WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH),
                              WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT), 4, work->error));
    WebPIterator frame;
    if (!WebPDemuxGetFrame(file, 1, &frame))
        return failed(work);
    const sb_status status = read_frame(work, &frame);
    WebPDemuxReleaseIterator(&frame);
    return status;
}

sb_status sb_decode_webp(sb_decoding *work) {
    errno = 0;
    WebPDemuxer *file = WebPDemux(&(WebPData){work->bytes, work->length});
    const sb_status status = file ? read_webp(work, file) : failed(work);
    WebPDemuxDelete(file);
    return status;
}
