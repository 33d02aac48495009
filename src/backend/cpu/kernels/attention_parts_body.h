/* Attention whose blocks of keys are spread over threads and folded afterwards. Part of kernels_body.h. */

static sb_block_part *parts_of(const sb_attention_task *task, size_t row, size_t head) {
    return task->parts + (row * task->op->heads + head) * task->part_blocks;
}

static void find_parts(const sb_attention_task *task, uint32_t row, uint32_t key_head, sb_range parts) {
    const uint32_t group = task->op->heads / task->op->key_heads;
    const size_t first_head = (size_t)key_head * group;
    const size_t sum_bytes = head_panels(task->op->head_width) * sizeof(panel_floats);
    const sb_step_sequence *sequence = sb_sequence_of(task->step, row);
    const sb_range blocks = sb_blocks_of(sb_visible_keys(task, sequence, row));
    const size_t first = blocks.first + parts.first, end = SB_MIN(blocks.first + parts.end, blocks.end);
    if (first >= end)
        return;
    query queries[SB_TASK_QUERIES];
    start_queries(task, sequence, key_head, (sb_range){row * group, (row + 1) * group}, queries);
    const key_walk walk = {sequence, row, key_head, end};
    gathered_block room;
    for (size_t index = first; index < end; index++) {
        const block_visit visit = visit_block(task, &walk, index, &room);
        for (size_t i = 0; i < group; i++)
            queries[i].part = parts_of(task, row, first_head + i) + (index - blocks.first);
        attend_block(&visit, queries, group);
        for (size_t i = 0; i < group; i++) {
            memcpy(queries[i].part->sums, queries[i].sums, sum_bytes);
            memset(queries[i].sums, 0, sum_bytes);
        }
    }
}

static void fold_parts(const sb_attention_task *task, uint32_t row, uint32_t head) {
    const size_t width = task->op->head_width;
    query asker;
    start_sums(task, row, head, &asker);
    const sb_block_part *part = parts_of(task, row, head);
    const sb_range blocks = sb_blocks_of(sb_visible_keys(task, sb_sequence_of(task->step, row), row));
    for (size_t index = blocks.first; index < blocks.end; index++, part++) {
        const sb_fold_factors factors =
            sb_fold_block(&asker.fold, part->level, part->probability_sum, part->weight_scale);
        rescale_sums(factors.keep, width, &asker);
        for (size_t i = 0; i < head_vectors(width); i++)
            asker.sums[i] =
                sb_v_fma(sb_v_load(part->sums + i * SB_LANES), sb_v_splat(factors.add), asker.sums[i]);
    }
    finish_query(&asker, width);
    if (task->op->narrow)
        restore_output(&asker, task->op->head_width);
}
