/* What a graphics API must supply to run the compute shaders. The rest of its back end is in this folder. */
#ifndef SB_BACKEND_COMPUTE_DRIVER_H
#define SB_BACKEND_COMPUTE_DRIVER_H

#include "backend/compute/executable.h"

struct sb_cs_driver {
    const char *name; /* as messages spell it */

    /* Fills in a block that has only its size. `free` follows even a failure. */
    sb_status (*allocate)(sb_cs_gpu *gpu, bool on_host, sb_cs_block *block, sb_error *error);
    void (*free)(sb_cs_gpu *gpu, sb_cs_block *block);

    /* Gives the device memory that is left. A driver that does not tell is taken to have all of it. */
    uint64_t (*free_memory)(const sb_cs_gpu *gpu);

    /* The lock is held, by the caller or by the thread that it compiles for. */
    sb_status (*create_pipeline)(sb_cs_gpu *gpu, const sb_cs_variant *variant, void **pipeline,
                                 sb_error *error);
    void (*destroy_pipeline)(sb_cs_gpu *gpu, void *pipeline);

    /* These keep the stream's `state`, where the driver needs one. Closing follows even a failure. */
    sb_status (*open_stream)(sb_cs_stream *stream, sb_error *error);
    void (*close_stream)(sb_cs_stream *stream);

    /* Turns a finished recording's commands into its `prepared`. If that is set, `discard` follows even a
     * failure. Both are NULL where `submit` needs only the commands. */
    sb_status (*prepare)(sb_cs_stream *stream, sb_cs_recording *recording, sb_error *error);
    void (*discard)(sb_cs_stream *stream, sb_cs_recording *recording);

    /* Commands wait for all that was submitted before. After `wait`, the host's blocks hold what was copied
     * to them, of which there is at most one copy between two waits. */
    sb_status (*submit)(sb_cs_stream *stream, const sb_cs_recording *recording, sb_error *error);
    sb_status (*wait)(sb_cs_stream *stream, sb_error *error);
};

/* The members of an sb_backend that are the same for every driver. */
#define SB_CS_BACKEND                                                                                        \
    .features = {{SB_CORE_FEATURES(SB_SUPPORTS) SB_HYBRID_FEATURES(SB_SUPPORTS)                              \
                      SB_STREAM_FEATURES(SB_SUPPORTS) SB_DECODER_FEATURES(SB_SUPPORTS)                       \
                          SB_ENCODER_FEATURES(SB_SUPPORTS) SB_VISION_FEATURES(SB_SUPPORTS)}},                \
    .load = sb_cs_load, .unload = sb_cs_unload, .reload = sb_cs_reload, .reserve = sb_cs_reserve,            \
    .count_spare_pages = sb_cs_count_spare_pages, .compile = sb_cs_compile, .release = sb_cs_release,        \
    .run = sb_cs_run_step, .write = sb_cs_write, .read = sb_cs_read, .measure_peak = sb_cs_measure_peak,     \
    .kernel_use = sb_cs_kernel_use, .free_memory = sb_cs_free_memory, .weight_bytes = sb_cs_weight_bytes,    \
    .block_bytes = sb_cs_block_bytes

#endif
