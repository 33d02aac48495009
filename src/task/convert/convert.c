/* Re-encodes a model as one GGUF file, a few rows at a time. */
#include "base/fpu.h"
#include "base/memory.h"
#include "base/os/parallel.h"
#include "base/sizes.h"
#include "format/gguf/write.h"
#include "model/family.h"
#include "quant/reencode.h"
#include "task/convert/column_scales.h"
#include "task/convert/plan.h"
#include "task/convert/tower.h"

#include <stdatomic.h>
#include <stdlib.h>

#define CHUNK_WEIGHTS (1U << 21)

typedef struct conversion {
    const sb_source *source;
    sb_source *view; /* if set, the source is this view of the file */
    sb_source *layout;
    samebits_convert_options options;
    sb_output output;
    sb_column_scales column_scales;
    uint64_t weights_done;
    uint64_t weights_total;
    sb_error *error;
} conversion;

typedef struct chunk {
    const sb_matrix *from;
    const sb_matrix *to;
    uint32_t first_row;
    float *values;
    uint8_t *blocks;
    uint16_t *row_scales; /* of the whole tensor */
    atomic_bool not_finite;
    atomic_bool overflowed;
} chunk;

static void encode_row(void *context, size_t index) {
    chunk *work = context;
    const uint32_t row = work->first_row + (uint32_t)index;
    const sb_row_fault fault =
        sb_reencode_row(work->from, row, work->to, work->values + index * work->from->columns,
                        work->blocks + index * work->to->row_stride, &work->row_scales[row]);
    if (fault == SB_ROW_NOT_FINITE)
        work->not_finite = true;
    if (fault == SB_ROW_TOO_LARGE)
        work->overflowed = true;
}

static sb_status advance(conversion *job, uint64_t weights) {
    const samebits_convert_options *options = &job->options;
    job->weights_done += weights;
    if (options->progress &&
        !options->progress(options->progress_context, job->weights_done, job->weights_total))
        return SB_FAIL(job->error, CANCELLED, "the conversion was cancelled; %s was not written",
                       job->output.path);
    return sb_output_check(&job->output, job->error);
}

static sb_status write_chunks(conversion *job, const char *name, chunk *work, uint32_t chunk_rows) {
    const sb_matrix *to = work->to;
    for (; work->first_row < to->rows; work->first_row += chunk_rows) {
        const uint32_t rows = SB_MIN(chunk_rows, to->rows - work->first_row);
        sb_parallel_for(job->options.threads, rows, encode_row, work);
        if (work->not_finite)
            return SB_FAIL(job->error, NUMERIC,
                           "%s: the tensor %s holds a NaN or an infinity; get a sound copy",
                           sb_source_path(job->source), name);
        if (work->overflowed)
            return SB_FAIL(job->error, NUMERIC,
                           "%s: the tensor %s holds a weight too large for %s; run the model unconverted",
                           sb_source_path(job->source), name, to->encoding->name);
        sb_output_write(&job->output, work->blocks, rows * to->row_stride);
        sb_matrix_evict(work->from, work->first_row, rows);
        SB_TRY(advance(job, (uint64_t)rows * to->columns));
    }
    sb_gguf_end_tensor(&job->output, to, work->row_scales);
    return SAMEBITS_OK;
}

static sb_status write_tensor(conversion *job, const sb_tensor *from, const sb_matrix *to) {
    const uint32_t chunk_rows = SB_MIN(SB_DIVIDE_UP(CHUNK_WEIGHTS, to->columns), to->rows);
    chunk work = {
        .from = &from->matrix,
        .to = to,
        .values = sb_allocate(chunk_rows, to->columns * sizeof(float), job->error),
        .blocks = sb_allocate(chunk_rows, to->row_stride, job->error),
        .row_scales = sb_allocate(to->rows, sizeof(uint16_t), job->error),
    };
    const sb_status status = work.values && work.blocks && work.row_scales
                                 ? write_chunks(job, from->name, &work, chunk_rows)
                                 : SAMEBITS_ERROR_MEMORY;
    free(work.values);
    free(work.blocks);
    free(work.row_scales);
    return status;
}

static sb_status write_file(conversion *job) {
    SB_TRY(sb_gguf_write_header(&job->output, job->layout, job->error));
    for (size_t i = 0; sb_source_tensor_at(job->source, i); i++) {
        const sb_tensor *from = sb_source_tensor_at(job->source, i);
        sb_matrix to = sb_source_tensor_at(job->layout, i)->matrix;
        if (to.encoding->has_column_scales)
            SB_TRY(
                sb_column_scales_find(&job->column_scales, job->source, from, &to.column_scales, job->error));
        SB_TRY(write_tensor(job, from, &to));
    }
    return SAMEBITS_OK;
}

static sb_status convert(conversion *job, const char *path) {
    const sb_source *file = job->source;
    SB_TRY(sb_source_refuse_output(file, path, job->error));
    SB_TRY(sb_output_check_ending(path, ".gguf", job->error));
    const sb_recipe *recipe;
    SB_TRY(sb_recipe_named(job->options.type ? job->options.type : "f16", &recipe, job->error));
    const sb_family *family = sb_family_of(file);
    if (job->options.part)
        SB_TRY(sb_view_tower(file, job->options.part, &job->view, job->error));
    else if (family && family->view)
        SB_TRY(family->view(file, &job->view, job->error));
    job->source = job->view ? job->view : file;
    SB_TRY(sb_plan_conversion(job->source, recipe, job->layout, job->error));
    const sb_tensor *tensor;
    for (size_t i = 0; (tensor = sb_source_tensor_at(job->source, i)) != NULL; i++)
        job->weights_total += (uint64_t)tensor->matrix.rows * tensor->matrix.columns;
    SB_TRY(sb_output_open(&job->output, path, job->error));
    const sb_status status = sb_source_vouch_with_settings(
        file, sb_source_vouch(job->source, write_file(job), job->error), job->error);
    return sb_output_close(&job->output, status, job->error);
}

samebits_status samebits_convert(const samebits_file *file, const char *output_path,
                                 const samebits_convert_options *options, samebits_error *error) {
    if (!file || !output_path || !output_path[0])
        return SB_FAIL(error, ARGUMENT, "a conversion needs a model file and an output path");
    conversion job = {.source = file, .error = error};
    SB_TRY(sb_read_options(&job.options, sizeof job.options, options, error));
    if (!job.options.threads)
        job.options.threads = sb_available_cores();
    SB_TRY(sb_source_create(output_path, &job.layout, error));
    sb_status status;
    SB_WITH_DEFAULT_FPU(status = convert(&job, output_path));
    free(job.column_scales.halves);
    sb_source_free(job.layout);
    sb_source_free(job.view);
    return status;
}
