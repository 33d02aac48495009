/* Runs a model's vision tower on one tile at a time. */
#ifndef SB_TASK_TILE_ENCODER_H
#define SB_TASK_TILE_ENCODER_H

#include "task/vision.h"

/* It starts zeroed. */
typedef struct sb_tile_encoder {
    sb_runner runner;
    sb_tower_pass pass;
    float *staged, *positions; /* the rows that the host writes */
    size_t next_op;            /* of a tile that has been begun, or 0. Clear it to give that tile up */
} sb_tile_encoder;

/* Loads the tower's weights if they are not loaded yet, and makes room for tiles of so many rows. It does
 * nothing if the encoder has that room. */
sb_status sb_tile_encoder_open(sb_tile_encoder *encoder, const sb_model *model, uint32_t rows,
                               sb_error *error);
void sb_tile_encoder_close(sb_tile_encoder *encoder);

/* Begins a tile or goes on with it, op by op, until sb_seconds passes the deadline. `is_near_end` tells that
 * little is left for sb_encode_tile. */
sb_status sb_advance_tile(sb_tile_encoder *encoder, const sb_model *model, const sb_tiles *tiles,
                          uint32_t tile, double deadline, bool *is_near_end, sb_error *error);

/* Gives the tile's rows with no padding, for one projector after another. */
sb_status sb_encode_tile(sb_tile_encoder *encoder, const sb_model *model, const sb_tiles *tiles,
                         uint32_t tile, float *rows, sb_error *error);

#endif
