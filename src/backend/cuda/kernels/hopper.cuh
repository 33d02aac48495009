// Hopper's matrix instruction for a warpgroup of four warps, and what keeps warpgroups fed.
#pragma once

#include "backend/cuda/kernels/barrier.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool BUILT_FOR_HOPPER = true;
#else
constexpr bool BUILT_FOR_HOPPER = false;
#endif

SB_DEVICE void meet_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// A ring of stages that some warps fill and others drain. Turns count up for ever. Two blocks of a cluster
// may fill each other's stages, and a stage is then free when both have drained it. With GATHERS, cp.async
// fills a part of each stage. The ring makes every fence that its stages need.
template <uint32_t STAGES, bool GATHERS = false>
class Ring {
    struct Filled : Barrier {
        using Barrier::arrive_expecting;
        using Barrier::start_bulk_copy;
        using Barrier::start_bulk_copy_to_cluster;

        SB_DEVICE void arrive() {
            publish_shared();
            Barrier::arrive();
        }
        SB_DEVICE void arrive_after_copies() {
            static_assert(GATHERS, "wgmma might not see the copies");
            Barrier::arrive_after_copies();
        }
    } filled[STAGES];

    struct Drained : Barrier {
        using Barrier::arrive_at;
    } drained[STAGES];

  public:
    // A kernel with several rings prepares the others, and then initializes the last.
    SB_DEVICE void prepare(uint32_t filling_arrivals, uint32_t draining_warps, uint32_t blocks) {
        if (threadIdx.x < STAGES) {
            filled[threadIdx.x].initialize(filling_arrivals);
            drained[threadIdx.x].initialize(draining_warps * 32 * blocks);
        }
    }
    SB_DEVICE void initialize(uint32_t filling_arrivals, uint32_t draining_warps, uint32_t blocks) {
        prepare(filling_arrivals, draining_warps, blocks);
        meet_cluster();
    }
    SB_DEVICE Filled &begin_filling(uint32_t turn) {
        drained[turn % STAGES].wait(turn / STAGES + 1);
        return filled[turn % STAGES];
    }
    SB_DEVICE void begin_draining(uint32_t turn) {
        filled[turn % STAGES].wait(turn / STAGES);
        if constexpr (GATHERS)
            publish_shared(); // the feeders never wait for their copies, so they cannot
    }
    // One lane could speak for its warp, but racecheck would then take the next fill for a race.
    SB_DEVICE void end_draining(uint32_t turn, uint32_t blocks) {
        publish_shared(); // or the next bulk copy could overtake this thread's loads
        drained[turn % STAGES].arrive();
        if (blocks > 1)
            drained[turn % STAGES].arrive_at(blockIdx.x % 2 ^ 1);
    }
};

// Two warpgroups take turns at the matrix units. Left alone they fall into step, and then both multiply
// and both scale at the same time.
struct Baton {
    uint32_t group;

    SB_DEVICE Baton() : group(warp_index() / 4) {
        if (group == 1)
            pass();
    }
    SB_DEVICE void take() const {
        meet_at<256>(1 + group);
    }
    SB_DEVICE void pass() const {
        asm volatile("bar.arrive %0, 256;" ::"r"(2 - group) : "memory");
    }
    SB_DEVICE void finish() const {
        if (group == 0)
            take();
    }
};

template <int COUNT>
SB_DEVICE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
SB_DEVICE void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Describes wgmma's B operand in shared memory, which is made of 8 x 16-byte matrices.
struct SharedOperand {
    uint32_t low, high;

    // The arguments give the matrices' distances along K and N. The compiler is kept from taking `low` apart.
    SB_DEVICE SharedOperand(const uint8_t *start, uint32_t along_k, uint32_t along_n) : high(along_n / 16) {
        asm("or.b32 %0, %1, %2;"
            : "=r"(low)
            : "r"(shared_address(start) % 0x40000 / 16), "r"(along_k / 16 << 16));
    }
    SB_DEVICE SharedOperand operator+(uint32_t bytes) const {
        SharedOperand moved = *this;
        moved.low += bytes / 16;
        return moved;
    }
    SB_DEVICE uint64_t description() const {
        uint64_t both;
        asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
        return both;
    }
};

// Keeps the compiler from moving a register's writes or reads across the instructions below.
SB_DEVICE void pin(uint32_t &value) {
    asm volatile("" : "+r"(value)::"memory");
}

SB_DEVICE void pin(float &value) {
    asm volatile("" : "+f"(value)::"memory");
}

SB_DEVICE void pin(uint4 &value) {
    pin(value.x), pin(value.y), pin(value.z), pin(value.w);
}

template <class T, int COUNT>
SB_DEVICE void pin(T (&values)[COUNT]) {
    SB_EACH (i, COUNT)
        pin(values[i]);
}

SB_DEVICE void begin_batch() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

SB_DEVICE void end_batch() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int STILL_RUNNING>
SB_DEVICE void wait_for_batches() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(STILL_RUNNING) : "memory");
}

// The products have 64 rows, and an even number of tiles of 8 columns, from 4 to 12. A warp gives and gets
// what so many mma.sync side by side would.
#define SB_FOUR(kind, t) kind(sums[t][0]), kind(sums[t][1]), kind(sums[t][2]), kind(sums[t][3])
#define SB_SUMS_32(kind) SB_FOUR(kind, 0), SB_FOUR(kind, 1), SB_FOUR(kind, 2), SB_FOUR(kind, 3)
#define SB_SUMS_48(kind) SB_SUMS_32(kind), SB_FOUR(kind, 4), SB_FOUR(kind, 5)
#define SB_SUMS_64(kind) SB_SUMS_48(kind), SB_FOUR(kind, 6), SB_FOUR(kind, 7)
#define SB_SUMS_80(kind) SB_SUMS_64(kind), SB_FOUR(kind, 8), SB_FOUR(kind, 9)
#define SB_SUMS_96(kind) SB_SUMS_80(kind), SB_FOUR(kind, 10), SB_FOUR(kind, 11)
#define SB_NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define SB_NAMES_48 SB_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define SB_NAMES_64 SB_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define SB_NAMES_80 SB_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define SB_NAMES_96 SB_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define SB_WGMMA_OF(columns, factors, adds, kind, depth, options)                                            \
    if constexpr (TILES * 8 == columns)                                                                      \
    asm volatile("{ .reg .pred add; setp.ne.u32 add, " adds                                                  \
                 ", 0; wgmma.mma_async.sync.aligned.m64n" #columns depth " {" SB_NAMES_##columns             \
                 "}, " factors ", add" options "; }"                                                         \
                 : SB_SUMS_##columns(kind)                                                                   \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b.description()), "n"(ADD ? 1 : 0))
#define SB_WGMMA(...)                                                                                        \
    SB_WGMMA_OF(32, "{%16, %17, %18, %19}, %20", "%21", __VA_ARGS__);                                        \
    else SB_WGMMA_OF(48, "{%24, %25, %26, %27}, %28", "%29", __VA_ARGS__);                                   \
    else SB_WGMMA_OF(64, "{%32, %33, %34, %35}, %36", "%37", __VA_ARGS__);                                   \
    else SB_WGMMA_OF(80, "{%40, %41, %42, %43}, %44", "%45", __VA_ARGS__);                                   \
    else SB_WGMMA_OF(96, "{%48, %49, %50, %51}, %52", "%53", __VA_ARGS__);                                   \
    else static_assert(!TILES, "wgmma has no such shape")

template <bool SIGNED, bool ADD, int TILES>
SB_DEVICE void wgmma(uint32_t (&sums)[TILES][4], uint4 a, SharedOperand b) {
    if constexpr (SIGNED && ADD)
        SB_WGMMA("+r", "k32.s32.s8.s8", "");
    else if constexpr (SIGNED)
        SB_WGMMA("=r", "k32.s32.s8.s8", "");
    else if constexpr (ADD)
        SB_WGMMA("+r", "k32.s32.u8.s8", "");
    else
        SB_WGMMA("=r", "k32.s32.u8.s8", "");
}

// With TRANSPOSED, a row of B's small matrices runs along N.
template <bool TRANSPOSED, bool ADD, int TILES>
SB_DEVICE void wgmma(float (&sums)[TILES][4], uint4 a, SharedOperand b) {
    if constexpr (TRANSPOSED && ADD)
        SB_WGMMA("+f", "k16.f32.f16.f16", ", 1, 1, 1");
    else if constexpr (TRANSPOSED)
        SB_WGMMA("=f", "k16.f32.f16.f16", ", 1, 1, 1");
    else if constexpr (ADD)
        SB_WGMMA("+f", "k16.f32.f16.f16", ", 1, 1, 0");
    else
        SB_WGMMA("=f", "k16.f32.f16.f16", ", 1, 1, 0");
}

// Starts one batch over STEPS steps along K, `step_bytes` apart in B. VARIANT is wgmma's first parameter.
template <bool VARIANT, bool ADD, class Sum, int TILES, int STEPS>
SB_DEVICE void start_products(Sum (&sums)[TILES][4], const uint4 (&a)[STEPS], SharedOperand b,
                              uint32_t step_bytes) {
    begin_batch();
    SB_EACH (step, STEPS) {
        if (step == 0)
            wgmma<VARIANT, ADD>(sums, a[0], b);
        else
            wgmma<VARIANT, true>(sums, a[step], b + step * step_bytes);
    }
    end_batch();
}
