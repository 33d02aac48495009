/* Cuts a picture into tiles, and spells their places, as Idefics3's processor in transformers does. */
#include "base/memory.h"
#include "base/sizes.h"
#include "media/image/resize.h"
#include "model/vision/tower.h"

#include <stdio.h>
#include <stdlib.h>

#define FENCE "<fake_token_around_image>"
#define MOST_LABEL_BYTES 64

/* The processor rounds its quotients to doubles and then truncates, which exact fractions would not match. */
static uint32_t other_side(uint32_t longer, uint32_t width, uint32_t height) {
    const double aspect = (double)width / height;
    return (uint32_t)(width >= height ? longer / aspect : longer * aspect);
}

sb_tiling sb_tiling_of(const sb_tower *tower, const sb_bitmap *picture) {
    const uint32_t width = picture->pixels.width, height = picture->pixels.height;
    const uint32_t longer = tower->longest_side, side = tower->tile_side;
    const uint32_t shorter = SB_MAX(SB_ROUND_UP(other_side(longer, width, height), 2), 1U);
    sb_tiling tiling = {width >= height ? longer : shorter, .height = width >= height ? shorter : longer};
    const uint32_t along = SB_DIVIDE_UP(SB_MAX(longer, shorter), side);
    const uint32_t across = SB_DIVIDE_UP(other_side(along * side, tiling.width, tiling.height), side);
    if (tower->splits && along > 1) {
        tiling.columns = tiling.width >= tiling.height ? along : SB_MAX(across, 1U);
        tiling.lines = tiling.width >= tiling.height ? SB_MAX(across, 1U) : along;
    }
    return tiling;
}

static char *spell_rows(const sb_tower *tower, char *end) {
    for (uint32_t i = sb_tile_rows(tower); i; i--)
        end = stpcpy(end, SB_PICTURE_TOKEN);
    return end;
}

char *sb_picture_text(const sb_tower *tower, const sb_bitmap *picture, sb_error *error) {
    const sb_tiling tiling = sb_tiling_of(tower, picture);
    const size_t tile_bytes = sb_tile_rows(tower) * strlen(SB_PICTURE_TOKEN) + MOST_LABEL_BYTES;
    char *text = sb_allocate((size_t)tiling.columns * tiling.lines + 2, tile_bytes, error), *end = text;
    if (!text)
        return NULL;
    for (uint32_t line = 1; line <= tiling.lines; line++) {
        for (uint32_t column = 1; column <= tiling.columns; column++)
            end = spell_rows(tower,
                             end + snprintf(end, MOST_LABEL_BYTES, FENCE "<row_%u_col_%u>", line, column));
        end = stpcpy(end, line < tiling.lines ? "\n" : "\n\n");
    }
    stpcpy(spell_rows(tower, stpcpy(end, FENCE "<global-img>")), FENCE);
    return text;
}

sb_status sb_tiles_cut(const sb_tower *tower, const sb_bitmap *picture, uint32_t threads, sb_tiles *tiles,
                       sb_error *error) {
    const sb_tiling tiling = sb_tiling_of(tower, picture);
    const uint32_t side = tower->tile_side;
    sb_pixels first = {0};
    sb_status status =
        sb_resize(&picture->pixels, tiling.width, tiling.height, SB_LANCZOS, threads, &first, error);
    if (status == SAMEBITS_OK && tiling.lines)
        status = sb_resize(&first, tiling.columns * side, tiling.lines * side, SB_LANCZOS, threads,
                           &tiles->grid, error);
    if (status == SAMEBITS_OK)
        status = sb_resize(tiling.lines ? &tiles->grid : &first, side, side, SB_LANCZOS, threads,
                           &tiles->overview, error);
    free(first.bytes);
    return status;
}

void sb_tiles_free(sb_tiles *tiles) {
    free(tiles->grid.bytes);
    free(tiles->overview.bytes);
    *tiles = (sb_tiles){0};
}

void sb_tile_write(const sb_tower *tower, const sb_tiles *tiles, uint32_t tile, float *rows, size_t stride) {
    const size_t side = tower->tile_side, patch = tower->patch_side, patches = sb_patches_a_side(tower);
    const size_t columns = tiles->grid.width / side;
    const bool in_grid = tile < columns * (tiles->grid.height / side);
    const size_t line = 3 * (in_grid ? tiles->grid.width : side);
    const uint8_t *corner = in_grid ? tiles->grid.bytes + (tile / columns * line + tile % columns * 3) * side
                                    : tiles->overview.bytes;
    for (size_t i = 0; i < patches * patches; i++) {
        const uint8_t *pixels = corner + (i / patches * line + i % patches * 3) * patch;
        float *row = rows + i * stride;
        for (size_t colour = 0; colour < 3; colour++)
            for (size_t y = 0; y < patch; y++)
                for (size_t x = 0; x < patch; x++)
                    *row++ = tower->levels[colour][pixels[y * line + x * 3 + colour]];
    }
}
