#version 460
/* The matmul of quantized weights, for many rows. A workgroup walks K in stages of two blocks: it multiplies
 * one stage in shared memory, stores the next beside it, and fetches the one after that. Minimums are one more
 * stage, against the sums of the operand's pieces. */
#include "common.glsl"
ARGUMENTS(sb_cs_tiles);
#include "tile.glsl"

const uint BLOCK = 32, CODE_STAGES = 4;
const uint STAGES = SB_HAS(LAYOUT, SB_MINIMUMS) ? CODE_STAGES + 1 : CODE_STAGES;

/* In a halved block, each piece has a scale and so needs a product of its own. Where a product is as deep as
 * a block, the weights get a piece of zeros between them, which each product takes with its own piece. */
const bool FINE = (LAYOUT & (SB_FINE_SCALES | SB_SPLIT_BLOCKS)) != 0, SPACED = DEPTH == BLOCK;
const uint STEPS = BLOCK / DEPTH, HALVED_STEPS = SPACED ? 2 : STEPS;

const uint OPERAND_PITCH = SB_CS_TILE_PITCH(false), WEIGHT_PITCH = SB_CS_TILE_PITCH(FINE && SPACED);
const uint WEIGHTS_AT = ROWS * OPERAND_PITCH, STAGE_BYTES = WEIGHTS_AT + COLUMNS * WEIGHT_PITCH;

/* Beside its codes, a stage has lines with a word for each column: the blocks' or pieces' scales, and then
 * the blocks' second halves or the term's two factors. Two lines of the rows' scales follow. */
const uint FACTOR_LINE = FINE ? 4 : 2, ROW_SCALES_AT = (FACTOR_LINE + 2) * COLUMNS;
const uint STAGE_WORDS = ROW_SCALES_AT + 2 * ROWS;

shared Cell cells[2 * STAGE_BYTES / CELL];
shared uint words[2 * STAGE_WORDS];

#include "tile_loader.glsl"
#include "tile_results.glsl"

Sums totals[DOWN][ACROSS];   /* of the term so far */
Values chains[DOWN][ACROSS]; /* the same, for block scales */
Left lefts[STEPS];
Right rights[ACROSS][HALVED_STEPS];
Sums piece_scales[ACROSS], second_scales[ACROSS];
Values factors[ACROSS], offsets[ACROSS]; /* a term's minimums have their factor in place of an offset */

void load_weights(uint side, uint block, bool halved, uint across) {
    const uint at =
        side * STAGE_BYTES + WEIGHTS_AT + COLUMN_OF(across) * WEIGHT_PITCH + block * block_bytes(halved);
    FOUR_TURNS(step, 0, (halved ? HALVED_STEPS : STEPS),
               LOAD_RIGHT(rights[across][step], cells, at + step * min(DEPTH, PIECE), WEIGHT_PITCH))
}

void load_operand(uint side, uint block, uint down) {
    UNROLLED for (uint step = 0; step < STEPS; step++)
        LOAD_LEFT(lefts[step], cells,
                  side * STAGE_BYTES + ROW_OF(down) * OPERAND_PITCH + block * BLOCK + step * DEPTH,
                  OPERAND_PITCH);
}

Sums add_block(Sums sums, uint across) {
    UNROLLED for (uint step = 0; step < STEPS; step++)
        sums = multiply_add(lefts[step], rights[across][step], sums);
    return sums;
}

Sums add_piece(Sums sums, uint across, uint piece) {
    UNROLLED for (uint i = 0; i < HALVED_STEPS / 2; i++) {
        const uint step = piece * (HALVED_STEPS / 2) + i;
        sums = multiply_add(lefts[step % STEPS], rights[across][step], sums);
    }
    return sums;
}

#define LOAD_LINE(matrices, side, line)                                                                      \
    EACH_ACROSS(SPREAD_DOWN(matrices[across], words, (side)*STAGE_WORDS + (line)*COLUMNS + COLUMN_OF(across)))

Values row_scales(uint side, uint block, uint down) {
    Values scales;
    SPREAD_ACROSS(scales, words, side * STAGE_WORDS + ROW_SCALES_AT + block * ROWS + ROW_OF(down));
    return scales;
}

void total_matrix(uint down, uint across) {
    if (FINE) {
        totals[down][across] += add_piece(Sums(0), across, 0) * piece_scales[across];
        totals[down][across] += add_piece(Sums(0), across, 1) * second_scales[across];
    } else if (HAS_PIECE_SCALES) {
        totals[down][across] += add_block(Sums(0), across) * piece_scales[across];
    } else {
        totals[down][across] = add_block(totals[down][across], across);
    }
}

void chain_matrix(uint down, uint across, Values code_sums, Values scales) {
    Values products, seconds = code_sums;
    if (SPLIT) {
        products = Values(add_piece(Sums(0), across, 0));
        seconds = Values(add_piece(Sums(0), across, 1));
    } else {
        products = Values(add_block(Sums(0), across));
    }
    EACH_ELEMENT chains[down][across][i] =
        chain_block(chains[down][across][i], products[i], factors[across][i], seconds[i],
                    offsets[across][i], scales[i]);
}

void multiply_band(uint side, uint block, uint down) {
    load_operand(side, block, down);
    if (!IN_BLOCKS) {
        EACH_ACROSS(total_matrix(down, across))
        return;
    }
    Sums code_sums = Sums(0);
    UNROLLED for (uint step = 0; step < STEPS; step++)
        if (SB_HAS(LAYOUT, SB_OFFSETS))
            code_sums = multiply_add(lefts[step], ONES, code_sums);
    const Values scales = row_scales(side, block, down);
    EACH_ACROSS(chain_matrix(down, across, Values(code_sums), scales))
}

void multiply_block(uint side, uint block) {
    if (HAS_PIECE_SCALES) {
        LOAD_LINE(piece_scales, side, FINE ? 2 * block : block)
        LOAD_LINE(second_scales, side, FINE ? 2 * block + 1 : block)
    } else if (IN_BLOCKS) {
        LOAD_LINE(factors, side, block)
        LOAD_LINE(offsets, side, SB_HAS_SECOND_HALVES(LAYOUT) ? FACTOR_LINE + block : block)
    }
    EACH_ACROSS(load_weights(side, block, FINE, across))
    EACH_DOWN(multiply_band(side, block, down))
}

void fold_matrix(uint down, uint across, Values scales) {
    if (IN_BLOCKS) {
        EACH_ELEMENT results[down][across][i] += chains[down][across][i];
        return;
    }
    Values terms = Values(totals[down][across]);
    if (!SB_HAS(LAYOUT, SB_ROW_SCALES))
        EACH_ELEMENT terms[i] *= factors[across][i];
    if (SB_HAS(LAYOUT, SB_MINIMUMS)) {
        const Values minimums = Values(add_piece(add_piece(Sums(0), across, 1) * SUM(256), across, 0));
        EACH_ELEMENT terms[i] = fma(minimums[i], offsets[across][i], terms[i]);
    }
    EACH_ELEMENT results[down][across][i] = fma(terms[i], scales[i], results[down][across][i]);
}

void fold_band(uint side, uint down) {
    const Values scales = row_scales(side, 0, down);
    if (SB_HAS(LAYOUT, SB_MINIMUMS))
        load_operand(side, 0, down);
    EACH_ACROSS(fold_matrix(down, across, scales))
}

void fold_term(uint side) {
    if (HAS_PIECE_SCALES) {
        LOAD_LINE(factors, side, FACTOR_LINE)
    }
    if (SB_HAS(LAYOUT, SB_MINIMUMS)) {
        LOAD_LINE(offsets, side, FACTOR_LINE + 1)
        EACH_ACROSS(load_weights(side, 0, true, across))
    }
    EACH_DOWN(fold_band(side, down))
}

uint side_of(uint term, uint stage) {
    return (term * STAGES + stage) % 2;
}

/* The fetch is in flight across the barrier. Placed before a stage's products, it would be moved after
 * them. */
void advance(uint term, uint stage) {
    store_stage(side_of(term, stage + 1), stage + 1 < STAGES ? stage + 1 : 0);
    fetch_stage(term + 1, stage + 2 < STAGES ? stage + 2 : stage + 2 - STAGES);
}

void multiply_stage(uint term, uint stage) {
    barrier();
    multiply_block(side_of(term, stage), 0);
    multiply_block(side_of(term, stage), 1);
    advance(term, stage);
}

void multiply_term(uint term) {
    const Sums no_sums = Sums(0);
    const Values no_values = Values(0);
    EACH_DOWN(EACH_ACROSS(totals[down][across] = no_sums; chains[down][across] = no_values))
    ROLLED for (uint first = 0; first < CODE_STAGES; first += UNROLLED_STAGES) {
        EACH_STAGE(multiply_stage(term, first + stage))
    }
    if (STAGES > CODE_STAGES)
        barrier();
    fold_term(side_of(term, STAGES - 1));
    if (STAGES > CODE_STAGES)
        advance(term, CODE_STAGES);
}

void main() {
    if (!find_tile())
        return;
    const Values no_values = Values(0);
    EACH_DOWN(EACH_ACROSS(results[down][across] = no_values))
    fetch_stage(0, 0);
    store_stage(0, 0);
    fetch_stage(0, 1);
    ROLLED for (uint term = 0; term < args.product.terms; term++)
        multiply_term(term);
    finish_tile();
}
