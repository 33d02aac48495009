// The matrix units. A wgmma reads shared memory and gives its sums only when the warp waits for it.
#include "ptx.h"

#include <cstring>
#include <immintrin.h>
#include <vector>

namespace emulator {
namespace {

constexpr int ROWS = 16, COLUMNS = 8, LINE_BYTES = 32; // of one tile; a line runs along K

struct Started {
    Product product;
    uint32_t batch;
};

struct ThreadProducts {
    std::vector<Started> started;
    uint32_t batches, still_running;
};

ThreadProducts by_thread[MOST_CLUSTER_BLOCKS * MOST_BLOCK_THREADS];

// Lines of A or B are held as floats. A sum of 32 products of bytes is exact in them.
template <int COUNT>
struct Lines {
    alignas(32) uint8_t bytes[COUNT][LINE_BYTES];
    alignas(32) float values[COUNT][LINE_BYTES];

    void put_word(int line, int index, uint32_t word) {
        memcpy(bytes[line] + 4 * index, &word, 4);
    }
    void widen(Type type) {
        for (int line = 0; line < COUNT; line++) {
            const auto *halves = reinterpret_cast<const __m128i *>(bytes[line]);
            if (type == f16)
                for (int i = 0; i < 2; i++)
                    _mm256_store_ps(values[line] + 8 * i, _mm256_cvtph_ps(halves[i]));
            else
                for (int k = 0; k < LINE_BYTES; k++)
                    values[line][k] = float(type == s8 ? int8_t(bytes[line][k]) : int(bytes[line][k]));
        }
    }
};

Lines<ROWS> rows_of(const Product *const *lanes) {
    Lines<ROWS> a;
    for (int lane = 0; lane < int(LANES); lane++)
        for (int i = 0; i < 4; i++)
            a.put_word(lane / 4 + i % 2 * 8, lane % 4 + i / 2 * 4, lanes[lane]->a[i]);
    a.widen(lanes[0]->type);
    return a;
}

void add_tile(const Product *const *lanes, const Lines<ROWS> &a, Lines<COLUMNS> &b, int tile) {
    const bool halves = lanes[0]->type == f16, adds = lanes[0]->adds;
    b.widen(halves ? f16 : s8);
    __m256 dots[ROWS] = {};
    for (int k = 0; k < (halves ? LINE_BYTES / 2 : LINE_BYTES); k++) {
        __m256 across;
        for (int column = 0; column < COLUMNS; column++)
            across[column] = b.values[column][k];
        for (int row = 0; row < ROWS; row++)
            dots[row] = _mm256_fmadd_ps(_mm256_set1_ps(a.values[row][k]), across, dots[row]);
    }
    for (int lane = 0; lane < int(LANES); lane++) {
        float *floats = static_cast<float *>(lanes[lane]->sums) + 4 * tile;
        uint32_t *integers = reinterpret_cast<uint32_t *>(floats);
        for (int i = 0; i < 4; i++) {
            const float dot = dots[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
            if (halves)
                floats[i] = (adds ? floats[i] : 0.0f) + dot;
            else
                integers[i] = (adds ? integers[i] : 0) + uint32_t(int32_t(dot));
        }
    }
}

// B is made of matrices of 8 x 16 bytes, without swizzling.
void multiply_from_shared(const Product *const *lanes) {
    const auto field = [&](int bit) { return uint32_t(lanes[0]->description >> bit & 0x3fff) * 16; };
    const Lines<ROWS> a = rows_of(lanes);
    for (int tile = 0; tile < lanes[0]->tiles; tile++) {
        Lines<COLUMNS> b;
        for (int half = 0; half < 2; half++) {
            const uint8_t *matrix = shared_at(field(0) + half * field(16) + tile * field(32), 128, 16);
            for (int column = 0; column < COLUMNS; column++) {
                uint8_t *line = b.bytes[column] + half * 16;
                if (lanes[0]->transposed)
                    for (int k = 0; k < 8; k++)
                        memcpy(line + 2 * k, matrix + k * 16 + column * 2, 2);
                else
                    memcpy(line, matrix + column * 16, 16);
            }
        }
        add_tile(lanes, a, b, tile);
    }
}

void finish_products(void *const *lanes) {
    const auto started = [&](uint32_t lane) -> auto & {
        return static_cast<ThreadProducts *>(lanes[lane])->started;
    };
    const ThreadProducts &first = *static_cast<ThreadProducts *>(lanes[0]);
    size_t done = 0;
    for (; done < first.started.size() && first.started[done].batch + first.still_running < first.batches;
         done++) {
        const Product *products[LANES];
        for (uint32_t lane = 0; lane < LANES; lane++)
            products[lane] = &started(lane).at(done).product;
        multiply_from_shared(products);
    }
    for (uint32_t lane = 0; lane < LANES; lane++)
        started(lane).erase(started(lane).begin(), started(lane).begin() + done);
}

} // namespace

void load_matrices(uint32_t (&words)[4], uint32_t row, bool transposed) {
    struct Lane {
        const uint8_t *row;
        uint8_t *words;
        bool transposed;
    } own = {shared_at(row, 16, 16), reinterpret_cast<uint8_t *>(words), transposed};
    note_use();
    meet_warp(&own, [](void *const *lanes) {
        const auto at = [&](int lane) { return static_cast<const Lane *>(lanes[lane]); };
        for (int lane = 0; lane < int(LANES); lane++) {
            for (int i = 0; i < 8; i++) {
                const int first = i / 2 * 8, line = lane / 4, half = lane % 4 * 2 + i % 2;
                memcpy(at(lane)->words + 2 * i,
                       at(0)->transposed ? at(first + half)->row + 2 * line
                                         : at(first + line)->row + 2 * half,
                       2);
            }
        }
    });
}

void multiply(Product product) {
    meet_warp(&product, [](void *const *all) {
        const auto *lanes = reinterpret_cast<const Product *const *>(all);
        Lines<COLUMNS> b;
        for (int lane = 0; lane < int(LANES); lane++)
            for (int i = 0; i < 2; i++)
                b.put_word(lane / 4, lane % 4 + i * 4, lanes[lane]->b[i]);
        add_tile(lanes, rows_of(lanes), b, 0);
    });
}

void start_product(const Product &product) {
    ThreadProducts &own = by_thread[place->number];
    require_fenced_copies();
    own.started.push_back({product, own.batches});
}

void commit_products() {
    by_thread[place->number].batches++;
}

void wait_for_products(uint32_t still_running) {
    by_thread[place->number].still_running = still_running;
    meet_warp(&by_thread[place->number], finish_products);
}

void require_no_products() {
    if (!by_thread[place->number].started.empty())
        fail("a thread returns while its wgmma runs");
}

} // namespace emulator
