/* The devices over which models are placed, with the user's wishes and the memory that each has given out. */
#ifndef SB_RUNTIME_PLACEMENT_LIST_H
#define SB_RUNTIME_PLACEMENT_LIST_H

#include "program/backend.h"

#define SB_MOST_DEVICES 16U
#define SB_NO_DEVICE UINT8_MAX
#define SB_NO_LIMIT UINT64_MAX

/* The first device owns the list, and the list owns the others. */
typedef struct sb_device_list {
    sb_device *devices[SB_MOST_DEVICES + 1];
    uint64_t used[SB_MOST_DEVICES + 1];
    uint64_t shares[SB_MOST_DEVICES + 1], all_shares; /* zeros without a split */
    uint8_t count;
    uint8_t host;    /* the last CPU, which takes what the others cannot; or SB_NO_DEVICE */
    bool host_waits; /* it was not named, so it is opened only once a model needs it */
    char isa[32];
    char id[(SB_MOST_DEVICES + 1) * 32];
    uint64_t memory;
    uint32_t gpu_layers, cpu_moe_layers, stream_rows, expert_cache;
    void (*notice)(void *context, const char *line);
    void *notice_context;
    char last_notice[1024];
} sb_device_list;

/* Gives the status and the message of a fault that lasts, which is zeroed while there is none. */
static inline sb_status sb_repeat_error(const sb_error *fault, sb_error *error) {
    if (fault->status != SAMEBITS_OK && error)
        *error = *fault;
    return fault->status;
}

/* Reads one share for each of the `named` devices. */
sb_status sb_read_split(const char *split, size_t named, uint64_t *shares, sb_error *error);

sb_status sb_open_host(sb_device_list *list, sb_error *error);

/* What the user's limit still allows on a device, or SB_NO_LIMIT. */
uint64_t sb_allowed_bytes(const sb_device_list *list, size_t device);

/* The lesser of that and the device's free memory. */
sb_status sb_available_bytes(const sb_device_list *list, size_t device, uint64_t *bytes, sb_error *error);

/* A host's own sizes are close to those that these two give for it. */
uint64_t sb_weight_bytes_on(const sb_device_list *list, size_t device, const sb_weight *weight);
sb_block_bytes *sb_block_bytes_on(const sb_device_list *list, size_t device);

#endif
