/* Included before a kernel file, so that it runs on AVX2: SIMDe gives AVX-512 and VNNI, and AMX is modelled
 * here. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define __AVXVNNI__ 1
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32

/* SIMDe 0.7 misspells the first of these and lacks the second. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

static inline simde__m512 widen_halves(__m256i halves) {
    const __m256 parts[] = {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                            _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
    return simde_mm512_loadu_ps(parts);
}
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps widen_halves

typedef struct tile {
    size_t rows;
    size_t row_bytes;
    int32_t words[16][16];
} tile;

static _Thread_local tile tile_registers[8];

/* The hardware faults on a tile that is not configured. */
static inline tile *tile_at(int number) {
    if (tile_registers[number].rows == 0)
        abort();
    return &tile_registers[number];
}

static inline void configure_registers(const uint8_t *rows, const uint16_t *row_bytes) {
    for (size_t i = 0; i < 8; i++)
        tile_registers[i] = (tile){.rows = rows[i], .row_bytes = row_bytes[i]};
}

static inline void load_tile(tile *into, const void *memory, size_t stride) {
    for (size_t row = 0; row < into->rows; row++)
        memcpy(into->words[row], (const uint8_t *)memory + row * stride, into->row_bytes);
}

static inline void store_tile(const tile *from, void *memory, size_t stride) {
    for (size_t row = 0; row < from->rows; row++)
        memcpy((uint8_t *)memory + row * stride, from->words[row], from->row_bytes);
}

static inline void multiply_tiles(tile *restrict sums, const tile *left, const tile *right,
                                  bool right_signed) {
    if (sums->rows != left->rows || sums->row_bytes != right->row_bytes || left->row_bytes != 4 * right->rows)
        abort();
    for (size_t k = 0; k < left->row_bytes; k++) {
        int32_t codes[16];
        for (size_t column = 0; column < 16; column++) {
            const uint8_t byte = ((const uint8_t *)right->words[k / 4])[4 * column + k % 4];
            codes[column] = right_signed ? (int8_t)byte : byte;
        }
        for (size_t row = 0; row < sums->rows; row++)
            for (size_t column = 0; column < 16; column++)
                sums->words[row][column] += ((const int8_t *)left->words[row])[k] * codes[column];
    }
}

#define SB_AMX_CONFIGURE(config) configure_registers((config).rows, (config).row_bytes)
#define SB_AMX_RELEASE() memset(tile_registers, 0, sizeof tile_registers)
#define SB_AMX_ZERO(number) memset(tile_at(number)->words, 0, sizeof tile_registers->words)
#define SB_AMX_LOAD(number, memory, stride) load_tile(tile_at(number), memory, stride)
#define SB_AMX_STORE(number, memory, stride) store_tile(tile_at(number), memory, stride)
#define SB_AMX_ADD(sums, tokens, codes, codes_signed)                                                        \
    multiply_tiles(tile_at(sums), tile_at(tokens), tile_at(codes), codes_signed)
