#include "task/tile_encoder.h"

#include "base/memory.h"
#include "base/os/clock.h"
#include "base/os/parallel.h"

#include <stdlib.h>

/* Pictures of like sizes then share one program. */
#define ROW_UNIT 64U

/* A thread takes so many rows at a time. */
#define PIECE_ROWS 64U

static sb_status compile(sb_tile_encoder *encoder, sb_vision *vision, sb_device *device, uint32_t rows,
                         sb_error *error) {
    const sb_tower *tower = &vision->tower;
    sb_runner *runner = &encoder->runner;
    if (!vision->loaded.device)
        SB_TRY(sb_load_weights(&vision->loaded, device, &tower->weights, error));
    const uint32_t patches = rows * sb_square_patches(tower), pages = SB_DIVIDE_UP(patches, SB_BLOCK_KEYS);
    const sb_limits limits = {.rows = patches, .outputs = rows, .pages = pages, .page_entries = pages};
    sb_builder builder = sb_runner_record(runner, &tower->weights, limits, error);
    const sb_tower_pass pass = encoder->pass = sb_tower_record(tower, &builder);
    SB_TRY(sb_runner_compile(runner, &vision->loaded, &builder));
    if (pass.positions)
        SB_TRY_MEMORY(encoder->positions = sb_allocate(
                          patches, sb_runner_stride(runner, pass.positions) * sizeof(float), error));
    const size_t floats = SB_MAX(patches * sb_runner_stride(runner, pass.patches),
                                 pass.projection_op ? rows * sb_runner_stride(runner, pass.merged[0]) : 0);
    SB_TRY_MEMORY(encoder->staged = sb_allocate(floats, sizeof(float), error));
    return SAMEBITS_OK;
}

sb_status sb_tile_encoder_open(sb_tile_encoder *encoder, const sb_model *model, uint32_t rows,
                               sb_error *error) {
    if (sb_runner_fits(&encoder->runner, (sb_limits){.outputs = rows}))
        return SAMEBITS_OK;
    sb_tile_encoder_close(encoder);
    rows = model->vision->tower.tile_side ? rows : SB_ROUND_UP(rows, ROW_UNIT);
    const sb_status status = compile(encoder, model->vision, model->device, rows, error);
    if (status != SAMEBITS_OK)
        sb_tile_encoder_close(encoder);
    return sb_source_vouch(model->vision->source, status, error);
}

void sb_tile_encoder_close(sb_tile_encoder *encoder) {
    sb_runner_release(&encoder->runner);
    free(encoder->staged);
    free(encoder->positions);
    encoder->staged = encoder->positions = NULL;
    encoder->next_op = 0;
}

/* The host's work on one tile, which threads share by rows. */
typedef struct tile_job {
    sb_tile_encoder *encoder;
    const sb_tower *tower;
    const sb_tiles *tiles;
    uint32_t tile, threads;
    sb_grid patches;
    sb_row_view from;
    float *to;
    uint32_t count;
    void (*work)(const struct tile_job *job, uint32_t row);
} tile_job;

static void work_on_piece(void *context, size_t piece) {
    const tile_job *job = context;
    for (uint32_t row = (uint32_t)piece * PIECE_ROWS; row < SB_MIN((piece + 1) * PIECE_ROWS, job->count);
         row++)
        job->work(job, row);
}

static void for_each_row(tile_job job, uint32_t count, void (*work)(const tile_job *job, uint32_t row)) {
    job.count = count;
    job.work = work;
    sb_parallel_for(job.threads, SB_DIVIDE_UP(count, PIECE_ROWS), work_on_piece, &job);
}

static void stage_patch(const tile_job *job, uint32_t row) {
    const sb_tile_encoder *encoder = job->encoder;
    const sb_runner *runner = &encoder->runner;
    const sb_tower_kind *kind = job->tower->kind;
    const sb_patch_place place = sb_patch_place_of(job->tower, job->patches, row);
    uint32_t *coordinates = runner->coordinates + (size_t)row * SB_ROPE_AXES;
    coordinates[kind->x_first] = place.y;
    coordinates[!kind->x_first] = place.x;
    sb_patch_write(job->tower, job->tiles, job->tile, place,
                   encoder->staged + row * sb_runner_stride(runner, encoder->pass.patches));
    if (kind->write_position)
        kind->write_position(job->tower, job->patches, place,
                             encoder->positions + row * sb_runner_stride(runner, encoder->pass.positions));
}

static void finish_pool(const sb_tower *tower, float *sums) {
    const float *bias = sb_vector_of(&tower->weights, tower->pool_bias),
                *gain = sb_vector_of(&tower->weights, tower->pool_gain);
    for (uint32_t i = 0; i < tower->width; i++)
        sums[i] = sb_flush((sums[i] * tower->pool_scale - (bias ? bias[i] : 0.0f)) * (gain ? gain[i] : 1.0f));
}

/* Joins or adds up a square's patches, line by line. */
static void merge_square(const tile_job *job, uint32_t row) {
    const sb_tower *tower = job->tower;
    const uint32_t side = tower->merged_side, columns = job->patches.columns / side;
    float *merged =
        job->encoder->staged + row * sb_runner_stride(&job->encoder->runner, job->encoder->pass.merged[0]);
    for (uint32_t i = 0; i < side * side; i++) {
        const sb_patch_place place = {row % columns * side + i % side, row / columns * side + i / side};
        const float *patch = sb_view_row(job->from, sb_patch_row_of(tower, job->patches, place));
        if (!i || !tower->kind->pools)
            memcpy(merged + (size_t)i * tower->width, patch, tower->width * sizeof *merged);
        else
            for (uint32_t column = 0; column < tower->width; column++)
                merged[column] += patch[column];
    }
    if (tower->kind->pools)
        finish_pool(tower, merged);
}

static void clear_result(const tile_job *job, uint32_t row) {
    memset(job->to + (size_t)row * job->tower->output_width, 0, job->tower->output_width * sizeof(float));
}

static void copy_result(const tile_job *job, uint32_t row) {
    const size_t width = job->tower->output_width;
    memcpy(job->to + row * width, sb_view_row(job->from, row), width * sizeof(float));
}

static sb_status begin_tile(tile_job job, sb_error *error) {
    sb_runner *runner = &job.encoder->runner;
    const sb_tower_pass *pass = &job.encoder->pass;
    const uint32_t patches = sb_grid_size(job.patches), rows = patches / sb_square_patches(job.tower);
    sb_sequence_rows whole = sb_whole_sequence(patches);
    whole.outputs = rows;
    sb_runner_begin_step(runner);
    sb_runner_add(runner, whole);
    for_each_row(job, patches, stage_patch);
    SB_TRY(sb_runner_write(runner, pass->patches, patches, job.encoder->staged, error));
    if (pass->positions)
        SB_TRY(sb_runner_write(runner, pass->positions, patches, job.encoder->positions, error));
    return SAMEBITS_OK;
}

static sb_status run_tower(tile_job job, sb_error *error) {
    const sb_runner *runner = &job.encoder->runner;
    const sb_tower_pass *pass = &job.encoder->pass;
    const uint32_t patches = sb_grid_size(job.patches), rows = patches / sb_square_patches(job.tower);
    const size_t first_op = job.encoder->next_op;
    job.encoder->next_op = 0;
    if (first_op < pass->projection_op)
        SB_TRY(sb_runner_run(runner, first_op, pass->projection_op, error));
    for (size_t i = 0; pass->projection_op && i < job.tower->projector_count; i++) {
        SB_TRY(sb_runner_view(runner, pass->encoded[i], patches, &job.from, error));
        for_each_row(job, rows, merge_square);
        SB_TRY(sb_runner_write(runner, pass->merged[i], rows, job.encoder->staged, error));
    }
    SB_TRY(sb_runner_run(runner, SB_MAX(first_op, pass->projection_op), SB_LAST_OP, error));
    /* Fresh memory gets its pages when first written, which can happen while a GPU works. */
    for_each_row(job, rows * job.tower->projector_count, clear_result);
    for (size_t i = 0; i < job.tower->projector_count;
         i++, job.to += (size_t)rows * job.tower->output_width) {
        SB_TRY(sb_runner_view(runner, pass->rows[i], rows, &job.from, error));
        for_each_row(job, rows, copy_result);
    }
    return SAMEBITS_OK;
}

static sb_status resume(tile_job *job, sb_tile_encoder *encoder, const sb_model *model, const sb_tiles *tiles,
                        uint32_t tile, sb_error *error) {
    const sb_tower *tower = &model->vision->tower;
    *job = (tile_job){
        encoder, tower, tiles, tile, model->device->threads, .patches = sb_tile_patches(tower, tiles)};
    SB_TRY(
        sb_tile_encoder_open(encoder, model, sb_grid_size(job->patches) / sb_square_patches(tower), error));
    return encoder->next_op ? SAMEBITS_OK : begin_tile(*job, error);
}

sb_status sb_advance_tile(sb_tile_encoder *encoder, const sb_model *model, const sb_tiles *tiles,
                          uint32_t tile, double deadline, bool *is_near_end, sb_error *error) {
    tile_job job;
    SB_TRY(resume(&job, encoder, model, tiles, tile, error));
    const size_t end =
        encoder->pass.projection_op ? encoder->pass.projection_op : encoder->runner.program.op_count - 1;
    for (bool has_time = true; has_time && encoder->next_op < end; has_time = sb_seconds() < deadline) {
        SB_TRY(sb_runner_run(&encoder->runner, encoder->next_op, encoder->next_op + 1, error));
        encoder->next_op++;
    }
    *is_near_end = encoder->next_op == end;
    return SAMEBITS_OK;
}

sb_status sb_encode_tile(sb_tile_encoder *encoder, const sb_model *model, const sb_tiles *tiles,
                         uint32_t tile, float *rows, sb_error *error) {
    tile_job job;
    sb_status status = resume(&job, encoder, model, tiles, tile, error);
    job.to = rows;
    if (status == SAMEBITS_OK)
        status = run_tower(job, error);
    return sb_source_vouch(model->vision->source, status, error);
}
