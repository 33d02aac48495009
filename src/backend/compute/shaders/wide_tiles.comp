#version 460
/* The matmul and conv of float weights, for many rows. A stage is 128 bytes of each row in shared memory:
 * halves for matrix units, and else floats, which are then converted only once. While a workgroup multiplies
 * one stage, the next is on its way into registers. */
#include "common.glsl"
ARGUMENTS(sb_cs_tiles);
#include "tile.glsl"

#ifdef MATRICES
const uint HELD = 2; /* pieces of a row that a thread fetches for a stage */
#else
const uint HELD = 1;
#endif
const uint STAGE_PIECES = 4 * HELD, STAGES = SB_CS_PIECES / STAGE_PIECES;
const uint PITCH = SB_CS_WIDE_PITCH, STAGE_BYTES = PITCH - PIECE, WEIGHTS_AT = ROWS * PITCH;
const uint WEIGHT_LOADS = STAGE_PIECES * COLUMNS / THREADS;

#define WEIGHT_PIECE(load) (THREAD / COLUMNS * WEIGHT_LOADS + (load))

shared Cell cells[(ROWS + COLUMNS) * PITCH / CELL];
shared uint words[COLUMNS + ROWS]; /* the term's scales */

#include "tile_results.glsl"

struct {
    uvec4 weights[WEIGHT_LOADS];
    uvec4 codes[LOADS * HELD];
    uint factor;
    uint row_scale;
} fetched;

uint coming; /* the stage that is being fetched, counted through all terms */

Sums totals[DOWN][ACROSS]; /* of the term so far */
Left lefts[DOWN];
Right rights[ACROSS];
Values factors[ACROSS];

#define ENDS_TERM(stage) ((stage) % STAGES == STAGES - 1)
#define OWN_LOAD(array) (OPERAND_PIECE == 0 ? array[0] : array[LOADS - 1])

/* Past the end, the last term is read again. */
void start_stage(uint stage) {
    coming = stage;
    [[dont_flatten]] if (stage % STAGES == 0) start_term(min(stage / STAGES, args.product.terms - 1));
}

void fetch_term_scales() {
    if (ENDS_TERM(coming)) {
        fetched.factor = fetch_factor(weights_place);
        fetched.row_scale = Words(OWN_LOAD(operand_terms) + SB_CS_TERM_SCALES_AT).at[0];
    }
}

/* A stage comes in up to four parts. */
void fetch_part(uint part) {
    const uint first = coming % STAGES * STAGE_PIECES;
    if (part < WEIGHT_LOADS)
        fetched.weights[part % WEIGHT_LOADS] = SLAB_PART(Pieces, weights_place, 0, first + WEIGHT_PIECE(part));
    if (part < LOADS * HELD)
        fetched.codes[part % (LOADS * HELD)] =
            Pieces(operand_terms[part / HELD % LOADS]).at[first + part % HELD * 4 + OPERAND_PIECE];
}

void fetch_stage() {
    UNROLLED for (uint part = 0; part < 4; part++)
        fetch_part(part);
}

void store_piece(uint row_at, uint piece, uvec4 codes) {
#ifdef MATRICES
    SET_PIECE(cells, row_at + piece * PIECE, codes);
#else
    SET_PIECE(cells, row_at + 2 * piece * PIECE, floatBitsToUint(unpack_halves(codes.xy)));
    SET_PIECE(cells, row_at + (2 * piece + 1) * PIECE, floatBitsToUint(unpack_halves(codes.zw)));
#endif
}

void store_stage() {
    UNROLLED for (uint i = 0; i < WEIGHT_LOADS; i++)
        store_piece(WEIGHTS_AT + WEIGHT_COLUMN * PITCH, WEIGHT_PIECE(i), fetched.weights[i]);
    UNROLLED for (uint i = 0; i < LOADS * HELD; i++)
        if (CARRIES_OPERAND)
            store_piece(OPERAND_ROW(i / HELD) * PITCH, i % HELD * 4 + OPERAND_PIECE, fetched.codes[i]);
    if (ENDS_TERM(coming) && THREAD < COLUMNS)
        words[THREAD] = fetched.factor;
    if (ENDS_TERM(coming) && CARRIES_OPERAND && OPERAND_PIECE < LOADS)
        words[COLUMNS + OPERAND_ROW(OPERAND_PIECE)] = OWN_LOAD(outside) ? 0 : fetched.row_scale;
}

void multiply_step(uint at) {
    EACH_ACROSS(LOAD_RIGHT(rights[across], cells, WEIGHTS_AT + COLUMN_OF(across) * PITCH + at, PITCH))
    EACH_DOWN(LOAD_LEFT(lefts[down], cells, ROW_OF(down) * PITCH + at, PITCH))
    EACH_DOWN(EACH_ACROSS(totals[down][across] =
                              multiply_add(lefts[down], rights[across], totals[down][across])))
}

#ifdef MATRICES
void multiply_quarter(uint quarter) {
    TWO_TURNS(step, 0, STAGE_BYTES / 4 / DEPTH, multiply_step(quarter * STAGE_BYTES / 4 + step * DEPTH))
}

/* A burst of fetches would hold up the loads from shared memory, so they are spread between the products. The
 * barriers only keep the compiler from gathering them again. */
void multiply_held() {
    fetch_part(0);
    subgroupBarrier();
    multiply_quarter(0);
    fetch_part(1);
    subgroupBarrier();
    multiply_quarter(1);
    fetch_part(2);
    fetch_part(3);
    subgroupBarrier();
    multiply_quarter(2);
    multiply_quarter(3);
}
#else
void multiply_held() {
    const uint AT_ONCE = min(4, 16 / MATRICES_EACH);
    ROLLED for (uint at = 0; at < STAGE_BYTES; at += AT_ONCE * DEPTH) {
        FOUR_TURNS(step, 0, AT_ONCE, multiply_step(at + step * DEPTH))
    }
}
#endif

void fold_matrix(uint down, uint across, Values scales) {
    EACH_ELEMENT results[down][across][i] =
        fma(totals[down][across][i] * factors[across][i], scales[i], results[down][across][i]);
}

void fold_band(uint down) {
    Values scales;
    SPREAD_ACROSS(scales, words, COLUMNS + ROW_OF(down));
    EACH_ACROSS(fold_matrix(down, across, scales))
}

void fold_term() {
    const Values zeros = Values(0);
    EACH_ACROSS(SPREAD_DOWN(factors[across], words, COLUMN_OF(across)))
    EACH_DOWN(fold_band(down))
    EACH_DOWN(EACH_ACROSS(totals[down][across] = zeros))
}

void multiply_stage(uint stage) {
#ifndef MATRICES
    fetch_stage(); /* after the barrier, it would be moved behind the products */
#endif
    barrier();
    fetch_term_scales();
    multiply_held();
    [[dont_flatten]] if (ENDS_TERM(stage)) fold_term();
    barrier();
    store_stage();
    start_stage(stage + 2);
}

void main() {
    if (!find_tile())
        return;
    const Values zeros = Values(0);
    EACH_DOWN(EACH_ACROSS(results[down][across] = zeros; totals[down][across] = zeros))
    start_stage(0);
    fetch_stage();
    store_stage();
    start_stage(1);
    ROLLED for (uint first = 0; first < STAGES * args.product.terms; first += UNROLLED_STAGES) {
        /* The rounding shows the compiler which stage of a term this is. */
        TWO_TURNS(stage, 0, UNROLLED_STAGES, multiply_stage(first / UNROLLED_STAGES * UNROLLED_STAGES + stage))
    }
    finish_tile();
}
