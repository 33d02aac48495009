/* What the readers of the kinds of tower share. */
#ifndef SB_MODEL_VISION_PARTS_H
#define SB_MODEL_VISION_PARTS_H

#include "model/vision/tower.h"

#define SB_MOST_TILE_SIDE 4096
#define SB_MOST_MERGED_SIDE 128

/* The host reads a table of positions in pieces of so many columns. */
#define SB_POSITION_PIECE 256U

/* A byte `b` becomes `(b / 255 - mean) / deviation * gain + shift`. */
void sb_read_levels(sb_reader *reader, sb_tower *tower, double gain, double shift);

/* Reads the bounds on the pixels of a picture that is one tile, once the tower has its squares' sizes. */
void sb_read_pixel_bounds(sb_reader *reader, sb_tower *tower, uint32_t usual_least, uint32_t usual_most);

/* Reads NAME.weight or the like, which must hold floats. Any number of rows fits if `rows` is 0. */
const sb_matrix *sb_read_floats(sb_reader *reader, const char *name, const char *suffix, uint32_t rows,
                                uint32_t columns);

void sb_read_patch_embedding(sb_reader *reader, sb_tower *tower);

/* Gives the tower its heads, and room for its layers. */
void sb_begin_tower_layers(sb_reader *reader, sb_tower *tower);

/* Reads heads that make up the width, and layers with layer norms and no gate. */
void sb_read_plain_tower_layers(sb_reader *reader, sb_tower *tower, float epsilon);

/* Gives the heads a rotation in which each half of the pairs turns by one of a patch's coordinates. */
void sb_read_axial_rope(sb_reader *reader, sb_tower *tower, float usual_base, bool split);

static inline float sb_read_tower_epsilon(sb_reader *reader) {
    return sb_read_float(reader, "vision.attention.layer_norm_epsilon", SB_REQUIRED, 0);
}

#endif
