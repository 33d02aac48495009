/* Devices. samebits.h gives the conventions. */
#ifndef SAMEBITS_DEVICE_H
#define SAMEBITS_DEVICE_H

#include "base.h"

typedef struct samebits_device samebits_device;

typedef struct samebits_device_options {
    size_t size;
    /* "auto" (the default), a name from samebits_device_name, one GPU, as "cuda:1", or a list over which each
     * model is placed, as "cuda:0,cuda:1,cpu". */
    const char *name;
    const char *isa;  /* the newest instruction set that the device may use */
    uint32_t threads; /* default: the cores that this process may use */
    /* Where a device may keep compiled kernels. It is made if missing. Default: nowhere. */
    const char *cache_folder;

    /* Placement, which changes no bit. By default a model fills the devices in order. With "auto", `memory`,
     * `gpu_layers` or `cpu_moe_layers`, the CPU follows them. */
    const char *split;       /* each named device's share of the layers, as "3,1" */
    uint64_t memory;         /* the most bytes to use on each device but the CPU. Default: what is free */
    uint32_t gpu_layers;     /* the layers after so many go to the CPU. Default: as few as possible */
    uint32_t cpu_moe_layers; /* the experts of the first so many layers go to the CPU; UINT32_MAX for all */
    /* Gets a line for the user whenever a model is placed on more than the first device. It is called by the
     * thread that loads, until the device is closed, and must not call the library. */
    void (*notice)(void *context, const char *line);
    void *notice_context;
    /* Steps of so many rows stream the CPU's experts to a CUDA GPU. Default: 512; UINT32_MAX for never. */
    uint32_t stream_rows;
    /* Such a GPU also keeps up to so many of the busiest of each layer's experts; UINT32_MAX for none.
     * Default: as many as fit, where that is faster than whole layers and `cpu_moe_layers` is not set. */
    size_t expert_cache;
} samebits_device_options;

/* Names a back end of this build, even if its hardware is absent. Returns NULL past the last one. */
SAMEBITS_API const char *samebits_device_name(size_t index);

/* Counts a back end's GPUs, usable or not; "NAME:0" opens the first. Any other name gives 0. */
SAMEBITS_API size_t samebits_device_gpu_count(const char *name);

/* Probes the device, and refuses one that would give other bits. Plain "cuda" is the calling thread's current
 * CUDA device. The library never changes the current device. */
SAMEBITS_API samebits_status samebits_device_open(const samebits_device_options *options,
                                                  samebits_device **device, samebits_error *error);
SAMEBITS_API void samebits_device_close(samebits_device *device);

/* The back end that was opened, and one line on its hardware and what the probe found. Of a list, these
 * describe the first. */
SAMEBITS_API const char *samebits_device_kind(const samebits_device *device);
SAMEBITS_API const char *samebits_device_description(const samebits_device *device);

/* The name that opens this very device, such as "cuda:0", "cpu" or "cuda:0,cpu". */
SAMEBITS_API const char *samebits_device_id(const samebits_device *device);

/* Gives a line for the user that says why "auto" passed over a GPU and what to do, or NULL if it did not. */
SAMEBITS_API const char *samebits_device_warning(const samebits_device *device);

typedef struct samebits_check_result {
    const char *name;
    const char *failure; /* NULL when the bits matched */
    double seconds;      /* one run; 0 when the case was not timed */
    double operations;   /* of one run, a multiply-add counting as two */
    double bytes;        /* of weights and cache read by one run */
} samebits_check_result;

typedef struct samebits_check_options {
    size_t size;
    const char *filter; /* run only the cases whose name contains this, in either case */
    bool timed;         /* also time the kernels at the sizes of real models */
    void (*report)(void *context, const samebits_check_result *result);
    void *report_context;
    /* In place of the small cases, run whole jobs at real sizes. Without a filter or shards, a GPU also fails
     * if they leave out one of its kernels. */
    bool full_size;
    uint32_t shard, shards; /* run one of so many shares, for processes that share a check */
} samebits_check_options;

/* Compares each kernel with the scalar back end, and whole runs with the golden hashes.
 * Any difference gives SAMEBITS_ERROR_DEVICE. */
SAMEBITS_API samebits_status samebits_device_check(samebits_device *device,
                                                   const samebits_check_options *options,
                                                   samebits_error *error);

#endif
