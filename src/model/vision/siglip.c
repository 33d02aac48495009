/* SigLIP on square tiles. SmolVLM joins the patches of each square, and Gemma 3 averages them. */
#include "base/sizes.h"
#include "model/vision/parts.h"

#define MOST_PATCHES_A_SIDE 128
#define MOST_TILES_A_SIDE 16
#define GEMMA3_MERGED_SIDE 4

static void read_siglip(sb_reader *reader, sb_tower *tower, uint32_t usual_merged_side) {
    tower->tile_side = sb_read_count(reader, "vision.image_size", 0, SB_MOST_TILE_SIDE);
    tower->merged_side =
        sb_read_count(reader, "vision.projector.scale_factor", usual_merged_side, SB_MOST_MERGED_SIDE);
    const uint32_t patches = tower->tile_side / tower->patch_side;
    sb_require(reader, patches && patches <= MOST_PATCHES_A_SIDE && patches % tower->merged_side == 0,
               SAMEBITS_ERROR_FILE, "a tile's %u patches a side must be from 1 to %d, and a multiple of %u",
               patches, MOST_PATCHES_A_SIDE, tower->merged_side);
    sb_read_levels(reader, tower, 1, 0);
    sb_read_patch_embedding(reader, tower);
    tower->position_table = sb_keep_matrix(
        reader,
        sb_read_tensor(reader, "v.position_embd", "weight", SB_REQUIRED, patches * patches, tower->width),
        false);
    sb_read_plain_tower_layers(reader, tower, sb_read_tower_epsilon(reader));
}

static void read_idefics3(sb_reader *reader, sb_tower *tower) {
    read_siglip(reader, tower, 0);
    /* Older files lack this key, and every published model has four tiles a side. */
    tower->longest_side = sb_read_count(reader, "vision.preproc_image_size", 4 * tower->tile_side,
                                        SB_MIN(SB_MOST_TILE_SIDE, MOST_TILES_A_SIDE * tower->tile_side));
    tower->splits = sb_read_flag(reader, "vision.image_splitting", true);
    tower->projectors[0].output =
        sb_read_linear(reader, "mm.model.fc", tower->output_width, tower->width * sb_square_patches(tower));
    /* These two are a hundredth of the work, and would give a sixth of the squared error. */
    const sb_id precise[] = {tower->patch_embedding.matrix, tower->projectors[0].output.matrix};
    for (size_t i = 0; reader->status == SAMEBITS_OK && i < SB_COUNT(precise); i++)
        reader->status = sb_weights_split(reader->weights, precise[i], reader->error);
}

const sb_tower_kind sb_idefics3_tower = {.projector = "idefics3",
                                         .architecture = "",
                                         .read = read_idefics3,
                                         .filter = SB_LANCZOS,
                                         .template_token = "<image>",
                                         .row_token = "<image>",
                                         .before = "<fake_token_around_image><global-img>",
                                         .after = "<fake_token_around_image>"};

/* The projection is stored as [input][output]. */
static void read_gemma3(sb_reader *reader, sb_tower *tower) {
    read_siglip(reader, tower, GEMMA3_MERGED_SIDE);
    sb_require(reader, tower->tile_side % tower->patch_side == 0, SAMEBITS_ERROR_UNSUPPORTED,
               "an image_size that is no whole number of patches is not supported");
    tower->most_pixels = tower->tile_side * tower->tile_side;
    tower->sight = SB_SEEN_WHOLE;
    tower->pool_scale = (float)(1.0 / sb_square_patches(tower));
    sb_projector *projector = tower->projectors;
    projector->norm =
        sb_read_unbiased_norm(reader, "mm.soft_emb_norm", projector->patch_norm.epsilon, tower->width);
    const sb_matrix *stored =
        sb_read_floats(reader, "mm.input_projection", "weight", tower->width, tower->output_width);
    if (!stored)
        return;
    sb_matrix transposed = *stored;
    transposed.rows = stored->columns;
    transposed.columns = stored->rows;
    transposed.row_stride = stored->encoding->block_bytes;
    transposed.column_stride = stored->row_stride;
    projector->output.matrix = sb_keep_matrix(reader, &transposed, true);
}

static sb_grid choose_square(const sb_tower *tower, uint32_t width, uint32_t height) {
    (void)width, (void)height;
    const uint32_t side = tower->tile_side / sb_square_side(tower);
    return (sb_grid){side, side};
}

const sb_tower_kind sb_gemma3_tower = {.projector = "gemma3",
                                       .architecture = "gemma3",
                                       .read = read_gemma3,
                                       .filter = SB_BILINEAR,
                                       .template_token = "<start_of_image>",
                                       .row_token = "<image_soft_token>",
                                       .before = "\n\n<start_of_image>",
                                       .after = "<end_of_image>\n\n",
                                       .choose_rows = choose_square,
                                       .pools = true};
