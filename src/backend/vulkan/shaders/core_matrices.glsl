/* The core of tiles.comp on cooperative matrices. Operand rows are the left side and weights the right.
 * A weight times its integer scale is cut into two bytes, 256 * high + low, with a product for each. Where
 * blocks have offsets, the high bytes are ones, which add up the operand's codes. */
#include "matrices.glsl"
#include "places.glsl"

const uint TILE_ROWS = SB_VK_MATRIX_TILE_ROWS;
const uint RESULTS = TILE_ROWS * SB_VK_TILE_COLUMNS / SB_VK_MATMUL_THREADS;
const uint ACROSS = 2, DOWN = RESULTS / ELEMENTS / ACROSS; /* a subgroup's matrices */
const uint SUBGROUPS_ACROSS = SB_VK_TILE_COLUMNS / (ACROSS * N);
const uint BLOCK_PAIRS = 4, PITCH = 2 * STAGE_PIECES + 2; /* padded against bank conflicts */

#define HAS_HIGH (HAS_PIECE_SCALES || SCALING == SB_SCALING_BLOCK_MIN)

shared uvec2 low_tile[SB_VK_TILE_COLUMNS * PITCH], high_tile[SB_VK_TILE_COLUMNS * PITCH];
shared uvec2 operand_tile[TILE_ROWS * PITCH];

SumMatrix lows[DOWN * ACROSS], highs[DOWN * ACROSS];

void start_core() {
    find_element_places();
}

uint first_result_row() {
    return gl_SubgroupID / SUBGROUPS_ACROSS * (DOWN * M);
}
uint first_result_column() {
    return gl_SubgroupID % SUBGROUPS_ACROSS * (ACROSS * N);
}
uint result_row(uint i) {
    return first_result_row() + i / ELEMENTS / ACROSS * M + element_places[i % ELEMENTS] / N;
}

uint result_column(uint i) {
    return first_result_column() + i / ELEMENTS % ACROSS * N + element_places[i % ELEMENTS] % N;
}

float product_of(uint i) {
    const SUM low = lows[i / ELEMENTS][i % ELEMENTS];
    return float(HAS_PIECE_SCALES ? 256 * highs[i / ELEMENTS][i % ELEMENTS] + low : low);
}

float code_sum_of(uint i) {
    return float(highs[i / ELEMENTS][i % ELEMENTS]);
}

void clear_products() {
    UNROLLED for (uint i = 0; i < DOWN * ACROSS; i++)
        lows[i] = highs[i] = SumMatrix(0);
}

#define STORE_PIECE(tile, row, piece, codes)                                                                 \
    (tile[(row)*PITCH + 2 * (piece)] = codes.xy, tile[(row)*PITCH + 2 * (piece) + 1] = codes.zw)

void store_weights(uint column, uint piece, uvec4 codes, int scale) {
    uvec4 high = PIECE_OF_ONES;
    if (HAS_PIECE_SCALES) {
        /* Each half of a word becomes code * scale + 0x8080, whose bytes are the two wanted, plus 128. */
        const uvec4 raised = codes ^ 0x80808080u;
        const uint shift = uint(0x8080 - 128 * scale) * 0x10001u;
        const uvec4 even = (raised & 0x00ff00ffu) * uint(scale) + shift;
        const uvec4 odd = (raised >> 8 & 0x00ff00ffu) * uint(scale) + shift;
        codes = ((even & 0x00ff00ffu) | (odd << 8 & 0xff00ff00u)) ^ 0x80808080u;
        high = ((even >> 8 & 0x00ff00ffu) | (odd & 0xff00ff00u)) ^ 0x80808080u;
    }
    STORE_PIECE(low_tile, column, piece, codes);
    if (HAS_HIGH)
        STORE_PIECE(high_tile, column, piece, high);
}

void store_operand(uint row, uint piece, uvec4 codes) {
    STORE_PIECE(operand_tile, row, piece, codes);
}

void multiply_block(uint block) {
    ROLLED for (uint step = 0; step < BLOCK_PAIRS; step += K / PAIR_CODES) {
        const uint pair = block * BLOCK_PAIRS + step;
        LeftMatrix codes[DOWN];
        UNROLLED for (uint down = 0; down < DOWN; down++)
            coopMatLoad(codes[down], operand_tile, (first_result_row() + down * M) * PITCH + pair, PITCH,
                        BY_ROWS);
        UNROLLED for (uint across = 0; across < ACROSS; across++) {
            const uint start = (first_result_column() + across * N) * PITCH + pair;
            RightMatrix low, high;
            coopMatLoad(low, low_tile, start, PITCH, BY_COLUMNS);
            if (HAS_HIGH)
                coopMatLoad(high, high_tile, start, PITCH, BY_COLUMNS);
            UNROLLED for (uint down = 0; down < DOWN; down++) {
                const uint i = down * ACROSS + across;
                lows[i] = coopMatMulAdd(codes[down], low, lows[i]);
                if (HAS_HIGH)
                    highs[i] = coopMatMulAdd(codes[down], high, highs[i]);
            }
        }
    }
}
