/* The unit of a matmul's work: one span of one panel, times a run of tokens. Part of kernels_body.h. */

/* A lone panel is prefetched this far ahead: in bytes of each plane, and in spans of scales. */
#define PLANE_AHEAD 1024
#define SCALES_AHEAD 2

typedef struct span_job {
    const sb_panels *matrix;
    size_t panel;
    size_t block;  /* the span's first, in its row */
    bool alone;    /* no other panel takes turns with this one */
    const void *x; /* the tokens' spans */
    size_t tokens;
    size_t later_spans; /* of the same panel, which one call goes on to */
    size_t x_stride;    /* from the tokens' spans to their next ones */
    sb_floats *sums;    /* two for each token */
} span_job;

typedef struct packed_span {
    const uint8_t *planes;
    size_t plane_bytes;
    size_t first_block; /* its number in the matrix */
    size_t blocks;
} packed_span;

#include "backend/cpu/kernels/codebook_body.h"

SB_SPECIALISED const uint8_t *packed_block(sb_layout layout, packed_span span, size_t block) {
    if (SB_HAS(layout, SB_CODEBOOK))
        return span.planes + block * SB_BLOCK * PANEL_ROWS;
    return span.planes +
           sb_block_offset(span.first_block + block, packed_block_bytes(layout), span.plane_bytes);
}

SB_SPECIALISED packed_span open_span(sb_layout layout, const span_job *job, span_scales *scales) {
    if (SB_HAS(layout, SB_CODEBOOK)) {
        look_up_span(job, scales);
        return (packed_span){.planes = (const uint8_t *)scales->looked_up, .blocks = SB_SPAN_BLOCKS};
    }
    const sb_panels *matrix = job->matrix;
    const size_t blocks = SB_MIN(SB_SPAN_BLOCKS, matrix->blocks - job->block);
    const size_t scale_bytes = PANEL_ROWS * sb_scale_bytes(layout, SB_SPAN_BLOCKS);
    const uint8_t *packed_scales =
        matrix->data + sb_scales_offset(matrix, job->panel) + job->block / SB_SPAN_BLOCKS * scale_bytes;
    prefetch(packed_scales + SCALES_AHEAD * scale_bytes, scale_bytes);
    unpack_scales(layout, packed_scales, blocks, scales);
    return (packed_span){matrix->data, matrix->plane_bytes, job->panel * matrix->blocks + job->block, blocks};
}

/* Finds the place in the first plane to prefetch while this span is multiplied. */
SB_SPECIALISED const uint8_t *upcoming_codes(sb_layout layout, const span_job *job) {
    const size_t bytes_a_plane = packed_block_bytes(layout) / SB_PLANES;
    const size_t ahead = job->alone ? PLANE_AHEAD : SB_SPAN_BLOCKS * bytes_a_plane;
    return job->matrix->data + (job->panel * job->matrix->blocks + job->block) * bytes_a_plane + ahead;
}
