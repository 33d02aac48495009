/* Command buffers and their submission. */
#include "backend/vulkan/gpu.h"

#include "base/memory.h"
#include "base/os/clock.h"

#include <stdlib.h>

#define WORK_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)

/* Waking from sleep costs a decoding step a twentieth of its time, so a thread first polls for this long. */
#define POLLING_SECONDS 0.01

typedef struct stream_state {
    VkCommandPool pool;
    VkFence fence;
} stream_state;

/* A recording has a command buffer for each stretch between its breaks. */
typedef struct parts {
    uint32_t count;
    VkCommandBuffer each[];
} parts;

static sb_vk_gpu *gpu_of(const sb_cs_stream *stream) {
    return (sb_vk_gpu *)stream->gpu;
}

sb_status sb_vk_open_stream(sb_cs_stream *stream, sb_error *error) {
    const sb_vk_gpu *gpu = gpu_of(stream);
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = gpu->queue_family};
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    stream_state *state = stream->state = sb_allocate(1, sizeof *state, error);
    SB_TRY_MEMORY(state);
    SB_VK_TRY(gpu->vk.CreateCommandPool(gpu->device, &pool, NULL, &state->pool));
    return sb_vk_status(gpu->vk.CreateFence(gpu->device, &fence, NULL, &state->fence), error);
}

void sb_vk_close_stream(sb_cs_stream *stream) {
    const sb_vk_gpu *gpu = gpu_of(stream);
    stream_state *state = stream->state;
    if (!state)
        return;
    gpu->vk.DestroyFence(gpu->device, state->fence, NULL);
    gpu->vk.DestroyCommandPool(gpu->device, state->pool, NULL);
    free(state);
}

static VkResult submit_locked(sb_vk_gpu *gpu, const VkSubmitInfo *info, VkFence fence) {
    sb_lock(&gpu->common.lock);
    const VkResult result = gpu->vk.QueueSubmit(gpu->queue, info ? 1 : 0, info, fence);
    sb_unlock(&gpu->common.lock);
    return result;
}

sb_status sb_vk_submit(sb_cs_stream *stream, const sb_cs_recording *recording, sb_error *error) {
    const parts *all = recording->prepared;
    for (uint32_t i = 0; i < all->count; i++) {
        const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                                   .pCommandBuffers = &all->each[i]};
        SB_VK_TRY(submit_locked(gpu_of(stream), &info, VK_NULL_HANDLE));
    }
    return SAMEBITS_OK;
}

sb_status sb_vk_wait(sb_cs_stream *stream, sb_error *error) {
    sb_vk_gpu *gpu = gpu_of(stream);
    const stream_state *state = stream->state;
    SB_VK_TRY(gpu->vk.ResetFences(gpu->device, 1, &state->fence));
    SB_VK_TRY(submit_locked(gpu, NULL, state->fence));
    const bool needs_cores = gpu->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    const double end = needs_cores ? 0 : sb_seconds() + POLLING_SECONDS;
    VkResult result = VK_TIMEOUT;
    while (result == VK_TIMEOUT)
        result = gpu->vk.WaitForFences(gpu->device, 1, &state->fence, VK_TRUE,
                                       sb_seconds() < end ? 0 : UINT64_MAX);
    return sb_vk_status(result, error);
}

void sb_vk_discard(sb_cs_stream *stream, sb_cs_recording *recording) {
    const sb_vk_gpu *gpu = gpu_of(stream);
    const stream_state *state = stream->state;
    parts *all = recording->prepared;
    if (all->count)
        gpu->vk.FreeCommandBuffers(gpu->device, state->pool, all->count, all->each);
    free(all);
}

static void add_barrier(const sb_vk_gpu *gpu, VkCommandBuffer part, bool for_host) {
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    const VkAccessFlags uses = writes | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes,
                                     for_host ? VK_ACCESS_HOST_READ_BIT : uses};
    gpu->vk.CmdPipelineBarrier(part, WORK_STAGES, for_host ? VK_PIPELINE_STAGE_HOST_BIT : WORK_STAGES, 0, 1,
                               &barrier, 0, NULL, 0, NULL);
}

static void add_command(const sb_vk_gpu *gpu, VkCommandBuffer part, const sb_cs_command *command) {
    if (command->action == SB_CS_DISPATCH) {
        gpu->vk.CmdBindPipeline(part, VK_PIPELINE_BIND_POINT_COMPUTE, command->pipeline);
        gpu->vk.CmdPushConstants(part, gpu->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, (uint32_t)command->bytes,
                                 command->arguments);
        gpu->vk.CmdDispatch(part, command->grid[0], command->grid[1], command->grid[2]);
    } else if (command->action == SB_CS_COPY) {
        const VkBufferCopy region = {command->from.offset, command->to.offset, command->bytes};
        gpu->vk.CmdCopyBuffer(part, command->from.buffer, command->to.buffer, 1, &region);
    } else if (command->action == SB_CS_CLEAR) {
        gpu->vk.CmdFillBuffer(part, command->to.buffer, command->to.offset, command->bytes, 0);
    } else {
        add_barrier(gpu, part, false);
    }
}

sb_status sb_vk_prepare(sb_cs_stream *stream, sb_cs_recording *recording, sb_error *error) {
    const sb_vk_gpu *gpu = gpu_of(stream);
    const stream_state *state = stream->state;
    VkCommandBufferAllocateInfo wanted = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = state->pool, .commandBufferCount = 1};
    for (size_t i = 0; i < recording->count; i++)
        wanted.commandBufferCount += recording->commands[i].action == SB_CS_BREAK;
    parts *all = recording->prepared =
        sb_allocate(1, sizeof *all + wanted.commandBufferCount * sizeof(VkCommandBuffer), error);
    SB_TRY_MEMORY(all);
    SB_VK_TRY(gpu->vk.AllocateCommandBuffers(gpu->device, &wanted, all->each));
    all->count = wanted.commandBufferCount;
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    for (size_t i = 0, next = 0; i < all->count; i++, next++) {
        SB_VK_TRY(gpu->vk.BeginCommandBuffer(all->each[i], &info));
        add_barrier(gpu, all->each[i], false);
        for (; next < recording->count && recording->commands[next].action != SB_CS_BREAK; next++)
            add_command(gpu, all->each[i], &recording->commands[next]);
        if (i + 1 == all->count)
            add_barrier(gpu, all->each[i], true);
        SB_VK_TRY(gpu->vk.EndCommandBuffer(all->each[i]));
    }
    return SAMEBITS_OK;
}
