/* The tower of Qwen3-VL, Qwen3.5 and later, which takes a picture whole and at about its own size. Qwen3-VL
 * also projects some earlier layers, which is called deepstack. */
#include "base/sizes.h"
#include "model/vision/parts.h"

#include <math.h>

/* llama.cpp's converter leaves these out, and every published model has them. */
#define USUAL_LEAST_PIXELS (256 * 256)
#define USUAL_MOST_PIXELS (4096 * 4096)
#define USUAL_ROPE_BASE 10000

static void read_merger(sb_reader *reader, const sb_tower *tower, const char *hidden, const char *output,
                        sb_projector *projector) {
    const uint32_t width = tower->width * sb_square_patches(tower);
    projector->hidden = sb_read_linear(reader, hidden, width, width);
    projector->hidden.activation = SB_GELU_ERF;
    projector->output = sb_read_linear(reader, output, tower->output_width, width);
}

static void read_deepstack(sb_reader *reader, sb_tower *tower, float epsilon) {
    for (uint32_t i = 0; i < tower->layer_count; i++) {
        if (!sb_find_weight(reader, sb_name_of("v.deepstack.%u.norm", i).text))
            continue;
        sb_require(reader, tower->projector_count < SB_MOST_PROJECTORS, SAMEBITS_ERROR_UNSUPPORTED,
                   "more than %d deepstack layers are not supported", SB_MOST_PROJECTORS - 1);
        if (reader->status != SAMEBITS_OK)
            return;
        sb_projector *projector = &tower->projectors[tower->projector_count++];
        projector->depth = i + 1;
        projector->norm = sb_read_norm(reader, sb_name_of("v.deepstack.%u.norm", i).text, SB_NORM_LAYER,
                                       epsilon, tower->width * sb_square_patches(tower));
        read_merger(reader, tower, sb_name_of("v.deepstack.%u.fc1", i).text,
                    sb_name_of("v.deepstack.%u.fc2", i).text, projector);
    }
}

static void read_tower(sb_reader *reader, sb_tower *tower) {
    const float epsilon = sb_read_tower_epsilon(reader);
    tower->merged_side = sb_read_count(reader, "vision.spatial_merge_size", 2, SB_MOST_MERGED_SIDE);
    sb_read_pixel_bounds(reader, tower, USUAL_LEAST_PIXELS, USUAL_MOST_PIXELS);
    sb_read_levels(reader, tower, 1, 0);
    sb_read_patch_embedding(reader, tower);
    tower->positions = sb_read_floats(reader, "v.position_embd", "weight", 0, tower->width);
    tower->position_side = tower->positions ? (uint32_t)sqrt(tower->positions->rows) : 0;
    sb_read_plain_tower_layers(reader, tower, epsilon);
    sb_read_axial_rope(reader, tower, USUAL_ROPE_BASE, true);
    read_merger(reader, tower, "mm.0", "mm.2", tower->projectors);
    read_deepstack(reader, tower, epsilon);
}

/* These are the f64 steps of transformers' smart_resize, whose first rounding takes halves to even. */
static sb_grid choose_rows(const sb_tower *tower, uint32_t width, uint32_t height) {
    const double side = sb_square_side(tower), area = (double)width * height;
    double columns = rint(width / side), lines = rint(height / side);
    if (columns * lines * side * side > tower->most_pixels) {
        const double shrink = sqrt(area / tower->most_pixels);
        columns = SB_MAX(floor(width / shrink / side), 1.0);
        lines = SB_MAX(floor(height / shrink / side), 1.0);
    } else if (columns * lines * side * side < tower->least_pixels) {
        const double stretch = sqrt(tower->least_pixels / area);
        columns = ceil(width * stretch / side);
        lines = ceil(height * stretch / side);
    }
    return (sb_grid){(uint32_t)columns, (uint32_t)lines};
}

/* Two neighbours along one side of the table, and how far a patch lies from the first to the second. */
typedef struct neighbours {
    uint32_t first, second;
    float fraction;
} neighbours;

static neighbours neighbours_of(uint32_t index, uint32_t count, uint32_t side) {
    const uint64_t gaps = SB_MAX(count - 1, 1U), stretched = (uint64_t)index * (side - 1);
    const uint32_t first = (uint32_t)(stretched / gaps);
    return (neighbours){first, SB_MIN(first + 1, side - 1), (float)(stretched % gaps) / (float)gaps};
}

static float blend(float first, float second, float fraction) {
    return first + fraction * (second - first);
}

/* The square table is stretched so that its corners lie on those of the picture. */
static void write_position(const sb_tower *tower, sb_grid patches, sb_patch_place place, float *row) {
    const uint32_t side = tower->position_side;
    const neighbours x = neighbours_of(place.x, patches.columns, side),
                     y = neighbours_of(place.y, patches.lines, side);
    for (uint32_t first = 0; first < tower->width; first += SB_POSITION_PIECE) {
        const uint32_t count = SB_MIN(SB_POSITION_PIECE, tower->width - first);
        float corners[4][SB_POSITION_PIECE];
        for (size_t i = 0; i < 4; i++)
            sb_matrix_read_floats(tower->positions,
                                  (i / 2 ? y.second : y.first) * side + (i % 2 ? x.second : x.first), first,
                                  count, corners[i]);
        for (uint32_t i = 0; i < count; i++)
            row[first + i] = sb_flush(blend(blend(corners[0][i], corners[1][i], x.fraction),
                                            blend(corners[2][i], corners[3][i], x.fraction), y.fraction));
    }
}

const sb_tower_kind sb_qwen3_tower = {.projector = "qwen3vl_merger",
                                      .architecture = "qwen",
                                      .read = read_tower,
                                      .filter = SB_BICUBIC,
                                      .template_token = "<|image_pad|>",
                                      .row_token = "<|image_pad|>",
                                      .before = "",
                                      .after = "",
                                      .choose_rows = choose_rows,
                                      .write_position = write_position,
                                      .by_squares = true,
                                      .has_axes = true};
