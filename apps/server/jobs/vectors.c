/* Batches the inputs of many requests for an embedder, and gives each request its vectors. */
#include "server/jobs/vectors.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>

typedef struct input_origin {
    vector_job *owner;
    size_t index;
} input_origin;

bool vector_batch_create(served_model *model, samebits_error *error) {
    const size_t rows = model->embedder_info.batch_rows;
    vector_batch *batch = &model->batch;
    batch->inputs = sb_allocate(rows, sizeof *batch->inputs, error);
    batch->origins = sb_allocate(rows, sizeof *batch->origins, error);
    batch->vectors = sb_allocate(rows, model->embedder_info.width * sizeof(float), error);
    return batch->inputs && batch->origins && batch->vectors;
}

typedef struct filling {
    size_t count, rows;
} filling;

/* The first input of a batch gets in, however long. */
static bool add_input(vector_batch *batch, vector_job *self, size_t most_rows, filling *filled) {
    if (self->batched == self->count)
        return false;
    const samebits_embed_input input = self->inputs[self->batched];
    const size_t needed = input.token_count ? input.token_count : 1;
    if (filled->count && filled->rows + needed > most_rows)
        return false;
    filled->rows += needed;
    batch->inputs[filled->count] = input;
    batch->origins[filled->count++] = (input_origin){self, self->batched++};
    return true;
}

/* The oldest requests get half of the batch, and then all take turns, an input at a time. With turns alone
 * they would all end together, and the device would wait for their clients. */
static size_t fill_batch(served_model *model) {
    const size_t rows = model->embedder_info.batch_rows;
    filling filled = {0};
    for (job *work = model->jobs; work;)
        if (!add_input(&model->batch, (vector_job *)work, rows / 2, &filled))
            work = ((vector_job *)work)->batched == ((vector_job *)work)->count ? work->next : NULL;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (job *work = model->jobs; work; work = work->next)
            has_grown |= add_input(&model->batch, (vector_job *)work, rows, &filled);
    }
    return filled.count;
}

/* A batch that one input spoils is run again in halves, so that only its request fails. */
static samebits_status run_inputs(served_model *model, size_t first, size_t count, samebits_error *error) {
    const vector_batch *batch = &model->batch;
    const size_t width = model->embedder_info.width;
    const samebits_status status =
        samebits_embedder_run(model->embedder, batch->inputs + first, count, batch->vectors, error);
    if (status && status != SAMEBITS_ERROR_DEVICE && count > 1) {
        run_inputs(model, first, count / 2, error);
        return run_inputs(model, first + count / 2, count - count / 2, error);
    }
    for (size_t i = 0; i < count; i++) {
        const input_origin origin = batch->origins[first + i];
        if (status)
            origin.owner->work.error = *error;
        else
            memcpy(origin.owner->vectors + origin.index * width, batch->vectors + i * width,
                   width * sizeof(float));
    }
    return status;
}

static samebits_status step(served_model *model, samebits_error *error) {
    return run_inputs(model, 0, fill_batch(model), error);
}

static bool tend(job *work) {
    const vector_job *self = (vector_job *)work;
    return work->cancelled || work->error.status || self->batched == self->count;
}

static bool busy(const served_model *model) {
    return model->jobs != NULL;
}

const job_runner vector_runner = {tend, busy, .step = step};

/* ---- The connection's half ---- */

void vectors_release(job *work) {
    vector_job *self = (vector_job *)work;
    for (size_t i = 0; i < self->count; i++)
        (self->is_encoded[i] ? samebits_free : free)(self->inputs[i].tokens);
    samebits_free(self->frame.tokens);
    samebits_free(self->query.tokens);
    free(self->inputs);
    free(self->is_encoded);
    free(self->vectors);
}

size_t vectors_count_tokens(const vector_job *self) {
    size_t tokens = 0;
    for (size_t i = 0; i < self->count; i++)
        tokens += self->inputs[i].token_count;
    return tokens;
}

/* IEEE 754 fixes each of these steps, so the bits are the same on every host. */
void vectors_shorten(vector_job *self, size_t index) {
    const samebits_embedder_info *info = &self->work.model->embedder_info;
    float *vector = self->vectors + index * info->width;
    const size_t width = self->kept_width;
    if (info->normalized ? width == info->width : !self->wants_unit)
        return;
    double squares = 0;
    for (size_t i = 0; i < width; i++)
        squares += (double)vector[i] * vector[i];
    const double length = sqrt(squares);
    for (size_t i = 0; length > 0 && i < width; i++)
        vector[i] = (float)(vector[i] / length);
}

/* It compares pointers into one array of scores, so that ties go to the lower index. */
static int best_first(const void *first, const void *second) {
    const float *a = *(const float *const *)first, *b = *(const float *const *)second;
    if (*a != *b)
        return *a > *b ? -1 : 1;
    return SB_COMPARE(a, b);
}

void vectors_rank(const vector_job *self, const float **ranked) {
    for (size_t i = 0; i < self->count; i++)
        ranked[i] = &self->vectors[i];
    qsort(ranked, self->count, sizeof *ranked, best_first);
}
