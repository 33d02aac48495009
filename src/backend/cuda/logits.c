/* What happens to a step's logits on the GPU: drawing tokens from them, and keeping rows for the host. */
#include "backend/cuda/launcher.h"

static launcher launcher_of(const sb_cuda_executable *executable) {
    return (launcher){
        .executable = executable, .program = executable->common.program, .queue = executable->weights->queue};
}

/* A copy from memory that is not pinned has read it by the time that the call returns. */
static sb_status upload(const launcher *self, sb_id buffer, const void *items, size_t bytes,
                        sb_error *error) {
    if (bytes)
        SB_CUDA_TRY(cudaMemcpyAsync(address_of(self, buffer), items, bytes, cudaMemcpyHostToDevice,
                                    self->queue->stream));
    return SAMEBITS_OK;
}

sb_status sb_cuda_draw(void *handle, const sb_draws *draws, sb_error *error) {
    const launcher self = launcher_of(handle);
    SB_TRY(upload(&self, draws->draws_buffer, draws->draws, draws->count * sizeof(sb_draw), error));
    SB_TRY(upload(&self, draws->adjustments_buffer, draws->adjustments,
                  draws->adjustments_length * sizeof(sb_adjustment), error));
    const sb_cuda_draws op = {.logits = rows_of(&self, draws->logits),
                              .tokens = rows_of(&self, draws->tokens),
                              .draws = (const sb_draw *)address_of(&self, draws->draws_buffer),
                              .adjustments =
                                  (const sb_adjustment *)address_of(&self, draws->adjustments_buffer),
                              .width = buffer_of(&self, draws->logits)->width,
                              .count = draws->count};
    sb_cuda_launch_draws(self.queue, &op);
    return sb_cuda_status(cudaGetLastError(), error);
}

void sb_cuda_free_aside(sb_cuda_aside *aside) {
    if (aside->stream)
        cudaStreamDestroy(aside->stream);
    cudaFree(aside->on_gpu);
    cudaFreeHost(aside->on_host);
    *aside = (sb_cuda_aside){0};
}

static sb_status enlarge(sb_cuda_aside *aside, size_t capacity, sb_error *error) {
    sb_cuda_free_aside(aside);
    SB_CUDA_TRY(cudaStreamCreateWithFlags(&aside->stream, cudaStreamNonBlocking));
    SB_CUDA_TRY(cudaMallocHost(&aside->on_host, capacity));
    /* The KV cache may have taken all memory, which must cost only the overlap. */
    if (sb_cuda_status(cudaMalloc((void **)&aside->on_gpu, capacity), NULL) != SAMEBITS_OK)
        aside->on_gpu = NULL;
    aside->capacity = capacity;
    return SAMEBITS_OK;
}

sb_status sb_cuda_set_aside(void *handle, sb_id buffer, uint32_t first_row, uint32_t rows, sb_error *error) {
    const launcher self = launcher_of(handle);
    sb_cuda_aside *aside = &((sb_cuda_executable *)handle)->aside;
    const size_t bytes = sb_gpu_rows_bytes(self.program, buffer, rows);
    /* Pinning memory takes milliseconds, so there is room to grow. */
    if (bytes > aside->capacity)
        SB_TRY(enlarge(aside, SB_MIN(2 * bytes, self.executable->common.buffers[buffer - 1].bytes), error));
    aside->bytes = bytes;
    const uint8_t *first = address_of(&self, buffer) + sb_gpu_rows_bytes(self.program, buffer, first_row);
    return sb_cuda_status(cudaMemcpyAsync(aside->on_gpu ? aside->on_gpu : aside->on_host, first, bytes,
                                          aside->on_gpu ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost,
                                          self.queue->stream),
                          error);
}

sb_status sb_cuda_read_aside(void *handle, sb_id buffer, const void **data, sb_error *error) {
    (void)buffer;
    const sb_cuda_aside *aside = &((const sb_cuda_executable *)handle)->aside;
    *data = aside->on_host;
    if (aside->on_gpu)
        SB_CUDA_TRY(cudaMemcpyAsync(aside->on_host, aside->on_gpu, aside->bytes, cudaMemcpyDeviceToHost,
                                    aside->stream));
    return sb_cuda_status(cudaStreamSynchronize(aside->stream), error);
}
