/* A vision tower turns a tile of a picture into rows that stand in for tokens' embeddings. It embeds the
 * tile's patches, passes them through layers, and projects each square of them to one row. Its keys and
 * tensors are those of an mmproj file. */
#ifndef SB_MODEL_VISION_TOWER_H
#define SB_MODEL_VISION_TOWER_H

#include "base/text.h"
#include "media/image/resize.h"
#include "model/blocks/feed_forward.h"
#include "model/blocks/self_attention.h"

#define SB_TOWER_ARCHITECTURE "clip"
#define SB_KEY_PROJECTOR "clip.projector_type"

/* The first gives the embeddings, and each later one what is added to the result of a text layer. */
#define SB_MOST_PROJECTORS 8

typedef struct sb_tower sb_tower;

typedef struct sb_grid {
    uint32_t columns, lines;
} sb_grid;

typedef struct sb_patch_place {
    uint32_t x, y;
} sb_patch_place;

/* In which of the text model's layers a picture's rows see each other both ways. */
typedef enum sb_sight { SB_SEEN_IN_ORDER, SB_SEEN_WHOLE_IN_WINDOWS, SB_SEEN_WHOLE } sb_sight;

typedef struct sb_tower_kind {
    const char *projector;    /* as an mmproj file names it */
    const char *architecture; /* that of its text models starts with this */
    void (*read)(sb_reader *reader, sb_tower *tower);
    sb_filter filter;

    /* A chat template writes the first for a picture, whose rows then have the second, between the others. */
    const char *template_token, *row_token, *before, *after;

    /* Gives the rows of a picture that is one tile. Without it, a picture is cut into square tiles. */
    sb_grid (*choose_rows)(const sb_tower *tower, uint32_t width, uint32_t height);

    /* Optional, in place of a table by index: writes what is added to the embedding of a patch. */
    void (*write_position)(const sb_tower *tower, sb_grid patches, sb_patch_place place, float *row);

    bool by_squares; /* the patches of each square follow each other, and not those of each line */
    bool x_first;    /* of the rotation's axes */
    bool pools;      /* a square's patches are averaged, and not joined */
    bool has_axes;   /* the text model turns a picture's rows by their line and column */
    bool is_padding; /* to the text model's other tables, those rows are token 0 */
} sb_tower_kind;

extern const sb_tower_kind sb_idefics3_tower, sb_gemma3_tower, sb_qwen3_tower, sb_gemma4_tower,
    sb_gemma4_unified_tower;

typedef struct sb_bounds {
    float lowest, highest; /* equal for none */
} sb_bounds;

typedef struct sb_tower_layer {
    sb_self_attention attention;
    sb_feed_forward feed_forward;

    /* Optional, in place of the usual blocks. */
    sb_id (*record)(const struct sb_tower_layer *layer, sb_builder *builder, sb_attention_op heads,
                    sb_id rows);
    sb_bounds bounds[7][2]; /* of each product's input and output, for that function */
} sb_tower_layer;

typedef struct sb_projector {
    uint32_t depth;           /* it takes the result of so many layers */
    sb_norm patch_norm, norm; /* optional: before and after the squares are merged */
    sb_product hidden;        /* optional */
    sb_product output;
} sb_projector;

struct sb_tower {
    const sb_tower_kind *kind;
    sb_filter filter;
    uint32_t patch_side;                /* in pixels */
    uint32_t merged_side;               /* a row comes from a square of so many patches a side */
    uint32_t tile_side, longest_side;   /* of square tiles; a picture is first resized to the second */
    bool splits;                        /* a picture gives such tiles beside its overview */
    uint32_t least_pixels, most_pixels; /* of a picture that is one tile */
    float levels[3][256];               /* the input for each colour's bytes */
    sb_sight sight;                     /* a tile is then never split between steps */
    bool states_sight;                  /* or else it depends on the text model */

    uint32_t width, output_width;
    sb_norm input_norm, embedding_norm; /* optional */
    sb_product patch_embedding;
    sb_id position_table;
    const sb_matrix *positions; /* for `write_position` */
    uint32_t position_side;
    uint32_t most_patches_a_side; /* if set */
    sb_attention_op heads;
    uint32_t layer_count;
    sb_tower_layer *layers;
    float pool_scale;           /* of a square's sum */
    sb_id pool_bias, pool_gain; /* optional vectors, which the host applies next */
    uint32_t projector_count;
    sb_projector projectors[SB_MOST_PROJECTORS];
    sb_weights weights;
};

/* import.c. Fills an empty source from the mmproj file or the Hugging Face folder at its path. */
sb_status sb_tower_source_read(sb_source *source, sb_error *error);

/* Checks the keys and shapes. The tower starts zeroed, and must be freed even after a failure. */
sb_status sb_tower_read(const sb_source *source, sb_tower *tower, sb_error *error);
void sb_tower_free(sb_tower *tower);

static inline uint32_t sb_square_patches(const sb_tower *tower) {
    return tower->merged_side * tower->merged_side;
}

static inline uint32_t sb_square_side(const sb_tower *tower) {
    return tower->merged_side * tower->patch_side;
}

static inline uint32_t sb_grid_size(sb_grid grid) {
    return grid.columns * grid.lines;
}

/* The most rows of a tile, for a tower whose pictures are seen whole. */
static inline uint32_t sb_most_whole_rows(const sb_tower *tower) {
    return tower->most_pixels / sb_square_side(tower) / sb_square_side(tower);
}

/* A step has a row for each patch of one tile, and an output for each square. Unless `merged` is a view of
 * `encoded`, the host merges them before `projection_op`. */
typedef struct sb_tower_pass {
    sb_id patches, positions;
    sb_id encoded[SB_MOST_PROJECTORS], merged[SB_MOST_PROJECTORS], rows[SB_MOST_PROJECTORS];
    size_t projection_op; /* 0 with views */
} sb_tower_pass;

sb_tower_pass sb_tower_record(const sb_tower *tower, sb_builder *builder);

/* ---- tiles.c ---- */

/* A picture's tiles are those of its grid, line by line, and then an overview. The grid may be empty. */
typedef struct sb_tiling {
    uint32_t width, height; /* after the first resizing */
    uint32_t columns, lines;
    sb_grid rows; /* of each tile */
} sb_tiling;

sb_tiling sb_tiling_of(const sb_tower *tower, const sb_bitmap *picture);

static inline uint32_t sb_tiling_rows(sb_tiling tiling) {
    return (tiling.columns * tiling.lines + 1) * sb_grid_size(tiling.rows);
}

/* Gives the terminated text that takes the place of the template's token, for free(), or NULL. */
char *sb_picture_text(const sb_tower *tower, const sb_bitmap *picture, const char *row_token,
                      sb_error *error);

/* It starts zeroed, and must be freed even after a failure. */
typedef struct sb_tiles {
    sb_pixels grid, overview;
} sb_tiles;

sb_status sb_tiles_cut(const sb_tower *tower, const sb_bitmap *picture, uint32_t threads, sb_tiles *tiles,
                       sb_error *error);
void sb_tiles_free(sb_tiles *tiles);

static inline sb_grid sb_tile_patches(const sb_tower *tower, const sb_tiles *tiles) {
    return (sb_grid){tiles->overview.width / tower->patch_side, tiles->overview.height / tower->patch_side};
}

/* These two convert between a patch's place and its row of the step. */
sb_patch_place sb_patch_place_of(const sb_tower *tower, sb_grid patches, uint32_t row);
uint32_t sb_patch_row_of(const sb_tower *tower, sb_grid patches, sb_patch_place place);

/* Writes one patch of a tile, as [colour][y][x]. */
void sb_patch_write(const sb_tower *tower, const sb_tiles *tiles, uint32_t tile, sb_patch_place place,
                    float *row);

#endif
