// The functions that translate.py puts in the place of inline PTX.
#pragma once

#include "threads.h"

namespace emulator {

template <class... Operands>
void no_effect(const Operands &...) {}

inline void read_lane(uint32_t &lane) {
    lane = place->number % LANES;
}

inline void join_words(uint64_t &both, uint32_t low, uint32_t high) {
    both = uint64_t(high) << 32 | low;
}

inline void or_words(uint32_t &result, uint32_t a, uint32_t b) {
    result = a | b;
}

inline void add_product(float *&result, uint32_t a, uint32_t b, float *first) {
    result = reinterpret_cast<float *>(reinterpret_cast<uintptr_t>(first) + uint64_t(a) * b);
}

inline void permute(uint32_t &result, uint32_t low, uint32_t high, uint32_t selector) {
    result = 0;
    for (int i = 0; i < 4; i++, selector >>= 4) {
        const int8_t byte = int8_t((uint64_t(high) << 32 | low) >> selector % 8 * 8);
        result |= uint32_t(uint8_t(selector & 8 ? byte >> 7 : byte)) << 8 * i;
    }
}

inline void elect(uint32_t &elected) {
    meet_warp(nullptr, [](void *const *) {});
    elected = place->number % LANES == 0;
}

inline void meet(uint32_t barrier, uint32_t threads) {
    meet_block(barrier, threads);
}

template <uint32_t THREADS>
void arrive(uint32_t barrier) {
    meet_block(barrier, THREADS, false);
}

template <class T>
void copy_address(T *&copy, T *address) {
    copy = address;
}

inline void load_words(uint32_t &x, uint32_t &y, uint32_t &z, uint32_t &w, uint32_t address) {
    const auto *words = reinterpret_cast<const uint32_t *>(shared_at(address, 16, 16));
    x = words[0], y = words[1], z = words[2], w = words[3];
    note_use();
}

// ---- fences.cpp ----

void fence();

// ---- copies.cpp ----

void start_copy(uint32_t target, const uint8_t *source, uint32_t bytes, uint32_t present);
void commit_copies();
void wait_for_copy_groups(uint32_t still_running);
void wait_for_copies();
inline void larger_or_nan(float &larger, float a, float b) {
    larger = a != a || a > b ? a : b;
}

void prefetch(const void *start, uint32_t bytes);

inline void copy_at_offset(uint32_t target, const uint8_t *source, uint32_t offset) {
    start_copy(target + offset, source + offset, 16, 16);
}

template <uint32_t BYTES>
void copy_and_pad(uint32_t target, const uint8_t *source, uint32_t present) {
    start_copy(target, source, BYTES, present);
}

void initialize_barrier(uint32_t barrier, uint32_t arrivals);
void wait_for_phase(uint32_t barrier, uint32_t parity);
void arrive_at_barrier(uint32_t barrier);
void arrive_in_block(uint32_t barrier, uint32_t rank);
void arrive_expecting(uint32_t barrier, uint32_t bytes);
void arrive_after_copies(uint32_t barrier);
void bulk_copy(uint32_t target, const uint8_t *source, uint32_t bytes, uint32_t barrier, uint64_t policy = 0);
void multicast(uint32_t target, const uint8_t *source, uint32_t bytes, uint32_t barrier, uint16_t blocks);

// ---- matrices.cpp ----

enum Type { s8, u8, f16 }; // of A

// Computes a lane's part of a product of 16 rows. B is in `b`, or where a wgmma's `description` says.
struct Product {
    Type type;
    void *sums;
    uint32_t a[4], b[2];
    uint64_t description;
    bool adds, transposed;
    int tiles = 1;
};

void load_matrices(uint32_t (&words)[4], uint32_t row, bool transposed);
void multiply(Product product);
void start_product(const Product &product);
void commit_products();
void wait_for_products(uint32_t still_running);

template <bool TRANSPOSED>
void load_matrices(uint32_t &x, uint32_t &y, uint32_t &z, uint32_t &w, uint32_t row) {
    uint32_t words[4];
    load_matrices(words, row, TRANSPOSED);
    x = words[0], y = words[1], z = words[2], w = words[3];
}

// Every wrapper passes its sums as the elements of one array.
template <Type TYPE, class Sum>
void mma(Sum &first, Sum, Sum, Sum, uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0,
         uint32_t b1) {
    multiply({TYPE, &first, {a0, a1, a2, a3}, {b0, b1}, 0, true, false});
}

inline void half_depth_mma(int32_t &first, int32_t, int32_t, int32_t, uint32_t a0, uint32_t a1, uint32_t b) {
    multiply({s8, &first, {a0, a1, 0, 0}, {b, 0}, 0, true, false});
}

template <class Operand>
uint64_t unless_float(const Operand &operand) {
    return uint64_t(operand);
}

inline uint64_t unless_float(const float &) {
    return 0;
}

template <Type TYPE, bool TRANSPOSED, class Sum, class... Operands>
void wgmma(Sum &first, const Operands &...operands) {
    constexpr int SUMS = 1 + sizeof...(operands) - 6;
    const uint64_t all[] = {unless_float(operands)...}, *last = all + SUMS - 1; // past the other sums
    const uint32_t a0 = uint32_t(last[0]), a1 = uint32_t(last[1]), a2 = uint32_t(last[2]),
                   a3 = uint32_t(last[3]);
    start_product({TYPE, &first, {a0, a1, a2, a3}, {}, last[4], last[5] != 0, TRANSPOSED, SUMS / 4});
}

} // namespace emulator
