/* The parts that the matmul shaders have in common: finding terms and chaining blocks. */
layout(local_size_x = SB_CS_MATMUL_THREADS) in;
layout(constant_id = 0) const uint LAYOUT = 0;

#include "slab.glsl"

uint64_t find_term(uint terms, uint row, uint term) {
    return args.product.operand + (uint64_t(row) * terms + term) * SB_CS_TERM_BYTES;
}

slab_row find_weights(uint expert, uint column, uint term) {
    return find_slab(args.product.matrix, args.product.terms, expert * args.product.columns + column, term);
}

/* Adds one block to its term's chain. A second half multiplies the sum of the operand's codes, or in a split
 * block the second piece's product. */
float chain_block(float chain, float product, float factor, float second, float second_half, float scale) {
    const float scaled = product * factor;
    return fma(SB_HAS_SECOND_HALVES(LAYOUT) ? fma(second, second_half, scaled) : scaled, scale, chain);
}
