/* The two products of attend.comp on cooperative matrices, which load keys and values straight from the
 * cache. Codes there are never NaN, so a masked value's weight of zero is enough. */
#include "matrices.glsl"

layout(buffer_reference, buffer_reference_align = 16) readonly buffer Cached { uvec2 at[]; };

const uint QUERY_PITCH = PADDED / 4 + 2, WEIGHT_PITCH = SB_BLOCK_KEYS + 8; /* padded against bank conflicts */

shared uvec2 query_codes[QUERIES * QUERY_PITCH];
shared float16_t weights[QUERIES * WEIGHT_PITCH];
shared float weighted_sums[QUERIES * PADDED];

void store_query(uint quad, uvec2 codes) {
    query_codes[QUERY * QUERY_PITCH + quad] = codes;
}

void store_weight(uint key, float weight) {
    weights[QUERY * WEIGHT_PITCH + key] = float16_t(weight);
}

void multiply_keys(uint64_t keys, uint filled) {
    ROLLED for (uint i = gl_SubgroupID; i < QUERIES / M * (SB_BLOCK_KEYS / N); i += gl_NumSubgroups) {
        const uint query = i % (QUERIES / M) * M, key = i / (QUERIES / M) * N;
        SumMatrix sums = SumMatrix(0);
        for (uint k = 0; key < filled && k < PADDED; k += K) {
            LeftMatrix left;
            RightMatrix right;
            coopMatLoad(left, query_codes, query * QUERY_PITCH + k / 4, QUERY_PITCH, BY_ROWS);
            coopMatLoad(right, Cached(keys).at, 4 * (k / 16 * SB_BLOCK_KEYS + key) + k % 16 / 4, 4,
                        BY_COLUMNS);
            sums = coopMatMulAdd(left, right, sums);
        }
        coopMatStore(sums, dots, query * SB_BLOCK_KEYS + key, SB_BLOCK_KEYS, BY_ROWS);
    }
}

/* `filled` differs between queries, so this takes all keys. */
void multiply_values(uint64_t values, uint filled, out vec4 own_sums[OWN_QUADS]) {
    ROLLED for (uint i = gl_SubgroupID; i < QUERIES / M * (PADDED / N); i += gl_NumSubgroups) {
        const uint query = i % (QUERIES / M) * M, column = i / (QUERIES / M) * N;
        SumMatrix sums = SumMatrix(0);
        for (uint key = 0; key < SB_BLOCK_KEYS; key += K) {
            LeftMatrix left;
            RightMatrix right;
            coopMatLoad(left, weights, query * WEIGHT_PITCH + key, WEIGHT_PITCH, BY_ROWS);
            coopMatLoad(right, Cached(values).at, (key * PADDED + column) / 4, PADDED / 4, BY_ROWS);
            sums = coopMatMulAdd(left, right, sums);
        }
        coopMatStore(sums, weighted_sums, query * PADDED + column, PADDED, BY_ROWS);
    }
    barrier();
    UNROLLED for (uint i = 0; i < 4 * OWN_QUADS; i++)
        own_sums[i / 4][i % 4] = weighted_sums[QUERY * PADDED + 4 * (i / 4 * LANES + LANE) + i % 4];
}
