// What CUDA C++ has beyond C++, as nvcc would give it for sm_90a or sm_80. Every kernel's file starts with
// this.
#pragma once

#include "ptx.h"

#include <type_traits>

#define __CUDACC__
#define __CUDA_ARCH__ (EMULATED_CAPABILITY * 10)
#if EMULATED_CAPABILITY == 90
#define __CUDA_ARCH_FEAT_SM90_ALL
#endif
#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __builtin_assume(condition)

#define threadIdx (emulator::place->thread)
#define blockIdx (emulator::place->block)
#define blockDim (emulator::launch->block)
#define gridDim (emulator::launch->grid)

#define SB_VECTORS(name, T)                                                                                  \
    struct alignas(8) name##2 {                                                                              \
        T x, y;                                                                                              \
    };                                                                                                       \
    struct alignas(16) name##4 {                                                                             \
        T x, y, z, w;                                                                                        \
    };                                                                                                       \
    inline name##2 make_##name##2(T x, T y) {                                                                \
        return {x, y};                                                                                       \
    }                                                                                                        \
    inline name##4 make_##name##4(T x, T y, T z, T w) {                                                      \
        return {x, y, z, w};                                                                                 \
    }
SB_VECTORS(uint, uint32_t)
SB_VECTORS(float, float)

template <class A, class B>
std::common_type_t<A, B> min(A a, B b) {
    return a < b ? a : b;
}

template <class A, class B>
std::common_type_t<A, B> max(A a, B b) {
    return a < b ? b : a;
}

#define __float_as_int(value) __builtin_bit_cast(int32_t, float(value))
#define __int_as_float(value) __builtin_bit_cast(float, int32_t(value))
#define __uint_as_float(value) __builtin_bit_cast(float, uint32_t(value))

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t bytes;
    emulator::permute(bytes, low, high, selector & 0x7777);
    return bytes;
}

inline int32_t __dp4a(int32_t a, int32_t b, int32_t sum) {
    for (int shift = 0; shift < 32; shift += 8)
        sum += int8_t(a >> shift) * int8_t(b >> shift);
    return sum;
}

inline uint32_t __dp2a_lo(uint32_t shorts, uint32_t bytes, uint32_t sum) {
    return sum + (shorts & 0xffff) * (bytes & 0xff) + (shorts >> 16) * (bytes >> 8 & 0xff);
}

inline uint32_t __dp2a_hi(uint32_t shorts, uint32_t bytes, uint32_t sum) {
    return __dp2a_lo(shorts, bytes >> 16, sum);
}

inline uint32_t atomicMax(uint32_t *largest, uint32_t value) {
    const uint32_t before = *largest;
    *largest = before > value ? before : value;
    return before;
}

inline uint32_t atomicAdd(uint32_t *total, uint32_t amount) {
    return (*total += amount) - amount;
}

inline uint32_t atomicOr(uint32_t *bits, uint32_t more) {
    const uint32_t before = *bits;
    *bits |= more;
    return before;
}

#define __popc __builtin_popcount
#define __cvta_generic_to_shared emulator::shared_address
#define __trap() emulator::fail("a kernel trapped")
#define __syncthreads() emulator::meet_block(0, 0)
#define __syncthreads_and(vote) emulator::meet_block(0, 0, true, vote)
#define __syncwarp() emulator::meet_warp(nullptr, [](void *const *) {})

// ---- Across a warp. The kernels always name all its lanes. ----

template <class T>
T __shfl_sync(uint32_t, T value, uint32_t source) {
    struct Lane {
        T given, taken;
        uint32_t source;
    } own = {value, value, source % emulator::LANES};
    emulator::meet_warp(&own, [](void *const *lanes) {
        for (uint32_t i = 0; i < emulator::LANES; i++) {
            Lane &lane = *static_cast<Lane *>(lanes[i]);
            lane.taken = static_cast<Lane *>(lanes[lane.source])->given;
        }
    });
    return own.taken;
}

template <class T>
T __shfl_xor_sync(uint32_t mask, T value, uint32_t distance) {
    return __shfl_sync(mask, value, threadIdx.x ^ distance);
}

template <class T>
T __shfl_up_sync(uint32_t mask, T value, uint32_t distance) {
    return __shfl_sync(mask, value, threadIdx.x - (threadIdx.x % emulator::LANES < distance ? 0 : distance));
}

template <class T, T (*COMBINE)(T, T)>
T reduce_warp(T value) {
    emulator::meet_warp(&value, [](void *const *lanes) {
        T result = *static_cast<T *>(lanes[0]);
        for (uint32_t i = 1; i < emulator::LANES; i++)
            result = COMBINE(result, *static_cast<T *>(lanes[i]));
        for (uint32_t i = 0; i < emulator::LANES; i++)
            *static_cast<T *>(lanes[i]) = result;
    });
    return value;
}

template <class T>
T __reduce_max_sync(uint32_t, T value) {
    return reduce_warp<T, max<T, T>>(value);
}

template <class T>
T __reduce_min_sync(uint32_t, T value) {
    return reduce_warp<T, min<T, T>>(value);
}

inline uint32_t sum_of(uint32_t a, uint32_t b) {
    return a + b;
}

inline uint32_t __reduce_add_sync(uint32_t, uint32_t value) {
    return reduce_warp<uint32_t, sum_of>(value);
}

inline uint32_t either_bits(uint32_t a, uint32_t b) {
    return a | b;
}

inline uint32_t __ballot_sync(uint32_t, bool vote) {
    return reduce_warp<uint32_t, either_bits>(uint32_t(vote) << threadIdx.x % emulator::LANES);
}

#define __any_sync(mask, vote) (__ballot_sync(mask, vote) != 0)
#define __all_sync(mask, vote) (__ballot_sync(mask, vote) == UINT32_MAX)

// ---- Launching ----

enum {
    cudaFuncAttributeMaxDynamicSharedMemorySize,
    cudaLaunchAttributeProgrammaticStreamSerialization,
    cudaLaunchAttributeClusterDimension
};

struct cudaLaunchAttribute {
    int id;
    struct {
        int programmaticStreamSerializationAllowed;
        dim3 clusterDim;
    } val;
};

struct cudaLaunchConfig_t {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
    cudaLaunchAttribute *attrs;
    unsigned numAttrs;
};

template <class Arguments>
void cudaFuncSetAttribute(void (*kernel)(Arguments), int, int bytes) {
    emulator::allow_shared_bytes(reinterpret_cast<void (*)()>(kernel), bytes);
}

template <class Arguments>
void cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Arguments),
                        const Arguments &arguments) {
    const auto call = [](void (*function)(), const void *copy) {
        reinterpret_cast<void (*)(Arguments)>(function)(*static_cast<const Arguments *>(copy));
    };
    emulator::Launch work = {
        call, reinterpret_cast<void (*)()>(kernel), config->grid, config->block, 1, config->shared_bytes};
    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (config->attrs[i].id == cudaLaunchAttributeClusterDimension)
            work.cluster_blocks = config->attrs[i].val.clusterDim.x;
        else
            work.overlaps = true;
    }
    emulator::enqueue(config->stream, work, &arguments, sizeof arguments);
}
