#version 460
/* The matmul for decoding. A thread takes one term of one weight row, with all its loads in flight at once,
 * and multiplies it by each operand row. The terms are then folded in order through shared memory. */
#include "common.glsl"
ARGUMENTS(sb_vk_few_rows);
#include "product.glsl"

const uint PLACES = SB_VK_MATMUL_THREADS / SB_VK_SLAB_ROWS;

shared float terms[SB_VK_FEW_ROWS][SB_VK_MATMUL_THREADS];
shared float term_scales[SB_VK_FEW_ROWS][PLACES];

uvec4 weights[SB_VK_PIECES];
slab_scales scales;

float wide_term(Pieces codes) {
    float sum = 0;
    UNROLLED for (uint piece = 0; piece < SB_VK_PIECES; piece++)
        sum = add_wide(sum, weights[piece], codes.at[piece]);
    return sum * term_factor(scales);
}

float block_term(Pieces codes, Floats block_scales) {
    float chain = 0;
    UNROLLED for (uint block = 0; block < SB_VK_PIECES / 2; block++) {
        const uvec4 first = codes.at[2 * block], second = codes.at[2 * block + 1];
        const int product =
            dot_narrow(weights[2 * block], first) + dot_narrow(weights[2 * block + 1], second);
        const int code_sum = dot_narrow(PIECE_OF_ONES, first) + dot_narrow(PIECE_OF_ONES, second);
        chain = chain_block(chain, float(product), block_half(scales.first, block), float(code_sum),
                            block_half(scales.second, block), block_scales.at[block]);
    }
    return chain;
}

float span_term(Pieces codes) {
    int sum = 0;
    UNROLLED for (uint piece = 0; piece < SB_VK_PIECES; piece++)
        sum += piece_scale(scales, piece) * dot_narrow(weights[piece], codes.at[piece]);
    const float term = float(sum) * term_factor(scales);
    if (!SB_HAS_MINIMUMS(SCALING))
        return term;
    const uvec4 minimums = piece_minimums(scales);
    const int low = dot_narrow(minimums, codes.at[SB_VK_PIECES]);
    const int high = dot_narrow(minimums, codes.at[SB_VK_PIECES + 1]);
    return fma(float(256 * high + low), minimum_factor(scales), term);
}

void compute_terms(slab_row place, uint term, uint first_row, uint rows) {
    scales = fetch_scales(place);
    UNROLLED for (uint block = 0; block < SB_VK_PIECES / 2; block++) {
        uvec4 first, second;
        fetch_block(place, block, first, second);
        weights[2 * block] = decode_piece(first);
        weights[2 * block + 1] = decode_piece(second);
    }
    ROLLED for (uint row = 0; row < rows; row++) {
        const uint64_t operand = find_term(args.product.terms, first_row + row, term);
        Pieces codes = Pieces(operand);
        Floats operand_scales = Floats(operand + SB_VK_TERM_SCALES_AT);
        terms[row][THREAD] = WIDE        ? wide_term(codes)
                             : IN_BLOCKS ? block_term(codes, operand_scales)
                                         : span_term(codes);
        if (place.row == 0)
            term_scales[row][THREAD / SB_VK_SLAB_ROWS] = IN_BLOCKS ? 1.0 : operand_scales.at[0];
    }
}

void finish(uint expert, uint row, uint column, float sum) {
    const float value = activate(args.product.activation, add_bias(sum, expert, column));
    ROW(args.product.result, row)[column] = add_residual(value, args.product.residual, row, column);
}

void main() {
    const uint most_rows = given(args.routes) ? 1 : SB_VK_FEW_ROWS, first_row = grid_row() * most_rows;
    if (first_row >= args.product.rows)
        return;
    const uint rows = min(most_rows, args.product.rows - first_row);
    const uint expert =
        given(args.routes) ? uint(ROW(args.routes, first_row / args.choices)[first_row % args.choices]) : 0;
    const uint depth = PLACES / args.slabs, columns = args.slabs * SB_VK_SLAB_ROWS;
    const uint first_column = gl_WorkGroupID.x * columns, place = THREAD / SB_VK_SLAB_ROWS;
    const uint own_column = first_column + place / depth * SB_VK_SLAB_ROWS + THREAD % SB_VK_SLAB_ROWS;

    float sum = 0; /* where there are several rounds, a thread has at most one result */
    ROLLED for (uint first = 0; first < args.product.terms; first += depth) {
        const uint count = min(depth, args.product.terms - first), term = first + place % depth;
        if (term < args.product.terms && own_column < args.product.columns)
            compute_terms(find_weights(expert, own_column, term), term, first_row, rows);
        barrier();
        ROLLED for (uint i = THREAD; i < rows * columns; i += SB_VK_MATMUL_THREADS) {
            const uint row = i / columns, column = i % columns, start = column / SB_VK_SLAB_ROWS * depth;
            if (first_column + column >= args.product.columns)
                continue;
            for (uint k = start; k < start + count; k++)
                sum =
                    fma(terms[row][k * SB_VK_SLAB_ROWS + column % SB_VK_SLAB_ROWS], term_scales[row][k], sum);
            if (first + count == args.product.terms) {
                finish(expert, first_row + row, first_column + column, sum);
                sum = 0;
            }
        }
        barrier();
    }
}
