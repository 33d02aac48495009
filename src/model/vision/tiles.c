/* Cuts a picture into tiles and patches, and spells its place in a prompt. Several tiles are as Idefics3's
 * processor in transformers makes them. */
#include "base/memory.h"
#include "base/sizes.h"
#include "media/image/resize.h"
#include "model/vision/tower.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_LABEL_BYTES 64

/* The processor rounds its quotients to doubles and then truncates, which exact fractions would not match. */
static uint32_t other_side(uint32_t longer, uint32_t width, uint32_t height) {
    const double aspect = (double)width / height;
    return (uint32_t)(width >= height ? longer / aspect : longer * aspect);
}

sb_tiling sb_tiling_of(const sb_tower *tower, const sb_bitmap *picture) {
    const uint32_t width = picture->pixels.width, height = picture->pixels.height;
    if (tower->kind->choose_rows) {
        const sb_grid rows = tower->kind->choose_rows(tower, width, height);
        return (sb_tiling){rows.columns * sb_square_side(tower), rows.lines * sb_square_side(tower),
                           .rows = rows};
    }
    const uint32_t longer = tower->longest_side, side = tower->tile_side;
    const uint32_t shorter = SB_MAX(SB_ROUND_UP(other_side(longer, width, height), 2), 1U);
    sb_tiling tiling = {width >= height ? longer : shorter, .height = width >= height ? shorter : longer};
    tiling.rows.columns = tiling.rows.lines = side / sb_square_side(tower);
    const uint32_t along = SB_DIVIDE_UP(SB_MAX(longer, shorter), side);
    const uint32_t across = SB_DIVIDE_UP(other_side(along * side, tiling.width, tiling.height), side);
    if (tower->splits && along > 1) {
        tiling.columns = tiling.width >= tiling.height ? along : SB_MAX(across, 1U);
        tiling.lines = tiling.width >= tiling.height ? SB_MAX(across, 1U) : along;
    }
    return tiling;
}

static char *spell_rows(sb_grid rows, const char *token, char *end) {
    for (uint32_t i = sb_grid_size(rows); i; i--)
        end = stpcpy(end, token);
    return end;
}

char *sb_picture_text(const sb_tower *tower, const sb_bitmap *picture, const char *row_token,
                      sb_error *error) {
    const sb_tiling tiling = sb_tiling_of(tower, picture);
    const size_t tile_bytes = sb_grid_size(tiling.rows) * strlen(row_token) + MOST_LABEL_BYTES;
    char *text = sb_allocate((size_t)tiling.columns * tiling.lines + 2, tile_bytes, error), *end = text;
    if (!text)
        return NULL;
    for (uint32_t line = 1; line <= tiling.lines; line++) {
        for (uint32_t column = 1; column <= tiling.columns; column++)
            end = spell_rows(
                tiling.rows, row_token,
                end + snprintf(end, MOST_LABEL_BYTES, "%s<row_%u_col_%u>", tower->kind->after, line, column));
        end = stpcpy(end, line < tiling.lines ? "\n" : "\n\n");
    }
    stpcpy(spell_rows(tiling.rows, row_token, stpcpy(end, tower->kind->before)), tower->kind->after);
    return text;
}

sb_status sb_tiles_cut(const sb_tower *tower, const sb_bitmap *picture, uint32_t threads, sb_tiles *tiles,
                       sb_error *error) {
    const sb_tiling tiling = sb_tiling_of(tower, picture);
    const uint32_t side = tower->tile_side;
    if (tower->kind->choose_rows)
        return sb_resize(&picture->pixels, tiling.width, tiling.height, tower->filter, threads,
                         &tiles->overview, error);
    sb_pixels first = {0};
    sb_status status =
        sb_resize(&picture->pixels, tiling.width, tiling.height, tower->filter, threads, &first, error);
    if (status == SAMEBITS_OK && tiling.lines)
        status = sb_resize(&first, tiling.columns * side, tiling.lines * side, tower->filter, threads,
                           &tiles->grid, error);
    if (status == SAMEBITS_OK)
        status = sb_resize(tiling.lines ? &tiles->grid : &first, side, side, tower->filter, threads,
                           &tiles->overview, error);
    free(first.bytes);
    return status;
}

void sb_tiles_free(sb_tiles *tiles) {
    free(tiles->grid.bytes);
    free(tiles->overview.bytes);
    *tiles = (sb_tiles){0};
}

sb_patch_place sb_patch_place_of(const sb_tower *tower, sb_grid patches, uint32_t row) {
    const uint32_t side = tower->kind->by_squares ? tower->merged_side : 1, columns = patches.columns / side;
    const uint32_t square = row / (side * side), within = row % (side * side);
    return (sb_patch_place){square % columns * side + within % side, square / columns * side + within / side};
}

uint32_t sb_patch_row_of(const sb_tower *tower, sb_grid patches, sb_patch_place place) {
    const uint32_t side = tower->kind->by_squares ? tower->merged_side : 1;
    return (place.y / side * patches.columns + place.x / side * side + place.y % side) * side +
           place.x % side;
}

void sb_patch_write(const sb_tower *tower, const sb_tiles *tiles, uint32_t tile, sb_patch_place place,
                    float *row) {
    const size_t side = tiles->overview.width, patch = tower->patch_side, columns = tiles->grid.width / side;
    const bool in_grid = tile < columns * (tiles->grid.height / side);
    const size_t line = 3 * (in_grid ? tiles->grid.width : side);
    const uint8_t *corner = in_grid ? tiles->grid.bytes + (tile / columns * line + tile % columns * 3) * side
                                    : tiles->overview.bytes;
    const uint8_t *pixels = corner + (place.y * line + (size_t)place.x * 3) * patch;
    for (size_t colour = 0; colour < 3; colour++)
        for (size_t y = 0; y < patch; y++)
            for (size_t x = 0; x < patch; x++)
                *row++ = tower->levels[colour][pixels[y * line + x * 3 + colour]];
}
