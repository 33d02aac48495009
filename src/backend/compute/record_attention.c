/* Attention: encoding the heads, attending, and for few queries folding the blocks that ran side by side. */
#include "backend/compute/record.h"

#define GROUP_QUERIES 4U /* that a group of 64 threads takes in attend.comp */
#define MOST_GROUPS 4U
#define MATRIX_QUERIES 64U
#define MOST_SPLIT_ROWS 64U
#define MOST_PARTIALS 4096U
#define NARROW 4 /* the constant of cache.glsl */

uint32_t sb_cs_partial_capacity(const sb_program *program, const sb_attention_op *op) {
    const uint64_t blocks = SB_ROUND_UP((uint64_t)sb_cache_of(program, op->cache)->pages, 4);
    return (uint32_t)SB_MIN(SB_MIN(program->limits.rows, MOST_SPLIT_ROWS) * blocks, MOST_PARTIALS);
}

static uint64_t entries_of(const sb_cs_pass *pass, const sb_attention_op *op) {
    return pass->step + sb_cs_entries_offset(&pass->shape, sb_class_for(op));
}

static uint64_t cache_of(const sb_cs_pass *pass, const sb_attention_op *op) {
    return pass->executable->caches[op->cache - 1].address;
}

static uint64_t rotated_queries_of(const sb_cs_pass *pass, const sb_attention_op *op) {
    return sb_cs_scratch_address(pass, SB_CS_QUERIES) +
           (uint64_t)pass->shape.rows * op->heads * SB_CS_QUERY_BYTES(SB_LATENT_WIDTH);
}

static uint64_t target_of(const sb_cs_pass *pass, const sb_attention_op *op, bool of_queries) {
    if (sb_is_latent(op) && op->head_width == SB_ROTATED_WIDTH)
        return of_queries ? rotated_queries_of(pass, op) : cache_of(pass, op) + SB_CS_ROTATED_BLOCK_AT;
    return of_queries ? sb_cs_scratch_address(pass, SB_CS_QUERIES) : cache_of(pass, op);
}

/* `member` is the part of the program's op that these heads stand for. An indexer's keys have no values. */
static void record_heads(sb_cs_pass *pass, const sb_attention_op *op, const void *member, bool of_queries) {
    const sb_gpu_range *rotations =
        &pass->executable->common.rotations[sb_gpu_op_index(pass->program, member)];
    const sb_rope *rope = &op->rope;
    const sb_cs_heads arguments = {.step = entries_of(pass, op),
                                   .target = target_of(pass, op, of_queries),
                                   .frequencies = sb_cs_place_of(pass->executable, rotations).address,
                                   .norm = sb_cs_norm_of(pass, of_queries ? op->query_norm : op->key_norm),
                                   .source = sb_cs_rows_of(pass, of_queries ? op->queries : op->keys),
                                   .values = sb_cs_rows_of(pass, of_queries ? SB_NONE : op->values),
                                   .rows = pass->shape.rows,
                                   .heads = of_queries ? op->heads : op->key_heads,
                                   .width = op->head_width,
                                   .pairs = rope->pairs,
                                   .partner = rope->split ? rope->pairs : 1,
                                   .axis_pairs = {rope->axis_pairs[0], rope->axis_pairs[1]},
                                   .interleaved = rope->interleaved,
                                   .amplitude = rope->amplitude,
                                   .score_scale = op->score_scale};
    const uint32_t padded = sb_cs_padded_head(op->head_width);
    const sb_cs_kernel kernel = {
        of_queries || op->values ? sb_cs_shader_heads : sb_cs_shader_group_heads,
        .constants = {padded, !of_queries && sb_is_latent(op), [NARROW] = op->narrow}};
    SB_CS_LAUNCH(pass, kernel, arguments,
                 SB_DIVIDE_UP(arguments.heads * SB_CS_HEAD_TEAM(padded), SB_CS_ROW_THREADS), arguments.rows);
}

/* Shared memory bounds the groups for wide heads. */
static sb_cs_kernel lanes_kernel(uint32_t padded, uint32_t run_queries) {
    const uint32_t groups = SB_MIN(MOST_GROUPS, SB_MAX_PLAIN_HEAD_WIDTH / padded);
    const uint32_t parts = run_queries < groups * GROUP_QUERIES ? groups : 1;
    return (sb_cs_kernel){sb_cs_shader_attend, .constants = {groups * SB_BLOCK_KEYS, padded,
                                                             groups / parts * GROUP_QUERIES, parts}};
}

static sb_cs_kernel matrix_kernel(const sb_cs_gpu *gpu, uint32_t padded) {
    const uint32_t row_bytes = SB_CS_SLICE_PITCH(padded) + SB_CS_SCORE_PITCH + 4 * sizeof(float);
    const bool fits = MATRIX_QUERIES * row_bytes <= gpu->shared_bytes;
    const uint32_t queries = fits ? MATRIX_QUERIES : MATRIX_QUERIES / 2;
    return (sb_cs_kernel){sb_cs_shader_attend_halves,
                          {queries / gpu->halves.m * gpu->halves.subgroup, padded, queries},
                          gpu->halves};
}

/* To the shaders, cross-attention is bidirectional attention over the entries of the cross class. */
static void record_attend(sb_cs_pass *pass, const sb_attention_op *op) {
    const sb_gpu_shape *shape = &pass->shape;
    const uint32_t sides = op->mode == SB_ATTEND_CAUSAL ? 1 : 2;
    const uint32_t widest =
        op->window ? op->window / SB_BLOCK_KEYS * sides + sides + 2 + op->sees_ahead : UINT32_MAX;
    const uint32_t blocks = SB_MIN(shape->blocks[sb_class_for(op)], widest); /* that a run sees */
    const bool split = blocks > SB_CS_MOST_WALKED_BLOCKS && shape->rows <= MOST_SPLIT_ROWS &&
                       (uint64_t)shape->rows * blocks <= sb_cs_partial_capacity(pass->program, op);
    const sb_cs_attend arguments = {.step = entries_of(pass, op),
                                    .pages = pass->step + sb_cs_entries_offset(shape, SB_CACHE_CLASSES),
                                    .cache = cache_of(pass, op),
                                    .queries = sb_cs_scratch_address(pass, SB_CS_QUERIES),
                                    .partials = split ? sb_cs_scratch_address(pass, SB_CS_PARTIALS) : 0,
                                    .sinks = sb_cs_weight_address(pass, op->sinks),
                                    .rotated_queries = sb_is_latent(op) ? rotated_queries_of(pass, op) : 0,
                                    .scores = sb_cs_rows_of(pass, op->scores),
                                    .result = sb_cs_rows_of(pass, op->output),
                                    .rows = shape->rows,
                                    .runs = shape->runs,
                                    .blocks = split ? blocks : 1,
                                    .heads = op->heads,
                                    .key_heads = op->key_heads,
                                    .width = op->head_width,
                                    .sight = op->sees_ahead                 ? SB_CS_AHEAD
                                             : op->mode == SB_ATTEND_CAUSAL ? SB_CS_CAUSAL
                                                                            : SB_CS_BOTH_WAYS,
                                    .window = op->window,
                                    .score_keys =
                                        op->scores ? sb_cs_width_of(pass, op->scores) / op->heads : 0,
                                    .score_scale = op->score_scale};
    const uint32_t run_queries = shape->longest_run * (op->heads / op->key_heads);
    const uint32_t padded = sb_cs_padded_head(op->head_width);
    const bool on_matrices = pass->gpu->halves.m && !split && run_queries >= MOST_GROUPS * GROUP_QUERIES;
    sb_cs_kernel kernel = on_matrices ? matrix_kernel(pass->gpu, padded) : lanes_kernel(padded, run_queries);
    kernel.constants[NARROW] = op->narrow;
    const uint32_t workgroups = op->key_heads * SB_DIVIDE_UP(run_queries, kernel.constants[2]);
    SB_CS_LAUNCH(pass, kernel, arguments,
                 on_matrices ? workgroups * (padded / SB_CS_HEAD_SLICE(padded)) : workgroups,
                 shape->runs * arguments.blocks);
    pass->recorder.products += 2.0 * shape->rows * op->heads * op->head_width * blocks * SB_BLOCK_KEYS;
    if (split) {
        sb_cs_barrier(&pass->recorder);
        SB_CS_LAUNCH(pass, SB_CS_KERNEL(fold), arguments, op->heads, shape->rows);
    }
}

/* Each row gets so many workgroups. */
static void record_sparse(sb_cs_pass *pass, const sb_attention_op *op, sb_cs_shader shader,
                          uint32_t workgroups) {
    const sb_gpu_shape *shape = &pass->shape;
    const sb_cs_sparse arguments = {.step = entries_of(pass, op),
                                    .pages = pass->step + sb_cs_entries_offset(shape, SB_CACHE_CLASSES),
                                    .cache = cache_of(pass, op),
                                    .queries = sb_cs_scratch_address(pass, SB_CS_QUERIES),
                                    .chosen = sb_cs_rows_of(pass, op->chosen),
                                    .result = sb_cs_rows_of(pass, op->output),
                                    .runs = shape->runs,
                                    .longest_run = shape->longest_run,
                                    .heads = op->heads,
                                    .key_heads = op->key_heads,
                                    .width = op->head_width,
                                    .groups = sb_cs_width_of(pass, op->chosen)};
    const sb_cs_kernel kernel = {shader,
                                 .constants = {sb_cs_padded_head(op->head_width), [NARROW] = op->narrow}};
    SB_CS_LAUNCH(pass, kernel, arguments, workgroups, shape->runs * shape->longest_run);
    const double keys = (double)shape->blocks[SB_CACHE_PAGED] * SB_BLOCK_KEYS;
    pass->recorder.products += 2.0 * shape->rows * op->heads * op->head_width * keys;
}

void sb_cs_record_index(sb_cs_pass *pass, const sb_index_op *op) {
    sb_attention_op heads = sb_index_heads(op);
    heads.cache = op->cache;
    heads.chosen = op->output;
    record_heads(pass, &heads, op, false);
    record_heads(pass, &heads, op, true);
    sb_cs_barrier(&pass->recorder);
    record_sparse(pass, &heads, sb_cs_shader_choose, 1);
}

static void record_all_heads(sb_cs_pass *pass, const sb_attention_op *op, const void *member) {
    if (sb_stores_keys(op))
        record_heads(pass, op, member, false);
    if (sb_has_queries(op))
        record_heads(pass, op, member, true);
}

static void record_restore(sb_cs_pass *pass, const sb_attention_op *op) {
    const sb_cs_rowwise arguments = {.result = sb_cs_rows_of(pass, op->output),
                                     .rows = pass->shape.rows,
                                     .width = op->heads * op->head_width,
                                     .mode = sb_value_hadamard_length(op->head_width)};
    sb_cs_barrier(&pass->recorder);
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(restore), arguments, SB_DIVIDE_UP(arguments.width, SB_CS_ROW_THREADS),
                 arguments.rows);
}

void sb_cs_record_attention(sb_cs_pass *pass, const sb_attention_op *op) {
    for (int rotated = 0; sb_is_latent(op) && rotated < 2; rotated++) {
        const sb_attention_op part = sb_latent_part(op, rotated);
        record_all_heads(pass, &part, op);
    }
    if (!sb_is_latent(op))
        record_all_heads(pass, op, op);
    if (!sb_has_queries(op))
        return;
    sb_cs_barrier(&pass->recorder);
    if (op->chosen)
        record_sparse(pass, op, sb_cs_shader_attend_sparse, op->heads);
    else
        record_attend(pass, op);
    if (op->narrow)
        record_restore(pass, op);
}
