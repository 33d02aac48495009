/* What a back end offers. Callers hold the default floating-point environment (base/fpu.h). */
#ifndef SB_PROGRAM_BACKEND_H
#define SB_PROGRAM_BACKEND_H

#include "program/draw.h"
#include "program/features.h"
#include "program/kernel_use.h"
#include "samebits/device.h"

typedef struct sb_backend sb_backend;

#define SB_DEFAULT_GPU (-1)

/* `open` notes the hardware that it found even if it fails, so that "auto" can tell when it skips a GPU. */
typedef enum sb_sighting { SB_SAW_NOTHING, SB_SAW_INTEGRATED_GPU, SB_SAW_GPU } sb_sighting;

/* What callers ask about a device. `open` fills it in, and all false describes a plain host. */
typedef struct sb_device_traits {
    bool is_gpu;            /* its back end offers `measure_peak` and `kernel_use` */
    bool wants_large_steps; /* it needs thousands of rows to be busy, which would overflow a CPU's caches */
    bool replays_steps;     /* it records each shape of step once, and replays the recording from then on */
    bool samples;           /* its back end offers `draw` and `set_aside`, so no step waits for its logits */
    bool is_unproven;       /* its back end has never met such hardware, so it must give a golden hash */
    uint32_t step_rows;     /* if set, the usual rows of a step of text, which suit the model's placement */
} sb_device_traits;

/* This is the struct behind the public samebits_device. */
typedef struct samebits_device {
    const sb_backend *backend;
    sb_device_traits traits;
    uint32_t threads;
    char description[256];
    void *state;
    const char *cache_folder; /* for compiled kernels, or NULL; valid only during `open` */
    bool named;               /* it was asked for by name, not as "auto" */
    int gpu;                  /* its number; `open` replaces SB_DEFAULT_GPU, unless the device is the host */
    sb_sighting sighting;
    char id[32];
    sb_error warning;            /* its message is empty if there is none */
    struct sb_device_list *list; /* if set, this is the first of the devices over which models are placed */
} sb_device;

#define SB_HOST_STEP_ROWS 512U
#define SB_GPU_STEP_ROWS 2048U

static inline uint32_t sb_usual_step_rows(const sb_device *device) {
    if (device->traits.step_rows)
        return device->traits.step_rows;
    return device->traits.wants_large_steps ? SB_GPU_STEP_ROWS : SB_HOST_STEP_ROWS;
}

/* Two buffers with a row for each of a step's, and where their rows are on the host. */
typedef struct sb_early_reads {
    sb_id buffers[2];
    const void *rows[2];
} sb_early_reads;

typedef enum sb_peak { SB_PEAK_COPY, SB_PEAK_NARROW, SB_PEAK_WIDE } sb_peak;

/* `open`, `load` and `compile` store their handle as soon as it exists, and the caller releases it even
 * after a failure. Releasing NULL does nothing. */
struct sb_backend {
    const char *name;
    sb_features features; /* that `compile` and `run` implement */

    /* What a GPU's memory holds of a weight, and of one key head in one page. Hosts leave them NULL. */
    size_t (*weight_bytes)(const sb_weight *weight);
    sb_block_bytes *block_bytes;

    /* Only the CPU has this. It gives its form of a matrix, for a GPU to stream. */
    const struct sb_panels *(*panels)(void *loaded, sb_id matrix);

    /* Counts the GPUs, including those that `open` would refuse. It is NULL where the device is the host. */
    uint32_t (*count_gpus)(void);

    /* Probes the hardware, and fills the traits, description and state. `isa` may be NULL or
     * another back end's cap, and then sets no limit. */
    sb_status (*open)(sb_device *device, const char *isa, sb_error *error);
    void (*close)(sb_device *device);

    /* It is NULL where the device is the host. */
    sb_status (*free_memory)(sb_device *device, uint64_t *bytes, sb_error *error);

    /* The weights outlive what is loaded from them. */
    sb_status (*load)(sb_device *device, const sb_weights *weights, void **loaded, sb_error *error);
    void (*unload)(void *loaded);

    /* Takes up new values of the vectors among the weights in [first, end), for the runs that follow. NULL
     * where vectors are read in place. Call it through sb_reload_weights. */
    sb_status (*reload)(void *loaded, const sb_weights *weights, sb_id first, sb_id end, sb_error *error);

    /* The next four are NULL where matrices cannot be streamed. Products with an expert that the device lacks
     * give any values. This brings in a layer's other experts for the runs that follow, in place of any other
     * layer's. They may cross the bus during the run before. */
    sb_status (*stream)(void *loaded, uint32_t layer, sb_error *error);

    /* Changes one of a layer's cached experts, for the runs that follow. */
    sb_status (*swap_experts)(void *loaded, uint32_t layer, uint32_t admitted, uint32_t evicted,
                              sb_error *error);

    /* Does what `read` and then `run` would, but the device need not wait for the host between them. */
    sb_status (*read_and_run)(void *executable, sb_early_reads *reads, const sb_step *step, size_t first_op,
                              size_t end_op, sb_error *error);

    /* May follow `read_and_run` once. It is a `write` of only the wanted rows. */
    sb_status (*patch)(void *executable, sb_id buffer, uint32_t rows, const bool *wanted, const void *data,
                       sb_error *error);

    /* Allocates the buffers. The program outlives the executable. Call it through sb_compile. */
    sb_status (*compile)(void *loaded, const sb_program *program, void **executable, sb_error *error);
    void (*release)(void *executable);

    /* Gives each cache of a class its first `pages` pages, or all if it has fewer. What they hold stays, even
     * after a failure, and new pages are zeros: a masked value still enters a product, so none may be a NaN.
     */
    sb_status (*reserve)(void *executable, sb_cache_class cache_class, uint32_t pages, sb_error *error);

    /* Counts the further pages that the device's free memory would give each cache of a class. */
    sb_status (*count_spare_pages)(void *executable, sb_cache_class cache_class, uint32_t *pages,
                                   sb_error *error);

    /* Runs the ops in [first_op, end_op). It may return before they finish; `read` waits.
     * Ranges may have different steps. Caches and kept buffers stay valid throughout. Any other buffer
     * reaches a later range only if the ops between its writer and its reader are all that ran in between. */
    sb_status (*run)(void *executable, const sb_step *step, size_t first_op, size_t end_op, sb_error *error);

    /* These move the first `rows` rows of a buffer, which is no operand, at its stride. The pointer from
     * `read` holds until the next call on the executable. */
    sb_status (*write)(void *executable, sb_id buffer, uint32_t rows, const void *data, sb_error *error);
    sb_status (*read)(void *executable, sb_id buffer, uint32_t rows, const void **data, sb_error *error);

    /* After a run, replaces the argmax of each draw's row by the sampled token, unless the argmax is -1.
     * Adjustments and masks may spoil the row's logits. There is at least one draw. This and the next two are
     * NULL where the host samples. */
    sb_status (*draw)(void *executable, const sb_draws *draws, sb_error *error);

    /* The first copies some of a buffer's rows as the runs so far leave them, in place of the last such copy.
     * Once a `read` has followed, the second gives them without waiting for any later run, and its pointer
     * holds until the next copy. */
    sb_status (*set_aside)(void *executable, sb_id buffer, uint32_t first_row, uint32_t rows,
                           sb_error *error);
    sb_status (*read_aside)(void *executable, sb_id buffer, const void **data, sb_error *error);

    /* Times a run that only copies or only multiplies, and gives its bytes or operations as `work`. Only GPUs
     * have this and `kernel_use`. */
    sb_status (*measure_peak)(sb_device *device, sb_peak peak, double *work, double *seconds,
                              sb_error *error);

    /* Describes each kernel that the build holds, and returns false past the last. */
    bool (*kernel_use)(const sb_device *device, size_t index, sb_kernel_use *use);
};

/* Refuses a program that needs a feature which the device lacks, so that no back end ignores a field. */
static inline sb_status sb_compile(const sb_device *device, void *loaded, const sb_program *program,
                                   void **executable, sb_error *error) {
    SB_TRY(sb_check_features(device->backend->name, &device->backend->features, program, error));
    SB_TRY(device->backend->compile(loaded, program, executable, error));
    for (sb_cache_class i = 0; i < SB_CACHE_CLASSES && !program->caches_grow; i++)
        SB_TRY(device->backend->reserve(*executable, i, UINT32_MAX, error));
    return SAMEBITS_OK;
}

#endif
