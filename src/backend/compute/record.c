/* A shape's commands, and the ops that have one shader each. */
#include "backend/compute/record.h"
#include "program/adapters.h"

/* A GPU needs about this many workgroups to be busy. With fewer rows, several divide each row, though for a
 * norm each must measure all of it.
 */
#define BUSY_WORKGROUPS 2048U

static uint32_t column_groups(uint32_t width) {
    return SB_DIVIDE_UP(width, SB_CS_ROW_THREADS);
}

static uint32_t span_groups(uint32_t width, uint32_t rows, sb_norm_kind norm) {
    const uint32_t spans = SB_DIVIDE_UP(width, SB_SPAN);
    return norm == SB_NORM_NONE ? spans : SB_MIN(spans, 1 + BUSY_WORKGROUPS / (rows + 1));
}

static void sb_cs_record_gather(sb_cs_pass *pass, const sb_gather_op *op) {
    const sb_weight *table = sb_weight_of(pass->program->weights, op->table);
    sb_cs_gather arguments = {.step = pass->step,
                              .column_scales = sb_cs_weight_address(pass, table->column_scales),
                              .addend = sb_cs_rows_of(pass, op->addend),
                              .result = sb_cs_rows_of(pass, op->output),
                              .rows = pass->shape.rows,
                              .width = table->matrix.columns,
                              .index = op->index,
                              .table_layout = table->matrix.encoding->layout,
                              .scale = op->scale};
    SB_CS_EACH_PART (part, pass->executable->weights, op->table) {
        arguments.table = part->place.address;
        arguments.first_entry = part->first_row;
        arguments.entries = part->rows;
        SB_CS_LAUNCH(pass, SB_CS_KERNEL(gather), arguments, column_groups(arguments.width), arguments.rows);
    }
}

static void sb_cs_record_quantize(sb_cs_pass *pass, const sb_quantize_op *op) {
    const sb_cs_quantize arguments = {.step = op->input.outputs_only ? pass->step : 0,
                                      .operand = sb_cs_buffer_place(pass->executable, op->output).address,
                                      .column_scales = sb_cs_weight_address(pass, op->column_scales),
                                      .norm = sb_cs_norm_of(pass, op->input.norm),
                                      .source = sb_cs_rows_of(pass, op->input.rows),
                                      .gate = sb_cs_rows_of(pass, op->input.gate),
                                      .rows = sb_cs_live_rows(pass, op->output),
                                      .width = sb_cs_width_of(pass, op->output),
                                      .copies = sb_row_copies(pass->program, op),
                                      .remainder = op->remainder};
    const uint32_t group = sb_operand_group(sb_buffer_of(pass->program, op->output)->operand);
    const sb_cs_kernel kernel = {sb_cs_shader_quantize, .constants = {op->input.norm.kind, group}};
    SB_CS_LAUNCH(pass, kernel, arguments, span_groups(arguments.width, arguments.rows, op->input.norm.kind),
                 arguments.rows);
    sb_cs_record_order(pass, op->output, op->input.routes);
}

typedef struct rowwise_op {
    sb_id source;
    sb_id other;
    sb_id residual;
    sb_id result;
    sb_norm norm;
    uint32_t mode;
    uint32_t across; /* workgroups for a row; by default, a thread for each column */
    float lowest, highest;
} rowwise_op;

static void record_rowwise(sb_cs_pass *pass, sb_cs_kernel kernel, rowwise_op op) {
    const sb_cs_rowwise arguments = {.step = pass->step,
                                     .norm = sb_cs_norm_of(pass, op.norm),
                                     .source = sb_cs_rows_of(pass, op.source),
                                     .other = sb_cs_rows_of(pass, op.other),
                                     .residual = sb_cs_rows_of(pass, op.residual),
                                     .result = sb_cs_rows_of(pass, op.result),
                                     .rows = sb_cs_live_rows(pass, op.result),
                                     .width = sb_cs_width_of(pass, op.source),
                                     .lowest = op.lowest,
                                     .highest = op.highest,
                                     .mode = op.mode};
    SB_CS_LAUNCH(pass, kernel, arguments, op.across ? op.across : column_groups(arguments.width),
                 arguments.rows);
}

/* A norm and a match take a workgroup for each stream, and the others a thread for each column of one. */
static void record_streams(sb_cs_pass *pass, uint32_t kind, rowwise_op op, uint32_t count, float scale) {
    const sb_cs_streams arguments = {.norm = sb_cs_norm_of(pass, op.norm),
                                     .source = sb_cs_rows_of(pass, op.source),
                                     .other = sb_cs_rows_of(pass, op.other),
                                     .residual = sb_cs_rows_of(pass, op.residual),
                                     .result = sb_cs_rows_of(pass, op.result),
                                     .rows = sb_cs_live_rows(pass, op.result),
                                     .count = count,
                                     .width =
                                         sb_cs_width_of(pass, op.source) / (kind == SB_CS_SPREAD ? 1 : count),
                                     .scale = scale};
    const sb_cs_kernel kernel = {sb_cs_shader_streams, .constants = {op.norm.kind, kind}};
    const bool sums = kind == SB_CS_STREAM_NORM || kind == SB_CS_MATCH;
    SB_CS_LAUNCH(pass, kernel, arguments, sums ? count : column_groups(arguments.width / 4), arguments.rows);
}

static void sb_cs_record_join(sb_cs_pass *pass, const sb_join_op *op) {
    record_streams(pass, SB_CS_JOIN, (rowwise_op){op->input, op->gates, .result = op->output}, op->streams,
                   0);
}

static void sb_cs_record_spread(sb_cs_pass *pass, const sb_spread_op *op) {
    record_streams(pass, SB_CS_SPREAD,
                   (rowwise_op){op->input, op->weights, op->residual, .result = op->output}, op->streams,
                   op->scale);
}

static void sb_cs_record_match(sb_cs_pass *pass, const sb_match_op *op) {
    record_streams(pass, SB_CS_MATCH, (rowwise_op){op->queries, op->keys, .result = op->output}, op->streams,
                   0);
}

static void sb_cs_record_causal_conv(sb_cs_pass *pass, const sb_causal_conv_op *op) {
    const sb_gpu_shape *shape = &pass->shape;
    sb_cs_causal_conv arguments = {.step = pass->step + sb_cs_entries_offset(shape, SB_CACHE_RECURRENT),
                                   .pages = pass->step + sb_cs_entries_offset(shape, SB_CACHE_CLASSES),
                                   .cache = pass->executable->caches[op->cache - 1].address,
                                   .weights = sb_cs_weight_address(pass, op->taps),
                                   .source = sb_cs_rows_of(pass, op->input),
                                   .residual = sb_cs_rows_of(pass, op->residual),
                                   .result = sb_cs_rows_of(pass, op->output),
                                   .rows = shape->rows,
                                   .width = sb_cs_width_of(pass, op->input),
                                   .dilation = op->dilation,
                                   .activation = op->activation};
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(causal_conv), arguments, column_groups(arguments.width), shape->rows);
    sb_cs_barrier(&pass->recorder);
    arguments.rows = shape->runs;
    const sb_cs_kernel save = {sb_cs_shader_causal_conv, .constants = {1}};
    SB_CS_LAUNCH(pass, save, arguments, column_groups(arguments.width), shape->runs);
}

static void sb_cs_record_norm(sb_cs_pass *pass, const sb_norm_op *op) {
    if (op->streams) {
        record_streams(
            pass, SB_CS_STREAM_NORM,
            (rowwise_op){op->input, .residual = op->residual, .result = op->output, .norm = op->norm},
            op->streams, 0);
        return;
    }
    const uint32_t across =
        span_groups(sb_cs_width_of(pass, op->output), sb_cs_live_rows(pass, op->output), op->norm.kind);
    record_rowwise(pass, (sb_cs_kernel){sb_cs_shader_norm, .constants = {op->norm.kind}},
                   (rowwise_op){op->input, .residual = op->residual, .result = op->output, .norm = op->norm,
                                .across = across});
}

sb_cs_taps sb_cs_taps_of(const sb_taps *taps) {
    return (sb_cs_taps){.line = taps->input.line,
                        .shift = taps->input.shift,
                        .count = taps->y.taps * taps->x.taps,
                        .across = taps->x.taps,
                        .y_stride = taps->y.stride,
                        .x_stride = taps->x.stride,
                        .y_padding = taps->y.padding,
                        .x_padding = taps->x.padding,
                        .upsample = taps->upsample,
                        .output_line = taps->output_line,
                        .input_per_row = taps->input_per_row,
                        .output_per_row = taps->output_per_row};
}

static void sb_cs_record_depthwise(sb_cs_pass *pass, const sb_depthwise_op *op) {
    const sb_cs_depthwise arguments = {.step = pass->step,
                                       .weights = sb_cs_weight_address(pass, op->weights),
                                       .bias = sb_cs_weight_address(pass, op->bias),
                                       .taps = sb_cs_taps_of(&op->taps),
                                       .source = sb_cs_rows_of(pass, op->input),
                                       .gate = sb_cs_rows_of(pass, op->gate),
                                       .result = sb_cs_rows_of(pass, op->output),
                                       .rows = sb_cs_live_rows(pass, op->output),
                                       .channels = op->channels,
                                       .source_width = sb_cs_width_of(pass, op->input),
                                       .activation = op->activation};
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(depthwise), arguments, column_groups(op->channels), arguments.rows);
}

static void sb_cs_record_group_norm(sb_cs_pass *pass, const sb_group_norm_op *op) {
    const sb_buffer *input = sb_buffer_of(pass->program, op->input);
    sb_cs_group_norm arguments = {
        .step = pass->step,
        .chunk_sums = sb_cs_scratch_address(pass, SB_CS_CHUNK_SUMS),
        .moments = sb_cs_scratch_address(pass, SB_CS_MOMENTS),
        .norm = sb_cs_norm_of(pass, (sb_norm){SB_NORM_LAYER, op->epsilon, op->weight, op->bias}),
        .source = sb_cs_rows_of(pass, op->input),
        .result = sb_cs_rows_of(pass, op->output),
        .width = input->width,
        .groups = op->groups,
        .per_row = input->per_row,
        .line = op->picture.line,
        .shift = op->picture.shift,
        .chunks = SB_DIVIDE_UP(pass->shape.longest_picture * input->per_row, SB_CHUNK_PIXELS),
        .activation = op->activation};
    for (; arguments.phase < SB_CS_NORMALIZE; arguments.phase++) {
        const bool by_group = arguments.phase == SB_CS_FIND_MEAN || arguments.phase == SB_CS_FIND_FACTOR;
        arguments.rows = pass->shape.pictures * (by_group ? 1 : arguments.chunks);
        SB_CS_LAUNCH(pass, SB_CS_KERNEL(group_norm), arguments,
                     by_group ? op->groups : column_groups(input->width), arguments.rows);
        sb_cs_barrier(&pass->recorder);
    }
    arguments.rows = sb_cs_live_rows(pass, op->output);
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(group_norm), arguments, column_groups(input->width), arguments.rows);
}

static void sb_cs_record_relative(sb_cs_pass *pass, const sb_relative_op *op) {
    const uint32_t columns = sb_cs_width_of(pass, op->output);
    const sb_cs_relative arguments = {.step = pass->step,
                                      .shift =
                                          sb_cs_weight_address(pass, op->biases ? op->biases : op->shift),
                                      .queries = sb_cs_rows_of(pass, op->queries),
                                      .table = sb_cs_rows_of(pass, op->table),
                                      .result = sb_cs_rows_of(pass, op->output),
                                      .rows = pass->shape.rows,
                                      .width = op->biases ? 0 : sb_cs_width_of(pass, op->queries) / op->heads,
                                      .keys = columns / op->heads,
                                      .reach = op->reach};
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(relative), arguments, column_groups(columns), arguments.rows);
}

static void sb_cs_record_delta(sb_cs_pass *pass, const sb_delta_op *op) {
    const sb_gpu_shape *shape = &pass->shape;
    sb_cs_delta arguments = {.step = pass->step + sb_cs_entries_offset(shape, SB_CACHE_RECURRENT),
                             .pages = pass->step + sb_cs_entries_offset(shape, SB_CACHE_CLASSES),
                             .cache = pass->executable->caches[op->cache - 1].address,
                             .weights = sb_cs_weight_address(pass, op->taps),
                             .time_bias = sb_cs_weight_address(pass, op->time_bias),
                             .rates = sb_cs_weight_address(pass, op->rates),
                             .source = sb_cs_rows_of(pass, op->input),
                             .betas = sb_cs_rows_of(pass, op->betas),
                             .time_steps = sb_cs_rows_of(pass, op->time_steps),
                             .prepared = sb_cs_rows_of(pass, op->prepared),
                             .result = sb_cs_rows_of(pass, op->output),
                             .rows = shape->rows,
                             .heads = op->heads,
                             .key_heads = op->key_heads,
                             .epsilon = op->epsilon};
    const uint32_t width = op->heads * SB_DELTA_WIDTH;
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(delta_heads), arguments, column_groups(sb_delta_channels(op) / 4),
                 shape->rows);
    sb_cs_barrier(&pass->recorder);
    arguments.rows = shape->runs;
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(delta), arguments, column_groups(width), shape->runs);
    pass->recorder.products += 4.0 * shape->rows * sb_delta_state_floats(op);
    sb_cs_barrier(&pass->recorder);
    arguments.rows = shape->rows;
    arguments.weights = sb_cs_weight_address(pass, op->norm_weight);
    const sb_cs_kernel normalize = {sb_cs_shader_delta_heads, .constants = {1}};
    SB_CS_LAUNCH(pass, normalize, arguments, column_groups(width / 4), shape->rows);
}

static void sb_cs_record_route(sb_cs_pass *pass, const sb_route_op *op) {
    const sb_cs_route arguments = {.bias = sb_cs_weight_address(pass, op->bias),
                                   .scales = sb_cs_weight_address(pass, op->scales),
                                   .scores = sb_cs_rows_of(pass, op->scores),
                                   .result = sb_cs_rows_of(pass, op->output),
                                   .rows = pass->shape.rows,
                                   .experts = sb_route_experts(pass->program, op),
                                   .choices = sb_route_choices(pass->program, op),
                                   .sigmoid = op->sigmoid,
                                   .unnormalized = op->unnormalized,
                                   .groups = op->groups,
                                   .kept_groups = op->kept_groups};
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(route), arguments, 1, arguments.rows);
}

static void sb_cs_record_mix(sb_cs_pass *pass, const sb_mix_op *op) {
    record_rowwise(pass, SB_CS_KERNEL(mix),
                   (rowwise_op){op->input, op->routes, op->residual, op->output,
                                .mode = sb_cs_width_of(pass, op->routes) / 2});
}

static void sb_cs_record_pool(sb_cs_pass *pass, const sb_pool_op *op) {
    record_rowwise(pass, SB_CS_KERNEL(pool),
                   (rowwise_op){op->input, .result = op->output, .mode = op->pooling});
}

static void sb_cs_record_argmax(sb_cs_pass *pass, const sb_argmax_op *op) {
    record_rowwise(pass, SB_CS_KERNEL(argmax), (rowwise_op){op->input, .result = op->output, .across = 1});
}

static void sb_cs_record_activate(sb_cs_pass *pass, const sb_activate_op *op) {
    record_rowwise(pass, SB_CS_KERNEL(activate),
                   (rowwise_op){op->input, .residual = op->residual, .result = op->output,
                                .mode = op->activation, .lowest = op->lowest, .highest = op->highest});
}

static void sb_cs_record_pick(sb_cs_pass *pass, const sb_pick_op *op) {
    record_rowwise(pass, SB_CS_KERNEL(pick), (rowwise_op){op->first, op->second, .result = op->output});
}

#define RECORD_OP(kind, stem, name)                                                                          \
    case kind:                                                                                               \
        sb_cs_record_##stem(&pass, &op->stem);                                                               \
        break;

sb_status sb_cs_record(sb_cs_executable *executable, const sb_gpu_shape *shape, sb_cs_recording *recording,
                       sb_error *error) {
    const sb_cs_place step = sb_cs_place_of(executable, &executable->common.scratch[SB_CS_STEP]);
    sb_cs_pass pass = {.recorder = sb_cs_begin(&executable->stream, recording, error),
                       .gpu = executable->stream.gpu,
                       .executable = executable,
                       .program = executable->common.program,
                       .shape = *shape,
                       .step = step.address};
    sb_cs_copy(&pass.recorder, sb_cs_place_in(&executable->step, 0), step, sb_cs_step_bytes(shape));
    for (const sb_op *op = pass.program->ops + shape->first_op; op < pass.program->ops + shape->end_op;
         op++) {
        if (sb_is_idle(op, shape->idle_adapters))
            continue;
        sb_cs_barrier(&pass.recorder);
        switch (op->kind) { SB_OPS(RECORD_OP) }
    }
    return sb_cs_end(&pass.recorder);
}
