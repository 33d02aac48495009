// What the matmul kernels share: dealing the products' rows out to blocks, and the epilogue.
#pragma once

#include "backend/cuda/kernels/matmul/term.cuh"

constexpr uint32_t LARGEST_SLAB = Format<SB_LAYOUT_Q8_0>::bytes;

inline uint32_t largest_slab(const sb_cuda_matmul &matmul) {
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < matmul.count; i++) {
        const sb_cuda_matrix &matrix = matmul.products[i].matrix;
        bytes = SB_MAX(bytes, sb_slab_bytes(matrix.scaling, matrix.planes));
    }
    return bytes;
}

// Calls `action` with each run of products whose matrices are of one kind, and have the same codebook or
// none.
template <class Kind, class Action>
void for_each_run(const sb_cuda_matmul &matmul, Kind kind_of, Action action) {
    const auto kind_at = [&](uint32_t i) {
        return kind_of(matmul.products[i].matrix.scaling, matmul.products[i].matrix.planes);
    };
    for (uint32_t next = 0; next < matmul.count;) {
        sb_cuda_matmul alike = matmul;
        const auto kind = kind_at(next);
        const uint8_t *codebook = matmul.products[next].matrix.codebook;
        for (alike.count = 0; next < matmul.count && kind_at(next) == kind &&
                              matmul.products[next].matrix.codebook == codebook;
             next++)
            alike.products[alike.count++] = matmul.products[next];
        action(alike, kind);
    }
}

// Counts the blocks of `rows` weight rows in all products.
inline uint32_t row_blocks(const sb_cuda_matmul &matmul, uint32_t rows) {
    uint32_t blocks = 0;
    for (uint32_t i = 0; i < matmul.count; i++)
        blocks += SB_DIVIDE_UP(matmul.products[i].matrix.rows, rows);
    return blocks;
}

// Turns such a block's index into one within the product that it returns.
SB_DEVICE const sb_cuda_product &find_product(const sb_cuda_matmul &matmul, uint32_t rows, uint32_t &block) {
    uint32_t index = 0;
    while (block * rows >= matmul.products[index].matrix.rows)
        block -= SB_DIVIDE_UP(matmul.products[index++].matrix.rows, rows);
    return matmul.products[index];
}

SB_DEVICE const uint8_t *slabs_of_expert(const sb_cuda_matrix &matrix, uint32_t expert, uint32_t slab_bytes) {
    if (matrix.experts)
        return matrix.experts[expert];
    return matrix.slabs + size_t(expert * (matrix.rows / SB_SLAB_ROWS)) * matrix.terms * slab_bytes;
}

// Past the matrix's end it gives the last tile again, whose results are then not stored.
SB_DEVICE const uint8_t *first_slab(const sb_cuda_matrix &matrix, uint32_t row_tile, uint32_t slab_bytes) {
    return matrix.slabs + size_t(min(row_tile, (matrix.rows - 1) / SB_SLAB_ROWS)) * matrix.terms * slab_bytes;
}

SB_DEVICE sb_cuda_task load_task(const sb_cuda_task *task) {
    return {load_settled(&task->expert), load_settled(&task->first_slot), load_settled(&task->tokens)};
}

SB_DEVICE size_t operand_term_bytes(const sb_cuda_matmul &matmul) {
    return size_t(SB_DIVIDE_UP(matmul.tokens, SB_TILE_TOKENS)) * SB_TILE_BYTES;
}

// Applies sb_epilogue to a warp's fragments of 16 rows and TILES tiles of tokens. It skips the steps that a
// product lacks. Padding makes loading a pair of rows safe.
template <int TILES, bool ROUTED = false>
struct Epilogue {
    const sb_cuda_product *product;
    uint32_t row, first_token;
    int tokens; // from the first
    uint32_t output_rows[TILES][2];
    float2 scales, biases, residuals[TILES][2];

    SB_DEVICE Epilogue(const sb_cuda_product &of, uint32_t first_row, uint32_t start_token,
                       uint32_t end_token)
        : product(&of), row(first_row + fresh_lane_index() / 4 * 2),
          first_token(start_token + fresh_lane_index() % 4 * 2),
          tokens(row < of.matrix.rows ? int(end_token - first_token) : 0) {}

    // `choices` may be null. Otherwise it gives the output row of each token.
    SB_DEVICE void load(uint32_t expert = 0, const uint32_t *choices = nullptr) {
        const sb_cuda_product &of = *product;
        if (tokens <= 0)
            return;
        if constexpr (ROUTED)
            SB_EACH (t, TILES)
                SB_EACH (i, 2) {
                    const uint32_t token = first_token + min(t * SB_TILE_TOKENS + i, tokens - 1);
                    output_rows[t][i] = choices ? choices[token] : token;
                }
        if (of.matrix.row_scales)
            scales = load_as<float2>(of.matrix.row_scales + expert * of.matrix.rows + row);
        if (of.bias)
            biases = load_as<float2>(of.bias + expert * of.matrix.rows + row);
        if (of.residual.first)
            for_each_token(of.residual,
                           [&](int t, int i, const float *at) { residuals[t][i] = load_as<float2>(at); });
    }

    template <class Action>
    SB_DEVICE void for_each_token(const sb_cuda_rows &rows, Action action) const {
        float *first = rows.first + (ROUTED ? 0 : first_token * rows.stride) + row;
        const uint32_t stride = uint32_t(rows.stride);
        SB_EACH (t, TILES)
            SB_EACH (i, 2) {
                float *at = ROUTED ? element_after(first, stride, output_rows[t][i])
                                   : element_after(first, stride, t * SB_TILE_TOKENS + i);
                if (t * SB_TILE_TOKENS + i < tokens)
                    action(t, i, at);
            }
    }

    SB_DEVICE void store(float (&sums)[TILES][4]) const {
        const auto apply = [&](auto step) {
            SB_EACH (t, TILES)
                SB_EACH (i, 4)
                    sums[t][i] = step(sums[t][i], t, i);
        };
        if (tokens <= 0)
            return;
        if (product->matrix.row_scales)
            apply([&](float x, int, int i) { return x * side_of(scales, i); });
        apply([](float x, int, int) { return sb_flush(x); });
        if (product->bias)
            apply([&](float x, int, int i) { return sb_flush(x + side_of(biases, i)); });
        if (product->activation == SB_SILU || product->activation == SB_SIGMOID)
            apply([&](float x, int, int) {
                return sb_flush(silu_or_sigmoid(x, product->activation == SB_SILU));
            });
        else if (product->activation == SB_GELU_TANH)
            apply([](float x, int, int) { return sb_flush(sb_gelu_tanh(x)); });
        else if (product->activation == SB_GELU_ERF)
            apply([](float x, int, int) { return sb_flush(sb_gelu_erf(x)); });
        else if (ROUTED && product->activation == SB_CLAMPED_SWISH)
            apply([](float x, int, int) { return sb_flush(sb_clamped_swish(x)); });
        else if (ROUTED && product->activation == SB_CLAMPED_LINEAR)
            apply([](float x, int, int) { return sb_flush(sb_clamped_linear(x)); });
        if (product->residual.first)
            apply([&](float x, int t, int i) { return sb_flush(x + side_of(residuals[t][i % 2], i)); });
        if (row + 1 < product->matrix.rows)
            for_each_token(product->output, [&](int t, int i, float *at) {
                store_as(at, make_float2(sums[t][i], sums[t][2 + i]));
            });
        else
            for_each_token(product->output, [&](int t, int i, float *at) { *at = sums[t][i]; });
    }
};

// Stores a warp's fragments, whose groups lie `row_step` rows and `token_step` tokens apart. They take turns
// in the first group's registers, so that the code is there only once.
template <bool ROUTED = false, int GROUPS, int TILES>
SB_DEVICE void store_fragments(const sb_cuda_product &product, uint32_t first_row, uint32_t row_step,
                               uint32_t first_token, uint32_t token_step, uint32_t tokens,
                               float (&sums)[GROUPS][TILES][4], uint32_t expert = 0,
                               const uint32_t *choices = nullptr) {
    static_assert(GROUPS <= 2, "only the last moves up");
#pragma unroll 1
    for (int group = 0; group < GROUPS; group++) {
        Epilogue<TILES, ROUTED> epilogue(product, first_row + group * row_step,
                                         first_token + group * token_step, tokens);
        epilogue.load(expert, choices);
        epilogue.store(sums[0]);
        SB_EACH (t, TILES)
            SB_EACH (i, 4)
                sums[0][t][i] = sums[GROUPS - 1][t][i];
    }
}
