/* A model's weights on a device, which any number of runners may use. */
#ifndef SB_RUNTIME_WEIGHTS_H
#define SB_RUNTIME_WEIGHTS_H

#include "program/backend.h"

/* It starts zeroed. */
typedef struct sb_loaded_weights {
    sb_device *device; /* NULL while nothing is loaded */
    void *handle;
} sb_loaded_weights;

/* The weights must outlive the result. After a failure, nothing is loaded. */
sb_status sb_load_weights(sb_loaded_weights *loaded, sb_device *device, const sb_weights *weights,
                          sb_error *error);

/* Shows the device the new values of the vectors among the weights in [first, end). */
sb_status sb_reload_weights(const sb_loaded_weights *loaded, const sb_weights *weights, sb_id first,
                            sb_id end, sb_error *error);

/* The share of the matrices' bytes that GPUs hold, whether or not they were placed. */
double sb_gpu_share(const sb_loaded_weights *loaded, const sb_weights *weights);

/* Release the runners that use the weights first. */
void sb_unload_weights(sb_loaded_weights *loaded);

#endif
