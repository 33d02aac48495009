// Encodes the heads of a step with very many rows. A warp takes eight rows through a few heads, all of which
// use one rotation, which the warp computes beforehand.
#include "backend/cuda/kernels/attention/heads.cuh"
#include "backend/cuda/kernels/attention/quad_heads.cuh"
#include "num/norm.h"

namespace {

constexpr uint32_t WARPS = 4, THREADS = WARPS * 32;
constexpr uint32_t WAVES = 6; // blocks for each multiprocessor; more would each find the rotation again

using Arguments = sb_cuda_attention;

// Both elements of a pair are in one lane: side by side, or with SPLIT half a head apart.
template <int WIDTH, bool SPLIT>
struct Head {
    static constexpr int PIECES = WIDTH / PIECE_COLUMNS, PAIRS = 2 * PIECES;
    Piece pieces[PIECES];

    static SB_DEVICE uint32_t pair_of(int own) {
        return SPLIT ? own / 4 * PIECE_COLUMNS + quad_lane() * 4 + own % 4
                     : own / 2 * PIECE_COLUMNS / 2 + quad_lane() * 2 + own % 2;
    }
    SB_DEVICE float &element(int own_pair, int second) {
        const int index = SPLIT ? own_pair + second * PAIRS : 2 * own_pair + second;
        return pieces[index / 4][index % 4];
    }

    // A head of half the width is padded with zeros, as it is in the cache.
    SB_DEVICE Head(const sb_cuda_rows &rows, uint32_t row, uint32_t head, uint32_t width) {
        const float *own = rows.first + row * rows.stride + head * width + quad_lane() * 4;
        SB_EACH (i, PIECES)
            set_piece(pieces[i], WIDTH > 64 || i < PIECES / 2 || width == WIDTH
                                     ? load_as<float4>(own + i * PIECE_COLUMNS)
                                     : float4());
    }

    SB_DEVICE void normalize(const sb_cuda_norm &norm) {
        if (norm.kind == SB_NORM_NONE)
            return;
        float columns[4];
        SB_EACH (column, 4) {
            float squares[PIECES];
            SB_EACH (i, PIECES)
                squares[i] = pieces[i][column] * pieces[i][column];
            columns[column] = group_sum<4>(tree_sum(squares));
        }
        const float factor = sb_norm_factor(tree_sum(columns), WIDTH, norm.epsilon);
        SB_EACH (i, PIECES)
            combine(pieces[i], load_as<float4>(norm.weight + i * PIECE_COLUMNS + quad_lane() * 4),
                    [&](float x, float weight) { return sb_normalize(x, factor, weight, 0.0f); });
    }

    SB_DEVICE void rotate(const float2 (&turns)[PAIRS]) {
        SB_EACH (i, PAIRS) {
            const float first = element(i, 0), second = element(i, 1);
            element(i, 0) = sb_rotate(first, second, turns[i].x, -turns[i].y);
            element(i, 1) = sb_rotate(second, first, turns[i].x, turns[i].y);
        }
    }
};

SB_DEVICE float2 turn_of(const Arguments &op, uint32_t row, uint32_t pair) {
    const uint32_t phase =
        sb_rope_phase(op.rope_frequencies[pair], rope_place(op, row, op.positions[row], pair));
    return make_float2(sb_cosine(phase) * op.rope_amplitude, sb_sine(phase) * op.rope_amplitude);
}

template <int WIDTH, bool SPLIT>
__global__ __launch_bounds__(THREADS, 3) void encode_by_quads(const __grid_constant__ Arguments op) {
    using H = Head<WIDTH, SPLIT>;
    let_next_kernel_start();
    const uint32_t own_row = blockIdx.x * SB_TILE_TOKENS + lane_index() / 4, row = min(own_row, op.rows - 1);
    const uint32_t first = blockIdx.y * WARPS + warp_index();
    const uint64_t place = op.key_heads ? cache_place(op, row) : 0;
    float2 turns[H::PAIRS];
    if (op.rope_pairs)
        SB_EACH (i, H::PAIRS)
            turns[i] = turn_of(op, row, H::pair_of(i));
    const auto prepare = [&](H &head, const sb_cuda_norm &norm) {
        head.normalize(norm);
        if (op.rope_pairs)
            head.rotate(turns);
    };
    wait_for_inputs();
#pragma unroll 1
    for (uint32_t head = first; head < op.heads; head += gridDim.y * WARPS) {
        H query(op.queries, row, head, op.head_width);
        prepare(query, op.query_norm);
        store_query<WIDTH>(op, row, head, query.pieces, row == own_row);
    }
#pragma unroll 1
    for (uint32_t head = first; head < op.key_heads; head += gridDim.y * WARPS) {
        H key(op.keys, row, head, op.head_width), value(op.values, row, head, op.head_width);
        prepare(key, op.key_norm);
        store_key_and_value<WIDTH>(op, place, head, key.pieces, value.pieces, row == own_row);
    }
}

} // namespace

bool sb_cuda_launch_quad_heads(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    const bool is_plain =
        !op->rope_pairs && op->query_norm.kind == SB_NORM_NONE && op->key_norm.kind == SB_NORM_NONE;
    if (op->rows < SB_CUDA_MANY_ROWS || op->narrow ||
        (op->head_width != 64 && op->head_width != 128 && !(op->head_width == 32 && is_plain)) ||
        (op->rope_pairs && 2 * op->rope_pairs != op->head_width))
        return false;
    const Kernel<Arguments> *const kernels[2][2] = {
        {&listed<encode_by_quads<64, false>>, &listed<encode_by_quads<64, true>>},
        {&listed<encode_by_quads<128, false>>, &listed<encode_by_quads<128, true>>}};
    const uint32_t tiles = SB_DIVIDE_UP(op->rows, SB_TILE_TOKENS);
    const uint32_t wanted = SB_DIVIDE_UP(queue->multiprocessors * WAVES, tiles);
    const uint32_t most = SB_DIVIDE_UP(SB_MAX(op->heads, op->key_heads), WARPS);
    launch(queue, *kernels[op->head_width == 128][op->rope_split], dim3(tiles, SB_MIN(wanted, most)), THREADS,
           0, *op);
    return true;
}
