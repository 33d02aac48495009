/* What the matmuls for many rows have in common: which rows and columns a workgroup takes, and which of them
 * each thread fetches and each team multiplies. Operand rows are the left side and weights the right. Past an
 * edge, the last row or column is read again. */
#include "product.glsl"
#include "taps.glsl"
#ifdef MATRICES
#include "matrices.glsl"
#else
#include "lanes.glsl"
#endif

layout(constant_id = 1) const uint ROWS = 64;
layout(constant_id = 2) const uint COLUMNS = 64;
layout(constant_id = 3) const uint UNROLLED_STAGES = 1;
layout(constant_id = 4) const bool TAPPED = false; /* a conv */

const uint THREADS = SB_CS_MATMUL_THREADS, PIECE = 16;

#define ORDERED (!TAPPED && args.guide != 0)

struct {
    uint expert;
    uint first_place;
    uint rows;
    uint first_column;
} tile;

uint row_in_place(uint place) {
    place = tile.first_place + min(place, tile.rows - 1);
    return ORDERED ? Words(args.guide).at[4 * args.product.rows + place] : place;
}

/* A thread carries weights of one column, and pieces of LOADS operand rows. Eight threads take two
 * rows that are four apart, and so meet different banks. */
const uint LOADS = (4 * ROWS + THREADS - 1) / THREADS;

#define WEIGHT_COLUMN (THREAD % COLUMNS)
#define OPERAND_ROW(load) (((load)*THREADS / 4 + THREAD / 32 * 8 + THREAD / 8 % 4 + (THREAD & 4)) % ROWS)
#define OPERAND_PIECE (THREAD % 4)
#define CARRIES_OPERAND (4 * ROWS >= THREADS || THREAD >= THREADS - 4 * ROWS)

uint operand_rows[LOADS];
tap_origin origins[LOADS];

bool find_tile() {
    const uint stacked = gl_NumWorkGroups.x / divide_up(args.product.columns, COLUMNS);
    const uint index = grid_row() * stacked + gl_WorkGroupID.x % stacked;
    uvec4 entry = uvec4(0, index * ROWS, 0, 0);
    if (ORDERED && index < args.product.rows)
        entry = Pieces(args.guide).at[index];
    if (!ORDERED && entry.y < args.product.rows)
        entry.z = min(ROWS, args.product.rows - entry.y);
    tile.expert = entry.x;
    tile.first_place = entry.y;
    tile.rows = entry.z;
    tile.first_column = gl_WorkGroupID.x / stacked * COLUMNS;
    if (tile.rows == 0)
        return false;
    UNROLLED for (uint i = 0; i < LOADS; i++) {
        operand_rows[i] = row_in_place(OPERAND_ROW(i));
        if (TAPPED)
            origins[i] = find_origin(args.taps, args.guide, operand_rows[i]);
    }
    return true;
}

slab_row weights_place;
uint64_t operand_terms[LOADS];
bool outside[LOADS]; /* a tap outside the picture reads any codes, with a scale of 0 */

void start_term(uint term) {
    weights_place =
        find_weights(tile.expert, min(tile.first_column + WEIGHT_COLUMN, args.product.columns - 1), term);
    UNROLLED for (uint i = 0; i < LOADS; i++) {
        uint row = operand_rows[i], own_term = term;
        if (TAPPED) {
            row = tap_row(args.taps, origins[i], term / args.operand_terms);
            own_term = term % args.operand_terms;
        }
        outside[i] = TAPPED && row == SB_OUTSIDE;
        operand_terms[i] = find_term(args.operand_terms, outside[i] ? 0 : row, own_term);
    }
}

/* Each team holds some matrices of results, which are interleaved with those of the other teams. */
const uint MATRICES_EACH = ROWS * COLUMNS * TEAM / (M * N * THREADS);
const uint ACROSS = MATRICES_EACH >= (TEAM > 1 ? 4 : 16) ? 2 : 1, DOWN = MATRICES_EACH / ACROSS;
const uint BAND_ROWS = ROWS / DOWN, BAND_COLUMNS = COLUMNS / ACROSS;

#define ROW_OF(down) ((down)*BAND_ROWS + TEAM_INDEX % (BAND_ROWS / M) * M)
#define COLUMN_OF(across) ((across)*BAND_COLUMNS + TEAM_INDEX / (BAND_ROWS / M) * N)
#define EACH_ELEMENT UNROLLED for (uint i = 0; i < results[0][0].length(); i++)

/* Loops over matrices are written out, since in a long shader NVIDIA's compiler leaves their arrays in
 * memory. A statement may not name a matrix type, whose commas would split it. */
#define TURN(index, value, count, statement)                                                                 \
    if (value < count) {                                                                                     \
        uint index = value;                                                                                  \
        statement;                                                                                           \
    }
#define TWO_TURNS(index, first, count, statement)                                                            \
    TURN(index, first, count, statement) TURN(index, first + 1, count, statement)
#define FOUR_TURNS(index, first, count, statement)                                                           \
    TWO_TURNS(index, first, count, statement) TWO_TURNS(index, first + 2, count, statement)

/* A turn that is never taken still costs time to compile, so smaller matrices get fewer. */
#if defined(MATRICES) && !defined(SMALL_CELLS) || defined(FLOATS)
#define EACH_STAGE(statement) FOUR_TURNS(stage, 0, UNROLLED_STAGES, statement)
#define EACH_DOWN(statement) FOUR_TURNS(down, 0, DOWN, statement) FOUR_TURNS(down, 4, DOWN, statement)
#else
#define EACH_STAGE(statement) TURN(stage, 0, UNROLLED_STAGES, statement)
#define EACH_DOWN(statement) FOUR_TURNS(down, 0, DOWN, statement)
#endif
#define EACH_ACROSS(statement) TWO_TURNS(across, 0, ACROSS, statement)

Values results[DOWN][ACROSS];
