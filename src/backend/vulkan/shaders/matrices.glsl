/* Cooperative matrices of a size that the device lists: of halves with HALVES, and else of bytes. */
layout(constant_id = 4) const uint M = 8;
layout(constant_id = 5) const uint N = 8;
layout(constant_id = 6) const uint K = 8;
layout(constant_id = 7) const uint SUBGROUP = 8;

#ifdef HALVES
#define CODE float16_t
#define SUM float
const uint PAIR_CODES = 4; /* in a uvec2, which is what matrices are loaded from */
#else
#define CODE int8_t
#define SUM int
const uint PAIR_CODES = 8;
#endif

#define LeftMatrix coopmat<CODE, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define RightMatrix coopmat<CODE, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define SumMatrix coopmat<SUM, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

const uint ELEMENTS = M * N / SUBGROUP; /* of a sum matrix in each thread, which the probe confirms */
