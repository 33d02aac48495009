/* Chooses the device that holds each of a model's matrices. Every device that holds one gets all vectors. */
#ifndef SB_RUNTIME_PLACEMENT_FIT_H
#define SB_RUNTIME_PLACEMENT_FIT_H

#include "runtime/placement/list.h"

typedef struct sb_fit {
    uint8_t *homes;    /* by weight id; release with free(), even after a failure */
    bool *is_streamed; /* likewise: the CPU has the matrix too, and its home has it only when it needs it */
    uint64_t bytes[SB_MOST_DEVICES + 1];
    uint32_t cached[SB_MOST_DEVICES + 1]; /* of the experts of each layer that a device streams */
    uint32_t step_rows;
    uint32_t devices; /* a bit for each that takes part */
    uint8_t head;     /* has the matrices outside the layers, such as the output's */
    char line[1024];  /* says how, for the user */
} sb_fit;

/* Refuses, with the sizes, weights that the devices cannot hold together. */
sb_status sb_fit_weights(const sb_device_list *list, const sb_weights *weights, sb_fit *fit, sb_error *error);

/* Whether the first device can hold all of these at once, and still compute. It is taken to without a list.
 */
sb_status sb_fits_whole(const sb_device *device, const sb_weights *const *models, size_t count, bool *fits,
                        sb_error *error);

#endif
