/* The core of tiles.comp without matrix units: each thread has 4 x 4 results. */
const uint TILE_ROWS = SB_VK_LANE_TILE_ROWS, SIDE = 4, RESULTS = SIDE * SIDE;
const uint THREADS_ACROSS = SB_VK_TILE_COLUMNS / SIDE;

shared uvec4 weight_tile[STAGE_PIECES][SB_VK_TILE_COLUMNS];
shared int weight_scales[STAGE_PIECES][SB_VK_TILE_COLUMNS];
shared uvec4 operand_tile[STAGE_PIECES][TILE_ROWS + 2]; /* padded against bank conflicts */

int narrow_products[RESULTS], code_sums[SIDE];
float wide_products[RESULTS];

void start_core() {}

uint first_result_row() {
    return THREAD / THREADS_ACROSS * SIDE;
}
uint first_result_column() {
    return THREAD % THREADS_ACROSS;
}
uint result_row(uint i) {
    return first_result_row() + i / SIDE;
}
uint result_column(uint i) {
    return first_result_column() + i % SIDE * THREADS_ACROSS;
}

float product_of(uint i) {
    return WIDE ? wide_products[i] : float(narrow_products[i]);
}
float code_sum_of(uint i) {
    return float(code_sums[i / SIDE]);
}

void clear_products() {
    UNROLLED for (uint i = 0; i < RESULTS; i++) {
        narrow_products[i] = code_sums[i / SIDE] = 0;
        wide_products[i] = 0;
    }
}

void store_weights(uint column, uint piece, uvec4 codes, int scale) {
    weight_tile[piece][column] = codes;
    if (HAS_PIECE_SCALES)
        weight_scales[piece][column] = scale;
}

void store_operand(uint row, uint piece, uvec4 codes) {
    operand_tile[piece][row] = codes;
}

void multiply_block(uint block) {
    ROLLED for (uint piece = 2 * block; piece < 2 * block + 2; piece++) {
        uvec4 codes[SIDE];
        UNROLLED for (uint row = 0; row < SIDE; row++) {
            codes[row] = operand_tile[piece][result_row(row * SIDE)];
            if (SCALING == SB_SCALING_BLOCK_MIN)
                code_sums[row] += dot_narrow(PIECE_OF_ONES, codes[row]);
        }
        UNROLLED for (uint column = 0; column < SIDE; column++) {
            const uvec4 weights = weight_tile[piece][result_column(column)];
            const int scale = HAS_PIECE_SCALES ? weight_scales[piece][result_column(column)] : 1;
            UNROLLED for (uint row = 0; row < SIDE; row++) {
                const uint i = row * SIDE + column;
                if (WIDE)
                    wide_products[i] = add_wide(wide_products[i], weights, codes[row]);
                else
                    narrow_products[i] += scale * dot_narrow(weights, codes[row]);
            }
        }
    }
}
