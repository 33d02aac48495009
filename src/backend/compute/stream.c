/* Lists of commands, their submission, and copies to and from the device. */
#include "backend/compute/driver.h"

#include "backend/compute/source.h"
#include "base/memory.h"
#include "base/sizes.h"

#include <stdlib.h>

/* Systems reset a GPU whose submission takes seconds, so a part ends after this many multiply-adds. */
#define PART_PRODUCTS 1e11

sb_status sb_cs_open_stream(sb_cs_stream *stream, sb_cs_gpu *gpu, sb_error *error) {
    stream->gpu = gpu;
    return gpu->driver->open_stream(stream, error);
}

void sb_cs_close_stream(sb_cs_stream *stream) {
    sb_cs_gpu *gpu = stream->gpu;
    if (!gpu)
        return;
    sb_error ignored;
    sb_cs_wait(stream, &ignored);
    sb_cs_discard(stream, &stream->transfer);
    sb_cs_free(gpu, &stream->staging);
    gpu->driver->close_stream(stream);
}

sb_status sb_cs_submit(sb_cs_stream *stream, const sb_cs_recording *recording, sb_error *error) {
    stream->busy = true;
    return stream->gpu->driver->submit(stream, recording, error);
}

sb_status sb_cs_wait(sb_cs_stream *stream, sb_error *error) {
    if (stream->busy)
        SB_TRY(stream->gpu->driver->wait(stream, error));
    stream->busy = false;
    return SAMEBITS_OK;
}

void sb_cs_discard(sb_cs_stream *stream, sb_cs_recording *recording) {
    if (recording->prepared)
        stream->gpu->driver->discard(stream, recording);
    free(recording->commands);
    *recording = (sb_cs_recording){0};
}

sb_cs_recorder sb_cs_begin(sb_cs_stream *stream, sb_cs_recording *recording, sb_error *error) {
    sb_cs_discard(stream, recording);
    return (sb_cs_recorder){.stream = stream, .recording = recording, .error = error};
}

sb_status sb_cs_end(sb_cs_recorder *recorder) {
    sb_cs_stream *stream = recorder->stream;
    if (recorder->status == SAMEBITS_OK)
        recorder->status = sb_cs_compile_pipelines(stream->gpu, recorder->recording, recorder->error);
    if (recorder->status == SAMEBITS_OK && stream->gpu->driver->prepare)
        recorder->status = stream->gpu->driver->prepare(stream, recorder->recording, recorder->error);
    if (recorder->status != SAMEBITS_OK)
        sb_cs_discard(stream, recorder->recording);
    return recorder->status;
}

sb_status sb_cs_run_now(sb_cs_recorder *recorder) {
    SB_TRY(sb_cs_end(recorder));
    SB_TRY(sb_cs_submit(recorder->stream, recorder->recording, recorder->error));
    return sb_cs_wait(recorder->stream, recorder->error);
}

static void append(sb_cs_recorder *recorder, const sb_cs_command *command) {
    sb_cs_recording *recording = recorder->recording;
    if (recorder->status != SAMEBITS_OK)
        return;
    if (sb_reserve(&recording->commands, &recording->capacity, recording->count + 1, sizeof *command,
                   recorder->error))
        recording->commands[recording->count++] = *command;
    else
        recorder->status = SAMEBITS_ERROR_MEMORY;
}

void sb_cs_barrier(sb_cs_recorder *recorder) {
    const bool full = recorder->products >= PART_PRODUCTS;
    append(recorder, &(sb_cs_command){.action = full ? SB_CS_BREAK : SB_CS_BARRIER});
    if (full)
        recorder->products = 0;
}

void sb_cs_copy(sb_cs_recorder *recorder, sb_cs_place from, sb_cs_place to, size_t bytes) {
    if (bytes)
        append(recorder, &(sb_cs_command){SB_CS_COPY, bytes, .from = from, .to = to});
}

void sb_cs_clear(sb_cs_recorder *recorder, sb_cs_place place, size_t bytes) {
    if (bytes)
        append(recorder, &(sb_cs_command){SB_CS_CLEAR, bytes, .to = place});
}

void sb_cs_dispatch(sb_cs_recorder *recorder, sb_cs_kernel kernel, const void *arguments, size_t bytes,
                    uint32_t across, uint32_t rows) {
    sb_cs_gpu *gpu = recorder->stream->gpu;
    if (recorder->status != SAMEBITS_OK || !across || !rows)
        return;
    const uint32_t layers = SB_DIVIDE_UP(rows, SB_CS_LONGEST_AXIS);
    sb_cs_command command = {SB_CS_DISPATCH, bytes, .shader = kernel.shader,
                             .grid = {across, SB_DIVIDE_UP(rows, layers), layers}};
    memcpy(command.arguments, arguments, bytes);
    sb_cs_variant variant = {.kernel = kernel};
    void *buffers[SB_CS_MOST_ADDRESSES];
    if (gpu->sources)
        variant.bindings = sb_cs_bind(gpu, kernel.shader, command.arguments, buffers);
    if (across <= gpu->widest_grid)
        recorder->status = sb_cs_find_pipeline(gpu, &variant, (uint64_t)across * rows,
                                               &command.pipeline_number, recorder->error);
    else
        recorder->status =
            SB_FAIL(recorder->error, UNSUPPORTED,
                    "the model's rows are too wide for this %s device; use --device cpu", gpu->driver->name);
    append(recorder, &command);
}

sb_status sb_cs_reserve_staging(sb_cs_stream *stream, size_t bytes, sb_error *error) {
    if (stream->staging.mapped && bytes <= stream->staging.bytes)
        return SAMEBITS_OK;
    sb_cs_free(stream->gpu, &stream->staging);
    return sb_cs_allocate(stream->gpu, bytes, true, "copies to and from the GPU", &stream->staging, error);
}

sb_status sb_cs_upload(sb_cs_stream *stream, const void *data, size_t bytes, sb_cs_place to,
                       sb_error *error) {
    SB_TRY(sb_cs_reserve_staging(stream, bytes, error));
    memcpy(stream->staging.mapped, data, bytes);
    sb_cs_recorder recorder = sb_cs_begin(stream, &stream->transfer, error);
    sb_cs_copy(&recorder, sb_cs_place_in(&stream->staging, 0), to, bytes);
    return sb_cs_run_now(&recorder);
}

sb_status sb_cs_download(sb_cs_stream *stream, sb_cs_place from, size_t bytes, sb_error *error) {
    SB_TRY(sb_cs_reserve_staging(stream, bytes, error));
    sb_cs_recorder recorder = sb_cs_begin(stream, &stream->transfer, error);
    sb_cs_copy(&recorder, from, sb_cs_place_in(&stream->staging, 0), bytes);
    return sb_cs_run_now(&recorder);
}
