#include "task/generate/sample/device_sampler.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdlib.h>

/* A step's adjustments take at most 2 MiB, and the host samples the sequences that find no room. */
#define MOST_ADJUSTMENTS ((uint64_t)1 << 17)

static size_t row_bytes(const sb_program *program, sb_id buffer) {
    return sb_buffer_of(program, buffer)->stride * sizeof(float);
}

static sb_id add_array(sb_builder *builder, size_t bytes) {
    return sb_host_rows(builder,
                        (uint32_t)SB_DIVIDE_UP(bytes, builder->program->limits.rows * sizeof(float)));
}

/* Gives the length of a list that has so many adjustments and masks. */
static size_t length_of(const sb_device_sampler *sampler, uint32_t adjustments, uint32_t masks) {
    return adjustments + masks * SB_DIVIDE_UP(sampler->vocabulary, 8 * sizeof(sb_adjustment));
}

static uint32_t used_length(const sb_device_sampler *sampler) {
    return (uint32_t)length_of(sampler, sampler->adjustment_count, sampler->mask_count);
}

sb_status sb_device_sampler_open(sb_device_sampler *sampler, sb_builder *builder, sb_id logits,
                                 uint32_t most_masks) {
    SB_TRY(builder->status);
    const uint32_t rows = builder->program->limits.rows;
    sampler->vocabulary = sb_buffer_of(builder->program, logits)->width;
    sampler->most_adjustments = (uint32_t)SB_MIN((uint64_t)rows * sampler->vocabulary, MOST_ADJUSTMENTS);
    const sb_id draws = add_array(builder, rows * sizeof(sb_draw));
    const sb_id adjustments =
        add_array(builder, length_of(sampler, sampler->most_adjustments, most_masks) * sizeof(sb_adjustment));
    SB_TRY(builder->status);
    sampler->draws_buffer = draws;
    sampler->adjustments_buffer = adjustments;
    sampler->draws = sb_allocate(rows, row_bytes(builder->program, draws), builder->error);
    sampler->adjustments = sb_allocate(rows, row_bytes(builder->program, adjustments), builder->error);
    sampler->slots = sb_allocate(sampler->vocabulary, sizeof *sampler->slots, builder->error);
    return sampler->draws && sampler->adjustments && sampler->slots ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

void sb_device_sampler_close(sb_device_sampler *sampler) {
    free(sampler->draws);
    free(sampler->adjustments);
    free(sampler->slots);
}

bool sb_device_sampler_has_room(const sb_device_sampler *sampler, const sb_sampling *sampling,
                                uint32_t length, uint32_t draws) {
    const uint64_t most = SB_MIN(sb_sampling_most_adjustments(sampling, length), sampler->vocabulary);
    return sampler->draws && most * draws <= sampler->most_adjustments - sampler->adjustment_count;
}

void sb_device_sampler_add(sb_device_sampler *sampler, const sb_sampling *sampling, const int32_t *history,
                           uint32_t length, uint32_t row) {
    sb_draw *draw = &sampler->draws[sampler->count++];
    *draw = sb_sampling_draw(sampling, length);
    draw->row = row;
    draw->first_adjustment = used_length(sampler);
    draw->adjustment_count = sb_sampling_list_adjustments(sampling, history, length, sampler->slots,
                                                          sampler->adjustments + draw->first_adjustment);
    sampler->adjustment_count += draw->adjustment_count;
}

sb_draw *sb_device_sampler_add_mask(sb_device_sampler *sampler) {
    sb_draw *draw = &sampler->draws[sampler->count - 1];
    draw->has_mask = true;
    sampler->mask_count++;
    return draw;
}

/* The product gathers the lowest bits of eight bytes in its top byte. */
void sb_device_sampler_set_mask(const sb_device_sampler *sampler, const sb_draw *draw,
                                const uint8_t *allowed) {
    uint8_t *bits = (uint8_t *)(sampler->adjustments + sb_mask_place(draw));
    const size_t whole = sampler->vocabulary / 8;
    for (size_t i = 0; i < SB_DIVIDE_UP(sampler->vocabulary, 8); i++) {
        uint64_t flags = 0;
        if (i < whole)
            memcpy(&flags, allowed + 8 * i, 8);
        else
            memcpy(&flags, allowed + 8 * i, sampler->vocabulary % 8);
        bits[i] = (uint8_t)(flags * 0x0102040810204080U >> 56);
    }
}

sb_status sb_device_sampler_draw(const sb_device_sampler *sampler, const sb_runner *runner,
                                 const sb_text_pass *pass, sb_error *error) {
    const sb_draws draws = {
        pass->logits,   pass->best_tokens,    sampler->draws_buffer, sampler->adjustments_buffer,
        sampler->draws, sampler->adjustments, sampler->count,        used_length(sampler)};
    return sampler->count ? sb_runner_draw(runner, &draws, error) : SAMEBITS_OK;
}
