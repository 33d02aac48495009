/* Experts that the CPU holds. A second stream copies them to a stage in the CPU's form, while the first
 * computes. A kernel then repacks each to its place: in its matrix's cache, or in the window that all layers
 * share. */
#include "backend/cuda/host.h"
#include "base/memory.h"
#include "quant/panels.h"

#include <stdlib.h>

typedef struct streamed_matrix {
    const sb_weight *weight;
    sb_cuda_matrix matrix; /* with the rows of one expert */
    size_t stage_offset, window_offset;
    const uint8_t *places[SB_MAX_EXPERTS]; /* the host's copy of the matrix's table */
} streamed_matrix;

struct sb_cuda_streaming {
    const sb_cuda_queue *queue;
    cudaStream_t copies;
    cudaEvent_t staged, may_stage;
    uint8_t *stage; /* the window follows it */
    size_t stage_bytes;
    uint8_t *pinned;       /* the CPU's memory, once it is page-locked */
    uint32_t window_layer; /* whose absent experts are all there, or 0 */
    size_t count;
    streamed_matrix matrices[];
};

typedef struct expert_range {
    uint32_t first, end;
} expert_range;

#define FOR_EACH_IN_LAYER(each, self, wanted)                                                                \
    for (streamed_matrix * (each) = (self)->matrices; (each) < (self)->matrices + (self)->count; (each)++)   \
        if ((each)->weight->layer == (wanted))

static size_t panels_bytes(const sb_panels *panels) {
    return sb_scales_offset(panels, panels->count);
}

static size_t block_bytes(const sb_panels *panels) {
    return panels->form.rows * sb_code_bytes(panels->layout);
}

static size_t expert_bytes(const streamed_matrix *own) {
    return own->matrix.rows / SB_SLAB_ROWS * sb_cuda_tile_bytes(&own->matrix);
}

/* The window lies below every cache. */
static bool is_cached(const streamed_matrix *own, uint32_t expert) {
    return own->places[expert] >= own->matrix.slabs;
}

/* The stage mirrors the panels, so it does no harm to copy a neighbour's block too. */
static sb_status stage_experts(const sb_cuda_streaming *self, const streamed_matrix *own,
                               expert_range experts, sb_error *error) {
    const sb_panels *panels = own->weight->panels;
    uint8_t *stage = self->stage + own->stage_offset;
    const size_t each = panels->count / own->weight->experts, first = experts.first * each,
                 end = experts.end * each;
    const size_t start = first * panels->blocks / SB_PLANES * block_bytes(panels),
                 stop = SB_DIVIDE_UP(end * panels->blocks, SB_PLANES) * block_bytes(panels);
    if (stop > start)
        SB_CUDA_TRY(cudaMemcpy2DAsync(stage + start, panels->plane_bytes, panels->data + start,
                                      panels->plane_bytes, stop - start, SB_PLANES, cudaMemcpyHostToDevice,
                                      self->copies));
    const size_t scales = sb_scales_offset(panels, first);
    return sb_cuda_status(cudaMemcpyAsync(stage + scales, panels->data + scales,
                                          (end - first) * panels->scale_bytes, cudaMemcpyHostToDevice,
                                          self->copies),
                          error);
}

static sb_status stage_absent_experts(const sb_cuda_streaming *self, const streamed_matrix *own,
                                      sb_error *error) {
    for (expert_range run = {0}; run.end < own->weight->experts; run.first = ++run.end) {
        while (run.end < own->weight->experts && !is_cached(own, run.end))
            run.end++;
        if (run.end > run.first)
            SB_TRY(stage_experts(self, own, run, error));
    }
    return SAMEBITS_OK;
}

static void launch_repack(const sb_cuda_streaming *self, const streamed_matrix *own,
                          const expert_range *experts) {
    const sb_panels *panels = own->weight->panels;
    const size_t term_blocks = SB_HAS(panels->layout, SB_WIDE_GROUPS) ? SB_WIDE_BLOCKS : SB_SPAN_BLOCKS;
    const sb_cuda_repack op = {.matrix = own->matrix,
                               .slab_bytes = sb_slab_bytes(own->matrix.scaling, own->matrix.planes),
                               .first_expert = experts ? experts->first : 0,
                               .experts = experts ? experts->end - experts->first : own->weight->experts,
                               .skips_cached = !experts,
                               .panels = self->stage + own->stage_offset,
                               .plane_bytes = panels->plane_bytes,
                               .scale_bytes = panels->scale_bytes,
                               .layout = panels->layout,
                               .panel_rows = panels->form.rows,
                               .bytes_an_item = panels->form.bytes_an_item,
                               .blocks = panels->blocks,
                               .block_bytes = (uint32_t)block_bytes(panels),
                               .term_scale_bytes = (uint32_t)sb_scale_bytes(panels->layout, term_blocks)};
    sb_cuda_launch_repack(self->queue, &op);
}

/* NULL stands for all experts that the caches lack. The copies overlap the last run, and the kernels follow
 * it. Other kernels read weights early, but the next run starts with a copy, which keeps them behind these.
 */
static sb_status bring_in(sb_cuda_streaming *self, uint32_t layer, const expert_range *experts,
                          sb_error *error) {
    self->window_layer = 0;
    SB_CUDA_TRY(cudaStreamWaitEvent(self->copies, self->may_stage, 0));
    FOR_EACH_IN_LAYER(own, self, layer)
    SB_TRY(experts ? stage_experts(self, own, *experts, error) : stage_absent_experts(self, own, error));
    SB_CUDA_TRY(cudaEventRecord(self->staged, self->copies));
    SB_CUDA_TRY(cudaStreamWaitEvent(self->queue->stream, self->staged, 0));
    FOR_EACH_IN_LAYER(own, self, layer)
    launch_repack(self, own, experts);
    SB_CUDA_TRY(cudaGetLastError());
    SB_CUDA_TRY(cudaEventRecord(self->may_stage, self->queue->stream));
    self->window_layer = experts ? 0 : layer;
    return SAMEBITS_OK;
}

/* All copies to a GPU share one engine, so a run whose step came second would wait for a whole layer's
 * experts. */
sb_status sb_cuda_let_experts_follow(const sb_cuda_streaming *self, sb_error *error) {
    return self ? sb_cuda_status(cudaEventRecord(self->may_stage, self->queue->stream), error) : SAMEBITS_OK;
}

sb_status sb_cuda_stream(void *handle, uint32_t layer, sb_error *error) {
    sb_cuda_streaming *self = ((sb_cuda_weights *)handle)->streaming;
    return layer == self->window_layer ? SAMEBITS_OK : bring_in(self, layer, NULL, error);
}

static sb_status upload_places(const sb_cuda_streaming *self, const streamed_matrix *own, sb_error *error) {
    return sb_cuda_status(cudaMemcpyAsync((void *)own->matrix.experts, (const void *)own->places,
                                          own->weight->experts * sizeof *own->places, cudaMemcpyHostToDevice,
                                          self->queue->stream),
                          error);
}

sb_status sb_cuda_swap_experts(void *handle, uint32_t layer, uint32_t admitted, uint32_t evicted,
                               sb_error *error) {
    sb_cuda_streaming *self = ((sb_cuda_weights *)handle)->streaming;
    FOR_EACH_IN_LAYER(own, self, layer) {
        const uint8_t *place = own->places[evicted];
        own->places[evicted] = own->places[admitted];
        own->places[admitted] = place;
        SB_TRY(upload_places(self, own, error));
    }
    return bring_in(self, layer, &(expert_range){admitted, admitted + 1}, error);
}

/* ---- Loading ---- */

/* A layer's matrices lie side by side, in the stage and in the window. */
static void lay_out(sb_cuda_streaming *self, size_t *stage_bytes, size_t *window_bytes) {
    for (size_t i = 0; i < self->count; i++) {
        size_t stage = 0, window = 0;
        FOR_EACH_IN_LAYER(own, self, self->matrices[i].weight->layer) {
            own->stage_offset = stage;
            own->window_offset = window;
            stage += SB_ROUND_UP(panels_bytes(own->weight->panels), SB_PLAN_ALIGNMENT);
            window += SB_ROUND_UP((own->weight->experts - own->weight->cached) * expert_bytes(own),
                                  SB_PLAN_ALIGNMENT);
        }
        *stage_bytes = SB_MAX(*stage_bytes, stage);
        *window_bytes = SB_MAX(*window_bytes, window);
    }
}

sb_status sb_cuda_plan_streaming(sb_cuda_weights *loaded, const sb_weights *weights, size_t *bytes,
                                 sb_error *error) {
    size_t count = 0, window_bytes = 0;
    for (sb_id id = 1; id <= weights->count; id++)
        count += sb_weight_of(weights, id)->is_streamed;
    *bytes = 0;
    if (!count)
        return SAMEBITS_OK;
    sb_cuda_streaming *self = loaded->streaming =
        sb_allocate(1, sizeof *self + count * sizeof *self->matrices, error);
    SB_TRY_MEMORY(self);
    self->queue = loaded->queue;
    for (sb_id id = 1; id <= weights->count; id++) {
        const sb_weight *weight = sb_weight_of(weights, id);
        if (!weight->is_streamed)
            continue;
        streamed_matrix *own = &self->matrices[self->count++];
        own->weight = weight;
        own->matrix = loaded->items[id].matrix;
        own->matrix.rows = weight->matrix.rows / weight->experts;
    }
    lay_out(self, &self->stage_bytes, &window_bytes);
    *bytes = self->stage_bytes + window_bytes;
    return SAMEBITS_OK;
}

static sb_status pin(sb_cuda_streaming *self, sb_error *error) {
    const sb_panels *last = self->matrices[self->count - 1].weight->panels;
    uint8_t *first = self->matrices->weight->panels->data;
    const size_t bytes = (size_t)(last->data + panels_bytes(last) - first);
    const cudaError_t result = cudaHostRegister(first, bytes, cudaHostRegisterDefault);
    self->pinned = result == cudaSuccess ? first : NULL;
    const sb_status status = sb_cuda_status(result, NULL);
    if (status != SAMEBITS_OK)
        sb_error_set(error, status,
                     "the %.0f MiB of experts in host memory could not be pinned: %s; use --stream-rows -1",
                     SB_MEBIBYTES(bytes), cudaGetErrorString(result));
    return status;
}

sb_status sb_cuda_start_streaming(sb_cuda_weights *loaded, const sb_weights *weights, sb_error *error) {
    sb_cuda_streaming *self = loaded->streaming;
    self->stage = loaded->memory;
    SB_TRY(pin(self, error));
    SB_CUDA_TRY(cudaStreamCreateWithFlags(&self->copies, cudaStreamNonBlocking));
    SB_CUDA_TRY(cudaEventCreateWithFlags(&self->staged, cudaEventDisableTiming));
    SB_CUDA_TRY(cudaEventCreateWithFlags(&self->may_stage, cudaEventDisableTiming));
    uint32_t layers = 0;
    for (streamed_matrix *own = self->matrices; own < self->matrices + self->count; own++) {
        const sb_cuda_matrix *uploaded = &loaded->items[own->weight - weights->items + 1].matrix;
        const uint8_t *window = self->stage + self->stage_bytes + own->window_offset;
        const uint32_t cached = own->weight->cached;
        own->matrix.slabs = uploaded->slabs;
        own->matrix.experts = uploaded->experts;
        for (uint32_t i = 0; i < own->weight->experts; i++)
            own->places[i] = i < cached ? uploaded->slabs + i * expert_bytes(own)
                                        : window + (i - cached) * expert_bytes(own);
        SB_TRY(upload_places(self, own, error));
        layers = SB_MAX(layers, own->weight->layer);
    }
    for (uint32_t layer = 1; layer <= layers; layer++) {
        expert_range cached = {0};
        FOR_EACH_IN_LAYER(own, self, layer)
        cached.end = own->weight->cached;
        if (cached.end)
            SB_TRY(bring_in(self, layer, &cached, error));
    }
    return sb_cuda_status(cudaStreamSynchronize(self->queue->stream), error);
}

void sb_cuda_end_streaming(sb_cuda_streaming *self) {
    if (!self)
        return;
    if (self->copies) {
        cudaStreamSynchronize(self->copies);
        cudaStreamDestroy(self->copies);
    }
    if (self->staged)
        cudaEventDestroy(self->staged);
    if (self->may_stage)
        cudaEventDestroy(self->may_stage);
    if (self->pinned)
        cudaHostUnregister(self->pinned);
    free(self);
}
