#version 460
/* The matmul for decoding. A thread takes one term of one weight row, with all its loads in flight at once,
 * and multiplies it by each operand row. Shared memory holds some terms of the operand, and their results,
 * which are then folded in order. */
#include "common.glsl"
ARGUMENTS(sb_cs_few_rows);
#include "dot.glsl"
#include "product.glsl"

layout(constant_id = 1) const uint ROWS = 1;
layout(constant_id = 2) const uint SLABS = 1; /* side by side in a workgroup */

const uint THREADS = SB_CS_MATMUL_THREADS, COLUMNS = SLABS * SB_CS_SLAB_ROWS;
const uint HELD = THREADS / COLUMNS, RESULTS = (ROWS + HELD - 1) / HELD; /* at most four */
const uint TERM_PIECES = SB_CS_TERM_BYTES / 16, SCALES_PIECE = SB_CS_TERM_SCALES_AT / 16;

shared uvec4 operand[ROWS][HELD * TERM_PIECES];
shared float terms[ROWS][HELD][COLUMNS];

#define CODES(piece) operand[row][held * TERM_PIECES + (piece)]

struct {
    uvec4 pieces[SB_CS_PIECES];
    slab_scales scales;
} weights;

void fetch_term(slab_row place) {
    UNROLLED for (uint block = 0; block < SB_CS_PIECES / 2; block++)
        fetch_block(place, block, weights.pieces[2 * block], weights.pieces[2 * block + 1]);
    weights.scales = fetch_scales(place);
}

float wide_term(uint row, uint held) {
    vec2 sums = vec2(0);
    UNROLLED for (uint piece = 0; piece < SB_CS_PIECES; piece++)
        sums[piece % 2] = add_dot(sums[piece % 2], weights.pieces[piece], CODES(piece));
    return (sums.x + sums.y) * term_factor(weights.scales);
}

int add_piece(int sum, uint row, uint held, uint piece) {
    return add_dot(sum, decode_raised_piece(weights.pieces[piece]), CODES(piece));
}

float block_term(uint row, uint held) {
    float chain = 0;
    UNROLLED for (uint block = 0; block < SB_CS_PIECES / 2; block++) {
        const int first = add_piece(0, row, held, 2 * block);
        const int last = add_piece(SPLIT ? 0 : first, row, held, 2 * block + 1);
        const int code_sum =
            add_dot(add_dot(0, PIECE_OF_ONES, CODES(2 * block)), PIECE_OF_ONES, CODES(2 * block + 1));
        chain = chain_block(chain, float((SPLIT ? first : last) >> RAISED),
                            block_half(weights.scales.first, block), float(SPLIT ? last >> RAISED : code_sum),
                            block_half(weights.scales.second, block),
                            sb_from_bits(word_of(CODES(SCALES_PIECE + block / 4), block % 4)));
    }
    return chain;
}

float span_term(uint row, uint held) {
    int sum = 0;
    UNROLLED for (uint piece = 0; piece < SB_CS_PIECES; piece += SB_SUB_BLOCK(LAYOUT) / 16) {
        int product = add_piece(0, row, held, piece);
        if (!SB_HAS(LAYOUT, SB_FINE_SCALES))
            product = add_piece(product, row, held, piece + 1);
        sum += piece_scale(weights.scales, piece) * product;
    }
    const float term = float(sum >> RAISED) * term_factor(weights.scales);
    if (!SB_HAS(LAYOUT, SB_MINIMUMS))
        return term;
    const uvec4 minimums = piece_minimums(weights.scales);
    const int high = add_dot(0, minimums, CODES(SB_CS_PIECES + 1));
    return fma(float(add_dot(256 * high, minimums, CODES(SB_CS_PIECES))), minimum_factor(weights.scales),
               term);
}

/* Past an edge, the last row or piece is read again. */
void hold_operand(uint first_row, uint rows, uint first_term, uint count) {
    const uint ROW_THREADS = THREADS / ROWS, LOADS = (HELD * TERM_PIECES + ROW_THREADS - 1) / ROW_THREADS;
#define EACH_LOAD                                                                                            \
    UNROLLED for (uint load = 0, i = THREAD % ROW_THREADS; load < LOADS; load++, i += ROW_THREADS)
    const uint row = THREAD / ROW_THREADS;
    Pieces source = Pieces(find_term(args.product.terms, first_row + min(row, rows - 1), first_term));
    uvec4 pieces[LOADS];
    EACH_LOAD pieces[load] = source.at[min(i, count * TERM_PIECES - 1)];
    barrier();
    EACH_LOAD if (i < HELD * TERM_PIECES) operand[row][i] = pieces[load];
    barrier();
}

float fold(float sum, uint row, uint count) {
    UNROLLED for (uint held = 0; held < HELD; held++) {
        const float scale = IN_BLOCKS ? 1.0 : sb_from_bits(CODES(SCALES_PIECE).x);
        sum = mix(sum, fma(terms[row][held][THREAD % COLUMNS], scale, sum), held < count);
    }
    return sum;
}

/* A thread finishes its own column of every HELD-th row, one result at a time, since the step waits for the
 * last of them. */
#define EACH_RESULT UNROLLED for (uint i = 0, row = held; i < RESULTS; i++, row += HELD) if (row < rows)

void main() {
    const uint first_row = grid_row() * ROWS, own_column = gl_WorkGroupID.x * COLUMNS + THREAD % COLUMNS;
    if (first_row >= args.product.rows)
        return;
    const uint rows = ROWS == 1 ? 1 : min(ROWS, args.product.rows - first_row);
    const uint expert =
        given(args.routes) ? uint(ROW(args.routes, first_row / args.choices)[first_row % args.choices]) : 0;
    const uint column = min(own_column, args.product.columns - 1), held = THREAD / COLUMNS;

    const float scale =
        SB_SCALES_ROWS(LAYOUT) ? sb_from_bits(fetch_factor(find_weights(expert, column, 0))) : 1.0;
    const float bias = element_or_zero(args.product.bias, expert * args.product.columns + column);
    vec4 sums = vec4(0), residuals = vec4(0);
    if (given(args.product.residual)) {
        EACH_RESULT residuals[i] = ROW(args.product.residual, first_row + row)[column];
    }
    ROLLED for (uint first = 0; first < args.product.terms; first += HELD) {
        const uint count = min(HELD, args.product.terms - first);
        fetch_term(find_weights(expert, column, first + min(held, count - 1)));
        hold_operand(first_row, rows, first, count);
        ROLLED for (uint row = 0; row < rows; row++)
            terms[row][held][THREAD % COLUMNS] = WIDE        ? wide_term(row, held)
                                                 : IN_BLOCKS ? block_term(row, held)
                                                             : span_term(row, held);
        barrier();
        EACH_RESULT sums[i] = fold(sums[i], row, count);
    }
    ROLLED for (uint row = held; row < rows && own_column == column; row += HELD) {
        const float sum = sb_flush(SB_SCALES_ROWS(LAYOUT) ? sums.x * scale : sums.x);
        ROW(args.product.result, first_row + row)[column] =
            sb_flush(activate(args.product.activation, sb_flush(sum + bias)) + residuals.x);
        if (RESULTS > 1) {
            sums = sums.yzwx;
            residuals = residuals.yzwx;
        }
    }
}
