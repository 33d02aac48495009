/* The vocabulary of matrices.glsl without matrix units: one thread holds a matrix of one row and four
 * columns. A piece is 16 bytes of codes, or with FLOATS four floats. */
#include "dot.glsl"

const uint M = 1, N = 4, TEAM = 1, DEPTH = 16, CELL = 16;

/* Neighbours share their row, and those two apart their columns, which halves the cost of reading both from
 * NVIDIA's shared memory. */
#define TEAM_INDEX (THREAD / 32 * 32 + THREAD % 2 * 16 + THREAD / 2 % 16)

struct Right {
    uvec4 columns[N];
};

#define Left uvec4
#define Values vec4
#define Cell uvec4

#ifdef FLOATS
#define Sums vec4
#define CODES_OF uintBitsToFloat
#else
#define SUM int
#define Sums ivec4
#define CODES_OF uvec4
#endif

void take_words(out vec4 matrix, uvec4 words) {
    matrix = uintBitsToFloat(words);
}

void take_words(out ivec4 matrix, uvec4 words) {
    matrix = ivec4(words);
}

#define GET_PIECE(cells, at) cells[(at) / CELL]
#define SET_PIECE(cells, at, piece) (cells[(at) / CELL] = (piece))
#define LOAD_LEFT(left, cells, at, pitch) (left = GET_PIECE(cells, at))
#define LOAD_RIGHT(right, cells, at, pitch)                                                                  \
    UNROLLED for (uint column = 0; column < N; column++)                                                     \
        right.columns[column] = GET_PIECE(cells, (at) + column * (pitch))
#define STORE_VALUES(values, cells, at, pitch) SET_PIECE(cells, at, floatBitsToUint(values))
#define SPREAD_DOWN(matrix, words, first)                                                                    \
    take_words(matrix, uvec4(words[first], words[(first) + 1], words[(first) + 2], words[(first) + 3]))
#define SPREAD_ACROSS(matrix, words, first) take_words(matrix, uvec4(words[first]))

Sums multiply_add(Left left, Right right, Sums sums) {
    UNROLLED for (uint i = 0; i < N; i++)
        sums[i] = add_dot(sums[i], CODES_OF(left), CODES_OF(right.columns[i]));
    return sums;
}

const Right ONES = {{PIECE_OF_ONES, PIECE_OF_ONES, PIECE_OF_ONES, PIECE_OF_ONES}};
