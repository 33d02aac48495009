#version 460
/* The matmul and conv for many rows. A workgroup walks K in stages of four pieces, fetching the next stage
 * while it multiplies this one in shared memory. Minimums are a fifth stage, against the operand's sums.
 * A core makes the exact integer sums, on matrix units or on lanes, and all float steps are here. */
#include "common.glsl"
ARGUMENTS(sb_vk_tiles);
#include "product.glsl"
#include "taps.glsl"

const uint STAGE_PIECES = 4, CODE_STAGES = SB_VK_PIECES / STAGE_PIECES;
const uint STAGES = SB_HAS_MINIMUMS(SCALING) ? CODE_STAGES + 1 : CODE_STAGES;

#ifdef MATRICES
#include "core_matrices.glsl"
#else
#include "core_lanes.glsl"
#endif

const uint LOAD_ROWS = SB_VK_MATMUL_THREADS / STAGE_PIECES, LOADS = TILE_ROWS / LOAD_ROWS;

shared float weight_factors[STAGE_PIECES][SB_VK_TILE_COLUMNS]; /* a factor and an offset for each block */
shared float operand_scales[STAGE_PIECES][TILE_ROWS];          /* by block */

#define FIRST_COLUMN (gl_WorkGroupID.x * SB_VK_TILE_COLUMNS)
#define TAPPED (WIDE && args.taps.count != 0)
#define ORDERED (!TAPPED && args.guide != 0)

uint expert, first_place, live_rows;

uint row_in_place(uint place) {
    return ORDERED ? Words(args.guide).at[4 * args.product.rows + first_place + place] : first_place + place;
}

/* What this thread carries from memory to the tile: one piece of weights, and LOADS of the operand. */
slab_row weights_place;
slab_scales scales;
uvec4 fetched_weights;
uint operand_rows[LOADS];
tap_origin origins[LOADS];
uint64_t operand_terms[LOADS];
uvec4 fetched_codes[LOADS];
float fetched_scales[LOADS];

#define WEIGHT_COLUMN (THREAD % SB_VK_TILE_COLUMNS)
#define WEIGHT_PIECE (THREAD / SB_VK_TILE_COLUMNS)
#define OPERAND_PLACE(load) (THREAD / STAGE_PIECES + (load)*LOAD_ROWS)
#define OPERAND_PIECE (THREAD % STAGE_PIECES)

void start_term(uint term) {
    const uint column = min(FIRST_COLUMN + WEIGHT_COLUMN, args.product.columns - 1);
    weights_place = find_weights(expert, column, term);
    scales = fetch_scales(weights_place);
    UNROLLED for (uint i = 0; i < LOADS; i++) {
        const uint row = TAPPED ? tap_row(args.taps, origins[i], term / args.operand_terms) : operand_rows[i];
        operand_terms[i] =
            row == SB_OUTSIDE || OPERAND_PLACE(i) >= live_rows
                ? 0
                : find_term(args.operand_terms, row, TAPPED ? term % args.operand_terms : term);
    }
}

void fetch_stage(uint stage) {
    if (stage < CODE_STAGES)
        fetched_weights = fetch_piece(weights_place, stage * STAGE_PIECES + WEIGHT_PIECE);
    UNROLLED for (uint i = 0; i < LOADS; i++) {
        fetched_codes[i] = uvec4(0);
        fetched_scales[i] = 0;
        if (operand_terms[i] != 0) {
            fetched_codes[i] = Pieces(operand_terms[i]).at[stage * STAGE_PIECES + OPERAND_PIECE];
            fetched_scales[i] = Floats(operand_terms[i] + SB_VK_TERM_SCALES_AT)
                                    .at[IN_BLOCKS ? 2 * stage + OPERAND_PIECE % 2 : 0];
        }
    }
}

void store_stage(uint stage) {
    const uint piece = stage * STAGE_PIECES + WEIGHT_PIECE;
    const bool minimums = SB_HAS_MINIMUMS(SCALING) && stage == CODE_STAGES;
    store_weights(WEIGHT_COLUMN, WEIGHT_PIECE,
                  minimums ? piece_minimums(scales) : decode_piece(fetched_weights),
                  minimums ? (WEIGHT_PIECE == 0 ? 1 : 256) : piece_scale(scales, piece));
    weight_factors[WEIGHT_PIECE][WEIGHT_COLUMN] =
        IN_BLOCKS  ? block_half(piece % 2 == 0 ? scales.first : scales.second, piece / 2)
        : minimums ? minimum_factor(scales)
                   : term_factor(scales);
    UNROLLED for (uint i = 0; i < LOADS; i++) {
        store_operand(OPERAND_PLACE(i), OPERAND_PIECE, fetched_codes[i]);
        operand_scales[OPERAND_PIECE][OPERAND_PLACE(i)] = fetched_scales[i];
    }
}

float sums[RESULTS], chains[RESULTS];

void fold(uint block, bool ends_term) {
    UNROLLED for (uint i = 0; i < RESULTS; i++) {
        const float factor = weight_factors[2 * block][result_column(i)];
        if (IN_BLOCKS)
            chains[i] = chain_block(chains[i], product_of(i), factor, code_sum_of(i),
                                    weight_factors[2 * block + 1][result_column(i)],
                                    operand_scales[block][result_row(i)]);
        else
            chains[i] = fma(product_of(i), factor, SB_HAS_MINIMUMS(SCALING) ? chains[i] : 0.0);
    }
    clear_products();
    if (ends_term) {
        UNROLLED for (uint i = 0; i < RESULTS; i++) {
            sums[i] =
                IN_BLOCKS ? sums[i] + chains[i] : fma(chains[i], operand_scales[0][result_row(i)], sums[i]);
            chains[i] = 0;
        }
    }
}

void multiply_stage(uint stage) {
    const uint blocks = SB_HAS_MINIMUMS(SCALING) && stage == CODE_STAGES ? 1 : STAGE_PIECES / 2;
    ROLLED for (uint block = 0; block < blocks; block++) {
        multiply_block(block);
        const bool last = block == blocks - 1;
        if (IN_BLOCKS || (last && stage >= CODE_STAGES - 1))
            fold(block, (!IN_BLOCKS && STAGES == CODE_STAGES) || (last && stage == STAGES - 1));
    }
}

bool find_tile() {
    const uint tile = grid_row();
    uvec4 entry = uvec4(0, tile * TILE_ROWS, 0, 0);
    if (ORDERED && tile < args.product.rows)
        entry = Pieces(args.guide).at[tile];
    if (!ORDERED && entry.y < args.product.rows)
        entry.z = min(TILE_ROWS, args.product.rows - entry.y);
    expert = entry.x;
    first_place = entry.y;
    live_rows = entry.z;
    return live_rows != 0;
}

/* The loop with the activations' code stays rolled. It indexes a copy, so that the sums stay in registers. */
void activate_sums() {
    float copies[RESULTS];
    UNROLLED for (uint i = 0; i < RESULTS; i++)
        copies[i] = sums[i];
    ROLLED for (uint i = 0; i < RESULTS; i++)
        copies[i] = activate(args.product.activation, copies[i]);
    UNROLLED for (uint i = 0; i < RESULTS; i++)
        sums[i] = copies[i];
}

/* Each step takes all results, and those past an edge read at the edge, so that the loads go out together. */
void finish_tile() {
#define EDGED_COLUMN(i) min(FIRST_COLUMN + result_column(i), args.product.columns - 1)
#define EDGED_ROW(i) row_in_place(min(result_row(i), live_rows - 1))
    UNROLLED for (uint i = 0; i < RESULTS; i++)
        sums[i] = add_bias(sums[i], expert, EDGED_COLUMN(i));
    if (args.product.activation != 0)
        activate_sums();
    if (given(args.product.residual)) {
        UNROLLED for (uint i = 0; i < RESULTS; i++)
            sums[i] = add_residual(sums[i], args.product.residual, EDGED_ROW(i), EDGED_COLUMN(i));
    }
    UNROLLED for (uint i = 0; i < RESULTS; i++)
        if (result_row(i) < live_rows && FIRST_COLUMN + result_column(i) < args.product.columns)
            ROW(args.product.result, EDGED_ROW(i))[EDGED_COLUMN(i)] = sums[i];
}

void main() {
    if (!find_tile())
        return;
    start_core();
    clear_products();
    UNROLLED for (uint i = 0; i < RESULTS; i++)
        sums[i] = chains[i] = 0;
    UNROLLED for (uint i = 0; i < LOADS; i++) {
        operand_rows[i] = row_in_place(min(OPERAND_PLACE(i), live_rows - 1));
        if (TAPPED)
            origins[i] = find_origin(args.taps, args.guide, operand_rows[i]);
    }
    const bool has_results =
        first_result_row() < live_rows && FIRST_COLUMN + first_result_column() < args.product.columns;
    const uint turns = args.product.terms * STAGES;
    ROLLED for (uint turn = 0; turn <= turns; turn++) {
        if (turn < turns) {
            if (turn % STAGES == 0)
                start_term(turn / STAGES);
            fetch_stage(turn % STAGES);
        }
        if (turn > 0 && has_results)
            multiply_stage((turn - 1) % STAGES);
        barrier();
        if (turn < turns)
            store_stage(turn % STAGES);
        barrier();
    }
    if (has_results)
        finish_tile();
}
