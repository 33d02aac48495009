/* Moves the stages of tiles.comp into shared memory. Past the end, the last term is read again. */
#define WEIGHT_BLOCK (THREAD / COLUMNS % 2)
#define CARRIES_WEIGHTS (2 * COLUMNS >= THREADS || THREAD < 2 * COLUMNS)

struct {
    uvec4 weights[2];
    slab_scales scales;
    uvec4 codes[LOADS];
    float row_scales[LOADS];
} fetched;

/* `term` counts only at stage 0. Every thread fetches everything at every stage, since a value that is loaded
 * only at times holds its register for good. */
void fetch_stage(uint term, uint stage) {
    if (stage == 0)
        start_term(min(term, args.product.terms - 1));
    fetch_block(weights_place, 2 * min(stage, CODE_STAGES - 1) + WEIGHT_BLOCK, fetched.weights[0],
                fetched.weights[1]);
    fetched.scales = fetch_scales(weights_place);
    UNROLLED for (uint i = 0; i < LOADS; i++) {
        fetched.codes[i] = Pieces(operand_terms[i]).at[4 * stage + OPERAND_PIECE];
        fetched.row_scales[i] =
            Floats(operand_terms[i] + SB_CS_TERM_SCALES_AT).at[IN_BLOCKS ? 2 * stage + OPERAND_PIECE % 2 : 0];
    }
}

uint block_bytes(bool halved) {
    return halved && SPACED ? BLOCK + PIECE : BLOCK;
}

void store_weights(uint side, uint stage) {
    const slab_scales scales = fetched.scales;
    const bool minimums = SB_HAS(LAYOUT, SB_MINIMUMS) && stage == CODE_STAGES, halved = FINE || minimums;
    const uint block = 2 * stage + WEIGHT_BLOCK;
    const uint at =
        side * STAGE_BYTES + WEIGHTS_AT + WEIGHT_COLUMN * WEIGHT_PITCH + WEIGHT_BLOCK * block_bytes(halved);
    if (!minimums || WEIGHT_BLOCK == 0) {
        UNROLLED for (uint i = 0; i < 2; i++) {
            const uvec4 codes = minimums ? piece_minimums(scales) : decode_piece(fetched.weights[i]);
            SET_PIECE(cells, at + i * (block_bytes(halved) - PIECE), codes);
        }
        if (halved && SPACED)
            SET_PIECE(cells, at + PIECE, uvec4(0));
    }
#define LINE(line) words[side * STAGE_WORDS + (line)*COLUMNS + WEIGHT_COLUMN]
    if (IN_BLOCKS)
        LINE(WEIGHT_BLOCK) = sb_bits(block_half(scales.first, block));
    if (SB_HAS_SECOND_HALVES(LAYOUT))
        LINE(FACTOR_LINE + WEIGHT_BLOCK) = sb_bits(block_half(scales.second, block));
    if (HAS_PIECE_SCALES && !minimums)
        LINE(FINE ? 2 * WEIGHT_BLOCK : WEIGHT_BLOCK) = piece_scale(scales, 2 * block);
    if (SB_HAS(LAYOUT, SB_FINE_SCALES) && !minimums)
        LINE(2 * WEIGHT_BLOCK + 1) = piece_scale(scales, 2 * block + 1);
    if (HAS_PIECE_SCALES && stage == STAGES - 1)
        LINE(FACTOR_LINE + WEIGHT_BLOCK) =
            sb_bits(WEIGHT_BLOCK == 0 ? term_factor(scales) : minimum_factor(scales));
}

void store_stage(uint side, uint stage) {
    if (CARRIES_WEIGHTS)
        store_weights(side, stage);
    UNROLLED for (uint i = 0; i < LOADS; i++) {
        if (!CARRIES_OPERAND)
            continue;
        SET_PIECE(cells, side * STAGE_BYTES + OPERAND_ROW(i) * OPERAND_PITCH + OPERAND_PIECE * PIECE,
                  fetched.codes[i]);
        if ((IN_BLOCKS || stage == STAGES - 1) && OPERAND_PIECE < 2)
            words[side * STAGE_WORDS + ROW_SCALES_AT + OPERAND_PIECE * ROWS + OPERAND_ROW(i)] =
                sb_bits(fetched.row_scales[i]);
    }
}
