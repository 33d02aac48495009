/* An open device that runs the compute shaders: what it offers, its memory and its pipelines. */
#ifndef SB_BACKEND_COMPUTE_GPU_H
#define SB_BACKEND_COMPUTE_GPU_H

#include "backend/compute/layout.h"
#include "backend/compute/shaders.h"
#include "backend/gpu/executable.h"
#include "base/os/lock.h"
#include "program/backend.h"

#define SB_CS_ARGUMENT_BYTES 128
#define SB_CS_LEAST_SHARED_BYTES 32768U

typedef enum sb_cs_tier { SB_CS_PLAIN, SB_CS_DOT, SB_CS_MATRIX } sb_cs_tier;

/* The size of cooperative matrices and of the subgroups that hold them. It is all zero on a device without
 * any. */
typedef struct sb_cs_matrices {
    uint32_t m;
    uint32_t n;
    uint32_t k;
    uint32_t subgroup;
} sb_cs_matrices;

/* Int8 matrices that are less than one piece of 16 bytes deep need shaders of their own. */
static inline bool sb_cs_are_shallow(sb_cs_matrices matrices) {
    return matrices.k < 16;
}

/* A shader and its specialization constants, in the order of their ids. */
typedef struct sb_cs_kernel {
    sb_cs_shader shader;
    uint32_t constants[8];
    sb_cs_matrices matrices;
} sb_cs_kernel;

#define SB_CS_CONSTANTS ((sizeof(sb_cs_kernel) - offsetof(sb_cs_kernel, constants)) / sizeof(uint32_t))

#define SB_CS_MOST_ADDRESSES 16

/* How a translated shader reaches each address among its arguments (source.h). A block that is written may
 * be bound only once, so all addresses in it share the slot of the first. Any other has its own. */
typedef struct sb_cs_bindings {
    uint8_t slots[SB_CS_MOST_ADDRESSES];
    uint32_t writable; /* a bit for each address */
} sb_cs_bindings;

/* All that sets one pipeline of a device apart. */
typedef struct sb_cs_variant {
    sb_cs_kernel kernel;
    sb_cs_bindings bindings;
} sb_cs_variant;

/* How a device wants all of its shaders. Only translated ones have more than the first choice. */
typedef struct sb_cs_style {
    bool rolled;            /* no loop is unrolled, which would cost a software driver seconds */
    bool fenced;            /* floats pass fences, as in WGSL they always do */
    bool software_fma;      /* the device's own is not fused */
    bool proves_uniformity; /* the compiler must be shown that all threads reach a barrier */
    bool lanes_apart;       /* a write to one lane of a vector leaves the others alone */
} sb_cs_style;

typedef struct sb_cs_pipeline {
    sb_cs_variant variant;
    bool compiled;
    void *handle;
    uint64_t most_workgroups; /* of one dispatch */
} sb_cs_pipeline;

typedef struct sb_cs_driver sb_cs_driver;
typedef struct sb_cs_source sb_cs_source;

/* A back end's own record of a device starts with this. */
typedef struct sb_cs_gpu {
    const sb_cs_driver *driver;
    char name[129];
    size_t largest_block;
    uint32_t shared_bytes; /* of a workgroup */
    uint32_t widest_grid;
    sb_cs_style style;
    uint32_t compilers; /* threads that may create pipelines at once, where the driver allows several */

    bool dot;
    sb_cs_matrices bytes;
    sb_cs_matrices halves;

    sb_mutex lock; /* for the queue, the pipelines and the buffers, which all sessions share */
    sb_cs_pipeline *pipelines;
    size_t pipeline_count;
    size_t pipeline_capacity;

    const sb_cs_source *const *sources; /* by shader, unless the driver takes SPIR-V */
    void **buffers;                     /* then by block number - 1, and NULL where that is free */
    size_t buffer_count;
    size_t buffer_capacity;
} sb_cs_gpu;

/* Gives the device zeroed state of this size, which starts with an sb_cs_gpu. */
sb_status sb_cs_open_gpu(sb_device *device, const sb_cs_driver *driver, size_t bytes, sb_error *error);

/* Frees that state. Its pipelines must have been forgotten. */
void sb_cs_close_gpu(sb_cs_gpu *gpu);

/* `names` has one for each tier up to `highest`. A cap of another back end sets no limit. */
sb_cs_tier sb_cs_read_cap(const char *isa, const char *const *names, sb_cs_tier highest);

/* `memory` and `remark` each start with a comma, or are empty. */
void sb_cs_describe(sb_device *device, const char *const *tier_names, const char *memory, const char *remark);

/* Refuses a device whose floats would give other bits. */
sb_status sb_cs_probe_floats(sb_cs_gpu *gpu, sb_error *error);

/* The same, but a device that fails gets a second try with this choice of its style set. */
sb_status sb_cs_probe_styles(sb_cs_gpu *gpu, bool *remedy, sb_error *error);

/* Gives up the tiers that are not exact. */
void sb_cs_probe_tiers(sb_cs_gpu *gpu);

sb_status sb_cs_measure_peak(sb_device *device, sb_peak peak, double *work, double *seconds, sb_error *error);
bool sb_cs_kernel_use(const sb_device *device, size_t index, sb_kernel_use *use);

/* Gives its place in the device's list, where it may be yet to compile. */
sb_status sb_cs_find_pipeline(sb_cs_gpu *gpu, const sb_cs_variant *variant, uint64_t workgroups,
                              size_t *number, sb_error *error);
void sb_cs_forget_pipelines(sb_cs_gpu *gpu);

/* A block is one allocation, which one buffer covers. Shaders never reach one that is the host's. */
typedef struct sb_cs_block {
    void *buffer;
    void *memory; /* where the driver keeps that apart from the buffer */
    uint64_t address;
    size_t bytes;
    uint8_t *mapped; /* if it is the host's */
} sb_cs_block;

typedef struct sb_cs_place {
    void *buffer;
    size_t offset;
    uint64_t address;
} sb_cs_place;

/* A failure leaves the block empty. Freeing an empty one does nothing. */
sb_status sb_cs_allocate(sb_cs_gpu *gpu, size_t bytes, bool on_host, const char *purpose, sb_cs_block *block,
                         sb_error *error);
void sb_cs_free(sb_cs_gpu *gpu, sb_cs_block *block);

static inline sb_cs_place sb_cs_place_in(const sb_cs_block *block, size_t offset) {
    return (sb_cs_place){block->buffer, offset, block->address + offset};
}

static inline sb_cs_place sb_cs_after(sb_cs_place place, size_t bytes) {
    return (sb_cs_place){place.buffer, place.offset + bytes, place.address + bytes};
}

/* A heap is device memory that may be larger than one allocation. It starts zeroed. */
typedef struct sb_cs_heap {
    sb_cs_block *blocks;
    size_t count;
} sb_cs_heap;

/* Spreads an arena over blocks, so that no range is cut in two, and gives each range its place. Ranges that
 * overlap in the arena may or may not share memory. */
sb_status sb_cs_allocate_heap(sb_cs_gpu *gpu, const sb_gpu_range *ranges, size_t count, const char *purpose,
                              sb_cs_heap *heap, sb_cs_place *places, sb_error *error);
void sb_cs_free_heap(sb_cs_gpu *gpu, sb_cs_heap *heap);

#endif
