/* Pipelines, each compiled when a recording first needs it. A driver takes up to a second for one, so a
 * recording's are compiled side by side. */
#include "backend/compute/driver.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdatomic.h>

#define MOST_COMPILERS 16U
#define COMPILER_STACK_BYTES ((size_t)8 << 20) /* a driver may count on a main thread's */

static sb_status find_or_add(sb_cs_gpu *gpu, const sb_cs_variant *variant, size_t *number, sb_error *error) {
    for (*number = 0; *number < gpu->pipeline_count; ++*number)
        if (memcmp(&gpu->pipelines[*number].variant, variant, sizeof *variant) == 0)
            return SAMEBITS_OK;
    SB_TRY_MEMORY(sb_reserve(&gpu->pipelines, &gpu->pipeline_capacity, gpu->pipeline_count + 1,
                             sizeof *gpu->pipelines, error));
    gpu->pipelines[gpu->pipeline_count++] = (sb_cs_pipeline){.variant = *variant};
    return SAMEBITS_OK;
}

sb_status sb_cs_find_pipeline(sb_cs_gpu *gpu, const sb_cs_variant *variant, uint64_t workgroups,
                              size_t *number, sb_error *error) {
    sb_lock(&gpu->lock);
    const sb_status status = find_or_add(gpu, variant, number, error);
    if (status == SAMEBITS_OK)
        gpu->pipelines[*number].most_workgroups = SB_MAX(gpu->pipelines[*number].most_workgroups, workgroups);
    sb_unlock(&gpu->lock);
    return status;
}

static sb_status compile(sb_cs_gpu *gpu, sb_cs_pipeline *pipeline, sb_error *error) {
    SB_TRY(gpu->driver->create_pipeline(gpu, &pipeline->variant, &pipeline->handle, error));
    pipeline->compiled = true;
    return SAMEBITS_OK;
}

static void destroy(sb_cs_gpu *gpu, sb_cs_pipeline *pipeline) {
    if (pipeline->compiled)
        gpu->driver->destroy_pipeline(gpu, pipeline->handle);
    pipeline->compiled = false;
}

typedef struct batch {
    sb_cs_gpu *gpu;
    sb_cs_pipeline *pipelines[4 * MOST_COMPILERS];
    size_t count;
    atomic_size_t taken;
    atomic_bool failed;
} batch;

static void *compile_some(void *argument) {
    batch *work = argument;
    for (size_t i; !work->failed && (i = work->taken++) < work->count;)
        if (compile(work->gpu, work->pipelines[i], NULL) != SAMEBITS_OK)
            work->failed = true;
    return NULL;
}

static void list_missing(const sb_cs_recording *recording, batch *work) {
    for (size_t i = 0; i < recording->count && work->count < SB_COUNT(work->pipelines); i++) {
        if (recording->commands[i].action != SB_CS_DISPATCH)
            continue;
        sb_cs_pipeline *pipeline = &work->gpu->pipelines[recording->commands[i].pipeline_number];
        size_t place = 0;
        while (place < work->count && work->pipelines[place] != pipeline)
            place++;
        if (!pipeline->compiled && place == work->count)
            work->pipelines[work->count++] = pipeline;
    }
}

/* WebGPU may tell a failure to the wrong thread, so after one nothing is kept. */
static void compile_side_by_side(sb_cs_gpu *gpu, const sb_cs_recording *recording) {
    batch work = {.gpu = gpu};
    list_missing(recording, &work);
    const size_t wanted = SB_MIN(SB_MIN(gpu->compilers, MOST_COMPILERS), work.count);
    pthread_attr_t attributes;
    if (wanted < 2 || pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, COMPILER_STACK_BYTES);
    pthread_t helpers[MOST_COMPILERS];
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&helpers[started], &attributes, compile_some, &work) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    compile_some(&work);
    while (started)
        pthread_join(helpers[--started], NULL);
    for (size_t i = 0; work.failed && i < work.count; i++)
        destroy(gpu, work.pipelines[i]);
}

static sb_status compile_in_turn(sb_cs_gpu *gpu, sb_cs_recording *recording, sb_error *error) {
    for (size_t i = 0; i < recording->count; i++) {
        sb_cs_command *command = &recording->commands[i];
        if (command->action != SB_CS_DISPATCH)
            continue;
        sb_cs_pipeline *pipeline = &gpu->pipelines[command->pipeline_number];
        if (!pipeline->compiled)
            SB_TRY(compile(gpu, pipeline, error));
        command->pipeline = pipeline->handle;
    }
    return SAMEBITS_OK;
}

sb_status sb_cs_compile_pipelines(sb_cs_gpu *gpu, sb_cs_recording *recording, sb_error *error) {
    sb_lock(&gpu->lock);
    compile_side_by_side(gpu, recording);
    const sb_status status = compile_in_turn(gpu, recording, error);
    sb_unlock(&gpu->lock);
    return status;
}

void sb_cs_forget_pipelines(sb_cs_gpu *gpu) {
    while (gpu->pipeline_count)
        destroy(gpu, &gpu->pipelines[--gpu->pipeline_count]);
}
