/* What the matmul shaders share. */
layout(local_size_x = SB_VK_MATMUL_THREADS) in;
layout(constant_id = 0) const uint SCALING = 0;
layout(constant_id = 1) const uint BITS = 8;

#include "dot.glsl"
#include "slab.glsl"

uint64_t find_term(uint terms, uint row, uint term) {
    return args.product.operand + (uint64_t(row) * terms + term) * SB_VK_TERM_BYTES;
}

slab_row find_weights(uint expert, uint column, uint term) {
    return find_slab(args.product.matrix, args.product.terms, expert * args.product.columns + column, term);
}

/* One block's step in its term's chain. */
float chain_block(float chain, float product, float factor, float code_sum, float offset, float scale) {
    const float scaled = product * factor;
    return fma(SCALING == SB_SCALING_BLOCK_MIN ? fma(code_sum, offset, scaled) : scaled, scale, chain);
}

/* The epilogue up to the activation. */
float add_bias(float sum, uint expert, uint column) {
    if (SCALING == SB_SCALING_ROW)
        sum *= sb_from_bits(fetch_factor(find_weights(expert, column, 0)));
    return sb_flush(sb_flush(sum) + element_or_zero(args.product.bias, column));
}
