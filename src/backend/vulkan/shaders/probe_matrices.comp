#version 460
/* Checks cooperative matrices against integer sums, using them as the kernels do. With rounds, it repeats a
 * product for a timing instead. */
#include "common.glsl"
ARGUMENTS(sb_vk_probe);
layout(local_size_x = SB_VK_MATMUL_THREADS) in;
#include "matrices.glsl"
#include "places.glsl"

const uint DEPTH = 64, PITCH = DEPTH / PAIR_CODES;

shared uvec2 tile[(M + N) * PITCH];

/* A line of halves has one code that takes nearly all of its norm, so that small products must survive
 * beside a sum close to 2^24. Lines below M are the left side's. */
int code_at(uint line, uint k) {
    const int noise = int((line * DEPTH + k + 1) * 0x9e3779b1u * (k + 77)) >> 24;
#ifdef HALVES
    return k == line % 2 * 21 ? (line % 3 == 0 ? -4044 : 4042) : noise >> (k % 3 * 3 + 1);
#else
    return k < 8 ? -128 : noise;
#endif
}

uvec2 pair_at(uint line, uint k) {
#define FOUR_CODES(k)                                                                                        \
    ivec4(code_at(line, k), code_at(line, k + 1), code_at(line, k + 2), code_at(line, k + 3))
#ifdef HALVES
    return pack_halves(vec4(FOUR_CODES(k)));
#else
    return uvec2(pack_bytes(FOUR_CODES(k)), pack_bytes(FOUR_CODES(k + 4)));
#endif
}

void main() {
    for (uint i = THREAD; i < (M + N) * PITCH; i += SB_VK_MATMUL_THREADS)
        tile[i] = pair_at(i / PITCH, i % PITCH * PAIR_CODES);
    find_element_places();
    LeftMatrix left;
    RightMatrix right;
    SumMatrix sums = SumMatrix(0);
    ROLLED for (uint pair = 0; pair < PITCH; pair += K / PAIR_CODES) {
        coopMatLoad(left, tile, pair, PITCH, BY_ROWS);
        coopMatLoad(right, tile, M * PITCH + pair, PITCH, BY_COLUMNS);
        sums = coopMatMulAdd(left, right, sums);
    }
    ROLLED for (uint round = 0; round < args.rounds; round++)
        sums = coopMatMulAdd(left, right, sums);

    bool wrong = sums.length() != ELEMENTS || gl_NumSubgroups * SUBGROUP != SB_VK_MATMUL_THREADS;
    UNROLLED for (uint i = 0; i < ELEMENTS; i++) {
        int expected = 0;
        ROLLED for (uint k = 0; k < DEPTH; k++)
            expected += code_at(element_places[i] / N, k) * code_at(M + element_places[i] % N, k);
        wrong = wrong || sums[i] != SUM(expected);
    }
    atomicMax(Words(args.report).at[0], wrong ? 2 : 1);
}
