/* Attention of a key head's queries over its cached blocks. Part of kernels_body.h. */

/* From this many queries on, a panel is faster than tiles, though its other lanes are wasted. */
#define LEAST_PANEL_QUERIES (PANEL_ROWS * 5 / 8)

static size_t count_query_panels(const sb_attention_op *op, size_t queries) {
    if (op->scores || op->head_width > MOST_PANEL_HEAD_WIDTH)
        return 0;
    return (queries + PANEL_ROWS - LEAST_PANEL_QUERIES) / PANEL_ROWS;
}

/* The queries are in order of position. */
static void attend_sequence(const sb_attention_task *task, key_walk walk, query *queries, size_t count) {
    const size_t width = task->op->head_width, panel_count = count_query_panels(task->op, count);
    const size_t in_panels = SB_MIN(count, panel_count * PANEL_ROWS);
    query_panel panels[SB_TASK_QUERIES / PANEL_ROWS];
    for (size_t i = 0; i < panel_count; i++)
        start_panel(queries + i * PANEL_ROWS, SB_MIN(PANEL_ROWS, count - i * PANEL_ROWS), width, &panels[i]);
    const sb_range blocks = sb_blocks_of((sb_range){queries[0].keys.first, queries[count - 1].keys.end});
    gathered_block room;
    walk.end = blocks.end;
    for (size_t index = blocks.first; index < blocks.end; index++) {
        const block_visit visit = visit_block(task, &walk, index, &room);
        for (size_t i = 0; i < panel_count; i++)
            attend_panel(&visit, &panels[i]);
        attend_block(&visit, queries + in_panels, count - in_panels);
    }
    for (size_t i = 0; i < panel_count; i++)
        finish_panel(&panels[i], width);
    for (size_t i = in_panels; i < count; i++)
        finish_query(&queries[i], width);
    for (size_t i = 0; task->op->narrow && i < count; i++)
        restore_output(&queries[i], task->op->head_width);
}

static void attend(const sb_attention_task *task, uint32_t key_head, sb_range numbers) {
    const uint32_t group = task->op->heads / task->op->key_heads;
    query queries[SB_TASK_QUERIES];
    for (uint32_t first = numbers.first, end; first < numbers.end; first = end) {
        const sb_step_sequence *sequence = sb_sequence_of(task->step, first / group);
        end = SB_MIN(sb_end_row(sequence) * group, SB_MIN(first + SB_TASK_QUERIES, numbers.end));
        while (sb_is_sparse(task, (end - 1) / group) && (end - 1) / group > first / group)
            end = (end - 1) / group * group; /* a sparse row shares its blocks with no other */
        start_queries(task, sequence, key_head, (sb_range){first, end}, queries);
        prefetch_heads(task, task->output, key_head, (sb_range){first, end});
        attend_sequence(task, (key_walk){sequence, (end - 1) / group, .key_head = key_head}, queries,
                        end - first);
    }
}
