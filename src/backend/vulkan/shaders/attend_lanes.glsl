/* The two products of attend.comp without matrix units. Only the first `filled` keys of a block matter. */
#include "dot.glsl"

shared vec4 query_codes[QUERIES][PADDED / 4];
shared float weights[QUERIES * SB_BLOCK_KEYS];

void store_query(uint quad, uvec2 codes) {
    query_codes[QUERY][quad] = unpack_halves(codes);
}

void store_weight(uint key, float weight) {
    weights[QUERY * SB_BLOCK_KEYS + key] = weight;
}

/* Here a thread takes one key and four queries. */
void multiply_keys(uint64_t keys, uint filled) {
    const uint key = THREAD % SB_BLOCK_KEYS, first = THREAD / SB_BLOCK_KEYS * 4;
    vec4 sums = vec4(0);
    for (uint unit = 0; key < filled && unit < PADDED / SB_VK_HEAD_UNIT; unit++) {
        UNROLLED for (uint k = 0; k < SB_VK_HEAD_UNIT / 8; k++) {
            const uint piece = unit * (SB_VK_HEAD_UNIT / 8) + k, quad = 2 * piece;
            const uvec4 codes = Pieces(keys).at[2 * (piece / 2 * SB_BLOCK_KEYS + key) + piece % 2];
            UNROLLED for (uint i = 0; i < 4; i++) {
                sums[i] = add_products(sums[i], unpack_halves(codes.xy), query_codes[first + i][quad]);
                sums[i] = add_products(sums[i], unpack_halves(codes.zw), query_codes[first + i][quad + 1]);
            }
        }
    }
    UNROLLED for (uint i = 0; i < 4; i++)
        dots[(first + i) * SB_BLOCK_KEYS + key] = sums[i];
}

void multiply_values(uint64_t values, uint filled, out vec4 sums[OWN_QUADS]) {
    const uint at_once = OWN_QUADS > 2  ? 4
                         : QUERIES == 4 ? 16
                                        : 8; /* keys whose loads are in flight together */
    UNROLLED for (uint i = 0; i < OWN_QUADS; i++)
        sums[i] = vec4(0);
    for (uint first = 0; first < filled; first += at_once) {
        UNROLLED for (uint k = 0; k < at_once; k++) {
            const vec4 weight = vec4(weights[QUERY * SB_BLOCK_KEYS + first + k]);
            UNROLLED for (uint i = 0; i < OWN_QUADS; i++) {
                const uvec2 codes = WordPairs(values).at[(first + k) * (PADDED / 4) + i * LANES + LANE];
                sums[i] = fma(weight, unpack_halves(codes), sums[i]);
            }
        }
    }
}
