#include "model/vision/parts.h"

#include "base/sizes.h"
#include "format/value.h"
#include "model/blocks/rope.h"

#include <stdlib.h>

#define MOST_PICTURE_PATCHES (1U << 18)

void sb_read_levels(sb_reader *reader, sb_tower *tower, double gain, double shift) {
    const sb_value *means = sb_read_value(reader, "vision.image_mean"),
                   *deviations = sb_read_value(reader, "vision.image_std");
    for (size_t colour = 0; colour < 3; colour++) {
        double mean = 0, deviation = 1;
        const bool is_valid = means && deviations && means->count == 3 && deviations->count == 3 &&
                              sb_value_real(means, colour, &mean) && mean >= 0 && mean <= 1 &&
                              sb_value_real(deviations, colour, &deviation) && deviation > 1e-6;
        sb_require(reader, is_valid, SAMEBITS_ERROR_FILE,
                   "image_mean needs three numbers from 0 to 1, and image_std three positive ones");
        for (size_t byte = 0; is_valid && byte < 256; byte++)
            tower->levels[colour][byte] =
                sb_flush((float)(((double)byte / 255 - mean) / deviation * gain + shift));
    }
}

void sb_read_pixel_bounds(sb_reader *reader, sb_tower *tower, uint32_t usual_least, uint32_t usual_most) {
    const uint64_t patch = (uint64_t)tower->patch_side * tower->patch_side;
    const uint32_t limit = (uint32_t)SB_MIN(patch * MOST_PICTURE_PATCHES, SAMEBITS_MOST_BITMAP_PIXELS);
    tower->most_pixels = sb_read_count(reader, "vision.image_max_pixels", SB_MIN(usual_most, limit), limit);
    tower->least_pixels = sb_read_count(reader, "vision.image_min_pixels",
                                        SB_MIN(usual_least, tower->most_pixels), tower->most_pixels);
    sb_require(reader, patch * sb_square_patches(tower) <= tower->most_pixels, SAMEBITS_ERROR_FILE,
               "its pictures of at most %u pixels have no room for one token", tower->most_pixels);
}

const sb_matrix *sb_read_floats(sb_reader *reader, const char *name, const char *suffix, uint32_t rows,
                                uint32_t columns) {
    const sb_matrix *stored = sb_read_tensor(reader, name, suffix, SB_REQUIRED, rows, columns);
    sb_require(reader, !stored || (stored->encoding->block_weights == 1 && !stored->scales),
               SAMEBITS_ERROR_UNSUPPORTED, "tensor %s.%s must be stored as floats", name, suffix);
    return reader->status == SAMEBITS_OK ? stored : NULL;
}

/* A picture is shown as two equal frames, so the sum of their weights serves. */
static sb_id add_frames(sb_reader *reader, const sb_tower *tower, const sb_matrix *first) {
    const size_t side = first->columns;
    const sb_matrix *second = sb_read_floats(reader, "v.patch_embd", "weight.1", first->rows, first->columns);
    float *sums = sb_read_allocate(reader, (first->rows + 1) * side * sizeof *sums);
    for (uint32_t row = 0; sums && row < first->rows; row++) {
        float *line = sums + row * side;
        sb_matrix_floats(first, row, line);
        sb_matrix_floats(second, row, line + side);
        for (size_t x = 0; x < side; x++)
            line[x] += line[side + x];
    }
    return sb_keep_floats(reader, sums, tower->width, (uint32_t)(3 * side * side), true);
}

/* Patches do not overlap, so a convolution is a product with each patch as a row. */
void sb_read_patch_embedding(sb_reader *reader, sb_tower *tower) {
    const uint32_t side = tower->patch_side;
    const sb_tensor *found = sb_find_weight(reader, "v.patch_embd");
    if (found && found->rank == 2) {
        tower->patch_embedding = sb_read_linear(reader, "v.patch_embd", tower->width, 3 * side * side);
        return;
    }
    const sb_matrix *stored = sb_read_floats(reader, "v.patch_embd", "weight", tower->width * 3 * side, side);
    if (!stored)
        return;
    const sb_matrix flat = sb_matrix_of(stored->encoding, tower->width, 3 * side * side, stored->data);
    tower->patch_embedding.matrix = sb_source_tensor(reader->source, "v.patch_embd.weight.1")
                                        ? add_frames(reader, tower, stored)
                                        : sb_keep_matrix(reader, &flat, true);
    tower->patch_embedding.bias =
        sb_keep_vector(reader, sb_read_tensor(reader, "v.patch_embd", "bias", SB_OPTIONAL, 1, tower->width));
}

void sb_begin_tower_layers(sb_reader *reader, sb_tower *tower) {
    const uint32_t heads =
        sb_read_count(reader, "vision.attention.head_count", 0, SB_MIN(tower->width, 1024U));
    const uint32_t layers = sb_read_count(reader, "vision.block_count", 0, SB_MAX_LAYERS);
    tower->heads = sb_plain_heads(heads, tower->width / heads, SB_ATTEND_BIDIRECTIONAL);
    tower->layers = sb_read_allocate(reader, layers * sizeof *tower->layers);
    tower->projectors[0].depth = tower->layer_count = tower->layers ? layers : 0;
}

static sb_tower_layer read_plain_layer(sb_reader *reader, uint32_t width, float epsilon) {
    sb_tower_layer layer = {.attention.norm = sb_read_norm(reader, "ln1", SB_NORM_LAYER, epsilon, width)};
    sb_product *projections = layer.attention.projections;
    if (sb_find_weight(reader, "attn_qkv"))
        sb_read_fused_linears(reader, "attn_qkv", (uint32_t[]){width, width, width}, width, projections, 3);
    else
        for (size_t i = 0; i < 3; i++)
            projections[i] = sb_read_linear(reader, sb_name_of("attn_%c", "qkv"[i]).text, width, width);
    layer.attention.output = sb_read_linear(reader, "attn_out", width, width);
    /* The converter once had these two names the wrong way round. */
    const sb_tensor *up = sb_find_weight(reader, "ffn_up");
    const bool swapped = up && up->matrix.columns != width;
    const uint32_t hidden = !up ? 1 : swapped ? up->matrix.columns : up->matrix.rows;
    sb_feed_forward *feed = &layer.feed_forward;
    feed->norm = sb_read_norm(reader, "ln2", SB_NORM_LAYER, epsilon, width);
    feed->hidden[0] = sb_read_linear(reader, swapped ? "ffn_down" : "ffn_up", hidden, width);
    feed->hidden[0].activation = SB_GELU_TANH;
    feed->down = sb_read_linear(reader, swapped ? "ffn_up" : "ffn_down", width, hidden);
    return layer;
}

void sb_read_plain_tower_layers(sb_reader *reader, sb_tower *tower, float epsilon) {
    sb_begin_tower_layers(reader, tower);
    sb_require(reader, tower->width % tower->heads.heads == 0, SAMEBITS_ERROR_FILE,
               "its %u heads do not make up its width of %u", tower->heads.heads, tower->width);
    sb_require(reader, sb_read_flag(reader, "use_gelu", false), SAMEBITS_ERROR_UNSUPPORTED,
               "a vision tower without clip.use_gelu is not supported");
    for (uint32_t i = 0; i < tower->layer_count; i++) {
        reader->scope = sb_name_of("v.blk.%u.", i);
        tower->layers[i] = read_plain_layer(reader, tower->width, epsilon);
    }
    reader->scope = (sb_name){""};
    tower->projectors[0].patch_norm = sb_read_norm(reader, "v.post_ln", SB_NORM_LAYER, epsilon, tower->width);
}

void sb_read_axial_rope(sb_reader *reader, sb_tower *tower, float usual_base, bool split) {
    const uint32_t width = tower->heads.head_width, pairs = width / 4;
    sb_require(reader, width % 4 == 0 && width <= SB_MAX_HEAD_WIDTH, SAMEBITS_ERROR_UNSUPPORTED,
               "heads of %u are not supported; their width must be a multiple of 4, up to %d", width,
               SB_MAX_HEAD_WIDTH);
    if (reader->status != SAMEBITS_OK)
        return;
    sb_rope *rope = &tower->heads.rope;
    *rope =
        sb_read_plain_rope(reader, "vision.rope.freq_base", usual_base, &(sb_rope){pairs, .split = split});
    memcpy(rope->frequencies + pairs, rope->frequencies, pairs * sizeof *rope->frequencies);
    rope->pairs = 2 * pairs;
    rope->axis_pairs[0] = rope->axis_pairs[1] = pairs;
}
