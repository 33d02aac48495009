#version 460
/* Attention for many queries on cooperative matrices. A workgroup walks the blocks of some queries that share
 * a key head, and passes keys and values through one tile. Each subgroup has a matrix's rows of queries, and
 * a board on which it turns their scores into weights. Of a wide head, a workgroup sums one slice. */
#include "common.glsl"
ARGUMENTS(sb_cs_attend);
#include "queries.glsl"
#include "matrices.glsl"

const uint SLICE = SB_CS_HEAD_SLICE(PADDED), SLICES = PADDED / SLICE;
const uint LANES = TEAM / M, THREADS = QUERIES * LANES; /* a query's threads take turns at eight keys */
const uint MOST_QUADS = SB_BLOCK_KEYS / 4, OWN_QUADS = MOST_QUADS / LANES, SLICE_PIECES = SLICE / 8;
const uint LOADS = SB_BLOCK_KEYS * SLICE_PIECES / THREADS;
const uint PITCH = SB_CS_SLICE_PITCH(PADDED), SCORE_PITCH = SB_CS_SCORE_PITCH;
const uint WEIGHT_PITCH = 2 * SB_BLOCK_KEYS + 16;

shared Cell tile[SB_BLOCK_KEYS * PITCH / CELL], boards[QUERIES * SCORE_PITCH / CELL];
shared vec4 cached_scales[2 * SB_BLOCK_KEYS / 4]; /* of the keys, and then of the values */
shared float keeps[QUERIES], adds[QUERIES];

#define MEMBER (gl_SubgroupInvocationID % M)
#define LANE (gl_SubgroupInvocationID / M)
#define FIRST_QUERY (gl_SubgroupID * M)
#define BOARD (FIRST_QUERY * SCORE_PITCH)
#define OWN_PIECE(i) ((i)*LANES + LANE)
#define OWN_QUAD(i) (2 * OWN_PIECE((i) / 2) + (i) % 2)
#define SCORES(i) uintBitsToFloat(boards[(BOARD + MEMBER * SCORE_PITCH) / CELL + OWN_QUAD(i)])
#define EACH_QUAD UNROLLED for (uint i = 0; i < OWN_QUADS; i++)
#define EACH_SUM UNROLLED for (uint sum = 0; sum < SLICE / N; sum++)
#define EACH_ELEMENT UNROLLED for (uint i = 0; i < sums[0].length(); i++)
#define EACH_LOAD UNROLLED for (uint load = 0, i = THREAD; load < LOADS; load++, i += THREADS)

Left query_codes[PADDED / K];
Values sums[SLICE / N];
uvec4 fetched[LOADS];
vec4 fetched_scales;
uint64_t next_cached;

void load_queries() {
    UNROLLED for (uint slice = 0; slice < SLICES; slice++) {
        UNROLLED for (uint i = 0; i < SLICE_PIECES / LANES; i++)
            tile[(FIRST_QUERY + MEMBER) * PITCH / CELL + OWN_PIECE(i)] =
                Pieces(query.encoded).at[slice * SLICE_PIECES + OWN_PIECE(i)];
        subgroupBarrier();
        UNROLLED for (uint step = 0; step < SLICE / K; step++)
            LOAD_LEFT(query_codes[slice * (SLICE / K) + step], tile, FIRST_QUERY * PITCH + step * DEPTH,
                      PITCH);
        subgroupBarrier();
    }
}

void fetch_keys(uint64_t cached, uint slice) {
    EACH_LOAD fetched[load] = fetch_piece(cached, slice * SLICE_PIECES * SB_BLOCK_KEYS + i);
    if (slice == 0)
        fetched_scales = FloatQuads(cached + SCALES_AT).at[THREAD % cached_scales.length()];
}

void store_keys(uint slice) {
    barrier();
    EACH_LOAD tile[i % SB_BLOCK_KEYS * (PITCH / CELL) + i / SB_BLOCK_KEYS] = halves_of_piece(fetched[load]);
    if (slice == 0 && THREAD < cached_scales.length())
        cached_scales[THREAD] = fetched_scales;
    barrier();
}

/* Latents are read from where they lie as keys. */
void fetch_values(uint64_t cached, uint slice) {
    [[dont_flatten]] if (LATENT) {
        EACH_LOAD fetched[load] = Pieces(cached).at[slice * SLICE_PIECES * SB_BLOCK_KEYS + i];
        return;
    }
    const uint64_t values = cached + VALUES_AT + CODES_AT(2 * SLICE * slice);
    EACH_LOAD fetched[load] = fetch_piece(values, i / SLICE_PIECES * (PADDED / 8) + i % SLICE_PIECES);
}

void store_values() {
    barrier();
    EACH_LOAD tile[LATENT ? i % SB_BLOCK_KEYS * (PITCH / CELL) + i / SB_BLOCK_KEYS
                          : i / SLICE_PIECES * (PITCH / CELL) + i % SLICE_PIECES] = halves_of_piece(fetched[load]);
    barrier();
}

/* Leaves the scores on the board, and the values on their way. */
void multiply_keys(uint64_t cached, uint own_slice) {
    Sums scores[SB_BLOCK_KEYS / N];
    UNROLLED for (uint slice = 0; slice < SLICES; slice++) {
        store_keys(slice);
        if (slice + 1 < SLICES)
            fetch_keys(cached, slice + 1);
        else
            fetch_values(cached, own_slice);
        UNROLLED for (uint step = 0; step < SLICE / K; step++) {
            UNROLLED for (uint i = 0; i < SB_BLOCK_KEYS / N; i++) {
                Right keys;
                LOAD_RIGHT(keys, tile, i * N * PITCH + step * DEPTH, PITCH);
                scores[i] = multiply_add(query_codes[slice * (SLICE / K) + step], keys,
                                         slice + step == 0 ? Sums(0) : scores[i]);
            }
        }
    }
    UNROLLED for (uint i = 0; i < SB_BLOCK_KEYS / N; i++)
        STORE_VALUES(scores[i], boards, BOARD + 4 * N * i, SCORE_PITCH);
    subgroupBarrier();
}

/* Adds a query's keys in the order of sb_tree_sum. */
float tree_sum(vec4 quads[MOST_QUADS]) {
    UNROLLED for (uint count = OWN_QUADS / 2; count >= 2; count /= 2) {
        EACH_QUAD if (i < count) quads[i] += quads[i + count];
    }
    vec4 first = quads[0], second = quads[1];
    UNROLLED for (uint lanes = LANES / 2; lanes > 0; lanes /= 2) {
        first += subgroupShuffleXor(first, lanes * M);
        second += subgroupShuffleXor(second, lanes * M);
    }
    return tree_of_quad(first + second);
}

/* Replaces the scores with weights, and gives the block's level, total probability and scale. Unless it is
 * `particular`, the subgroup's queries see all keys, and nothing is added to their products. */
vec3 weigh_block(uint block, uint64_t cached, bool particular) {
    vec4 products[MOST_QUADS], masses[MOST_QUADS];
    float largest = -SB_INFINITY;
#define KEYS(i) (block * SB_BLOCK_KEYS + 4 * OWN_QUAD(i) + uvec4(0, 1, 2, 3))
#define SEEN(i) (particular ? sees(KEYS(i)) : bvec4(true))
    EACH_QUAD {
        products[i] = SCORES(i) * cached_scales[OWN_QUAD(i)];
        if (particular)
            products[i] = shift_scores(products[i], cached, KEYS(i));
        largest = largest_of(mix(vec4(-SB_INFINITY), products[i], SEEN(i)), largest);
    }
    UNROLLED for (uint lanes = LANES / 2; lanes > 0; lanes /= 2)
        largest = sb_at_least(subgroupShuffleXor(largest, lanes * M), largest);
    const float level = sb_block_level(largest * product_scale());
    EACH_QUAD {
        products[i] = mix(vec4(0), probabilities_of(products[i], level), SEEN(i));
        masses[i] = mix(vec4(0), products[i] * cached_scales[SB_BLOCK_KEYS / 4 + OWN_QUAD(i)], SEEN(i));
    }
    const sb_group_scale weighting = sb_weight_scale(tree_sum(masses));
    subgroupBarrier();
    UNROLLED for (uint i = 0; i < OWN_QUADS; i += 2) {
        const uvec4 weights =
            uvec4(pack_halves(encode(masses[i], weighting)), pack_halves(encode(masses[i + 1], weighting)));
        boards[(BOARD + MEMBER * WEIGHT_PITCH) / CELL + OWN_PIECE(i / 2)] = weights;
    }
    return vec3(level, tree_sum(products), weighting.scale);
}

void add_values(sb_fold_factors factors) {
    if (LANE == 0) {
        keeps[FIRST_QUERY + MEMBER] = factors.keep;
        adds[FIRST_QUERY + MEMBER] = factors.add;
    }
    store_values();
    Values row_factors;
    [[dont_flatten]] if (subgroupAny(factors.keep != 1)) {
        SPREAD_ACROSS(row_factors, keeps, FIRST_QUERY);
        EACH_SUM EACH_ELEMENT sums[sum][i] = sb_fold_rescale(sums[sum][i], row_factors[i]);
    }
    fetch_keys(next_cached, 0);
    Left weights[SB_BLOCK_KEYS / K];
    UNROLLED for (uint step = 0; step < SB_BLOCK_KEYS / K; step++)
        LOAD_LEFT(weights[step], boards, BOARD + step * DEPTH, WEIGHT_PITCH);
    SPREAD_ACROSS(row_factors, adds, FIRST_QUERY);
    EACH_SUM {
        Sums products = Sums(0);
        UNROLLED for (uint step = 0; step < SB_BLOCK_KEYS / K; step++) {
            Right values;
            LOAD_RIGHT_BY_ROWS(values, tile, step * K * PITCH + 2 * N * sum, PITCH);
            products = multiply_add(weights[step], values, products);
        }
        EACH_ELEMENT sums[sum][i] = fma(products[i], row_factors[i], sums[sum][i]);
    }
}

/* The board takes as many of the sums at a time as a block has keys. */
void store_sums(uint own_slice, sb_fold fold) {
    UNROLLED for (uint first = 0; first < SLICE; first += SB_BLOCK_KEYS) {
        subgroupBarrier();
        UNROLLED for (uint i = 0; i < SB_BLOCK_KEYS / N; i++)
            STORE_VALUES(sums[first / N + i], boards, BOARD + 4 * N * i, SCORE_PITCH);
        subgroupBarrier();
        ROLLED for (uint i = 0; query.live && i < OWN_QUADS; i++)
            store_results(query.row, query.head, own_slice * SLICE + first + 4 * OWN_QUAD(i), SCORES(i),
                          fold);
    }
}

void main() {
    const uint own_slice = gl_WorkGroupID.x % SLICES;
    if (!find_queries(gl_WorkGroupID.x / SLICES, FIRST_QUERY + MEMBER))
        return;
    next_cached = find_block(blocks.x);
    fetch_keys(next_cached, 0);
    load_queries();
    EACH_SUM sums[sum] = Values(0);
    sb_fold fold = start_fold(query.head);
    ROLLED for (uint block = blocks.x; block <= blocks.y; block++) {
        const uint64_t cached = next_cached;
        next_cached = find_block(min(block + 1, blocks.y));
        multiply_keys(cached, own_slice);
        const uint first_key = block * SB_BLOCK_KEYS;
        const bool sees_all = query.keys.x <= first_key && first_key + SB_BLOCK_KEYS - 1 <= query.keys.y;
        vec3 summary;
        [[dont_flatten]] if (subgroupAll(sees_all) && !SHIFTS_SCORES)
            summary = weigh_block(block, cached, false);
        else
            summary = weigh_block(block, cached, true);
        sb_fold_factors factors = sb_fold_factors(1, 0);
        if (sees_block(block))
            factors = sb_fold_block(fold, summary.x, summary.y, summary.z);
        add_values(factors);
    }
    store_sums(own_slice, fold);
}
