/* What the attending shaders and fold.comp share. */

/* The first and the last key that a row sees. */
uvec2 keys_seen(uint position, uint last_position, uint last_seen) {
    const uint causal = sb_last_causal_key(position, args.sight == SB_CS_AHEAD ? last_seen : 0);
    return uvec2(args.window != 0 && position >= args.window ? position + 1 - args.window : 0,
                 args.sight == SB_CS_BOTH_WAYS ? sb_farthest_key(position, args.window, last_position) : causal);
}

sb_fold start_fold(uint head) {
    return args.sinks != 0 ? sb_fold_sink(Floats(args.sinks).at[head]) : sb_fold_start();
}

FloatQuads find_partial(uint padded, uint row, uint head, uint block) {
    return FloatQuads(args.partials + uint64_t((row * args.heads + head) * args.blocks + block % args.blocks) *
                                          SB_CS_PARTIAL_BYTES(padded));
}

vec4 fold_sums(vec4 sums, vec4 block_sums, sb_fold_factors factors) {
    UNROLLED for (uint i = 0; i < 4; i++)
        sums[i] = fma(block_sums[i], factors.add, sb_fold_rescale(sums[i], factors.keep));
    return sums;
}

void store_results(uint row, uint head, uint column, vec4 sums, sb_fold fold) {
    store_quad(row_address(args.result, row) + 4 * head * args.width, column, args.width,
               flush_quad(sums * sb_reciprocal(fold.denominator)));
}
