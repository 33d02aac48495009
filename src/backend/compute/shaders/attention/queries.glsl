/* Which queries and blocks an attending workgroup takes, and the steps from products to probabilities. It
 * takes some queries of one run that share a key head, with all their blocks, or with one where it leaves
 * partials. */
#include "attention.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint PADDED = 64;
layout(constant_id = 2) const uint QUERIES = 16;
#include "cache.glsl"

#define LATENT (PADDED == SB_LATENT_WIDTH && args.rotated_queries != 0)
#define SHIFTS_SCORES (given(args.scores) || LATENT)
#define SCALES_AT (LATENT ? SB_CS_VALUES_AT(PADDED) : KEY_SCALES_AT)

/* This is the thread's query. One that is not live repeats the last, and stores nothing. */
struct {
    bool live;
    uint row;
    uint head;
    uvec2 keys;
    uint64_t encoded;
    float scale;
} query;

uvec2 blocks;
uint key_head, last_key, page_start;

/* `share` counts the workgroups of a run, and `own` the queries of this one. The last runs come first, since
 * they see the most keys. */
bool find_queries(uint share, uint own) {
    if (grid_row() >= args.runs * args.blocks)
        return false;
    const uint run = args.runs - 1 - grid_row() / args.blocks, group = args.heads / args.key_heads;
    const sb_cs_run rows = Step(args.step).at[run].run;
    const uint first = share / args.key_heads * QUERIES, end = min(first + QUERIES, rows.count * group);
    if (first >= end)
        return false;
    key_head = share % args.key_heads;
    const uint index = min(first + own, end - 1);
    query.live = first + own < end;
    query.row = rows.first + index / group;
    query.head = key_head * group + index % group;
    query.keys = keys_seen(rows.position + index / group, rows.last_position, rows.last_seen);
    query.encoded = args.queries + uint64_t(query.row * args.heads + query.head) * SB_CS_QUERY_BYTES(PADDED);
    query.scale = Floats(query.encoded).at[PADDED / 2];

    page_start = rows.page_start;
    last_key = keys_seen(rows.position + (end - 1) / group, rows.last_position, rows.last_seen).y;
    blocks = uvec2(keys_seen(rows.position + first / group, 0, 0).x, last_key) / SB_BLOCK_KEYS;
    if (args.partials != 0) {
        blocks.x += grid_row() % args.blocks;
        blocks.y = min(blocks.y, blocks.x);
    }
    return blocks.x <= blocks.y;
}

uint64_t find_block(uint block) {
    const uint page = Words(args.pages).at[page_start + block];
    return args.cache + uint64_t(page * args.key_heads + key_head) *
                            (LATENT ? SB_LATENT_PAGE_BYTES : BLOCK_BYTES);
}

bool sees_block(uint block) {
    return block >= query.keys.x / SB_BLOCK_KEYS && block <= query.keys.y / SB_BLOCK_KEYS;
}

bvec4 sees(uvec4 keys) {
    return lessThanEqual(keys - query.keys.x, uvec4(query.keys.y - query.keys.x));
}

/* The rotated parts are a ninth of the keys, so each thread multiplies its own. */
vec4 add_rotated(vec4 products, uint64_t cached, uvec4 slots) {
    const uint64_t block = cached + SB_CS_ROTATED_BLOCK_AT;
    const uint64_t encoded = args.rotated_queries +
                             uint64_t(query.row * args.heads + query.head) * SB_CS_QUERY_BYTES(SB_ROTATED_WIDTH);
    vec4 dots = vec4(0);
    ROLLED for (uint piece = 0; piece < SB_ROTATED_WIDTH / 8; piece++) {
        const uvec4 own = Pieces(encoded).at[piece];
        UNROLLED for (uint i = 0; i < 4; i++) {
            const uvec4 key = Pieces(block).at[piece * SB_BLOCK_KEYS + slots[i]];
            dots[i] += tree_of_quad(fma(unpack_halves(key.xy), unpack_halves(own.xy),
                                        unpack_halves(key.zw) * unpack_halves(own.zw)));
        }
    }
    Floats scales = Floats(block + SB_CS_VALUES_AT(SB_ROTATED_WIDTH));
    UNROLLED for (uint i = 0; i < 4; i++)
        products[i] = sb_shifted_score(products[i], query.scale, dots[i] * scales.at[slots[i]],
                                       Floats(encoded).at[SB_ROTATED_WIDTH / 2]);
    return products;
}

/* Adds the relative scores or the rotated parts, if there are any. */
vec4 shift_scores(vec4 products, uint64_t cached, uvec4 keys) {
    [[dont_flatten]] if (LATENT)
        products = add_rotated(products, cached, keys % SB_BLOCK_KEYS);
    [[dont_flatten]] if (given(args.scores)) {
        Floats scores = Floats(row_address(args.scores, query.row) + 4 * query.head * args.score_keys);
        UNROLLED for (uint i = 0; i < 4; i++)
            products[i] = sb_shifted_score(products[i], query.scale, scores.at[min(keys[i], query.keys.y)],
                                           args.score_scale);
    }
    return products;
}

float product_scale() {
    return SHIFTS_SCORES ? 1.0 : query.scale;
}

float largest_of(vec4 products, float largest) {
    UNROLLED for (uint i = 0; i < 4; i++)
        largest = sb_at_least(products[i], largest);
    return largest;
}

vec4 probabilities_of(vec4 products, float level) {
    UNROLLED for (uint i = 0; i < 4; i++)
        products[i] = sb_probability(products[i], product_scale(), level);
    return products;
}
