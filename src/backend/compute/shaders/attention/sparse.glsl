/* What the shaders of sparse attention share. The grid has a place for each row of the longest run, in each run. */
ARGUMENTS(sb_cs_sparse);
layout(local_size_x = SB_CS_ROW_THREADS) in;

layout(constant_id = 0) const uint PADDED = 64;
#include "cache.glsl"

uint row, position, page_start;

bool find_row() {
    const uint index = grid_row() % args.longest_run;
    if (grid_row() >= args.runs * args.longest_run)
        return false;
    const sb_cs_run run = Step(args.step).at[grid_row() / args.longest_run].run;
    row = run.first + index;
    position = run.position + index;
    page_start = run.page_start;
    return index < run.count;
}

uint page_of(uint key) {
    return Words(args.pages).at[page_start + key / SB_BLOCK_KEYS];
}

uint64_t query_of(uint head) {
    return args.queries + uint64_t(row * args.heads + head) * SB_CS_QUERY_BYTES(PADDED);
}

float scale_of(uint64_t query) {
    return Floats(query).at[PADDED / 2];
}

/* The key's pieces lie `pitch` pieces apart. Every partial sum is exact. */
float multiply_heads(uint64_t query, uint64_t key, uint pitch) {
    vec4 sums = vec4(0);
    ROLLED for (uint piece = 0; piece < divide_up(args.width, 8); piece++) {
        const uvec4 queries = Pieces(query).at[piece], keys = fetch_piece(key, piece * pitch);
        sums = fma(unpack_halves(queries.xy), quad_of_piece(keys, 0), sums);
        sums = fma(unpack_halves(queries.zw), quad_of_piece(keys, 1), sums);
    }
    return tree_of_quad(sums);
}
