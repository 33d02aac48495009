/* Has the device sample a step's tokens itself, so that their logits need not travel to the host. */
#ifndef SB_TASK_GENERATE_SAMPLE_DEVICE_SAMPLER_H
#define SB_TASK_GENERATE_SAMPLE_DEVICE_SAMPLER_H

#include "model/text_model.h"
#include "runtime/runner.h"
#include "runtime/sample/sampling.h"

/* It starts zeroed, and has room for no draw until it is opened. */
typedef struct sb_device_sampler {
    sb_id draws_buffer, adjustments_buffer;
    uint32_t vocabulary;
    sb_draw *draws;
    uint32_t count;
    sb_adjustment *adjustments;
    uint32_t adjustment_count, most_adjustments;
    uint32_t mask_count; /* masks lie among the adjustments, and have room of their own */
    uint32_t *slots;     /* for sb_sampling_list_adjustments */
} sb_device_sampler;

/* Adds its buffers to a program that is yet to be compiled. Close it even after a failure. */
sb_status sb_device_sampler_open(sb_device_sampler *sampler, sb_builder *builder, sb_id logits,
                                 uint32_t most_masks);
void sb_device_sampler_close(sb_device_sampler *sampler);

static inline void sb_device_sampler_clear(sb_device_sampler *sampler) {
    sampler->count = sampler->adjustment_count = sampler->mask_count = 0;
}

/* Whether the step has room for so many more draws, whose histories have at most `length` tokens. */
bool sb_device_sampler_has_room(const sb_device_sampler *sampler, const sb_sampling *sampling,
                                uint32_t length, uint32_t draws);

/* Asks for the token that follows the `length` tokens of `history`, from this row of the logits. */
void sb_device_sampler_add(sb_device_sampler *sampler, const sb_sampling *sampling, const int32_t *history,
                           uint32_t length, uint32_t row);

/* Gives the last draw room for a mask, and returns it. */
sb_draw *sb_device_sampler_add_mask(sb_device_sampler *sampler);

/* Fills a draw's mask from a flag, 0 or 1, for each token. Threads may fill different masks at once. */
void sb_device_sampler_set_mask(const sb_device_sampler *sampler, const sb_draw *draw,
                                const uint8_t *allowed);

/* After the pass has been run, makes any draws that were asked for. */
sb_status sb_device_sampler_draw(const sb_device_sampler *sampler, const sb_runner *runner,
                                 const sb_text_pass *pass, sb_error *error);

#endif
