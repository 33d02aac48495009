/* Preparing queries for attention, and writing their results. Part of kernels_body.h. */

typedef struct query {
    sb_floats sums[PLAIN_HEAD_VECTORS];
    int16_t codes[SB_LATENT_WIDTH + SB_ROTATED_WIDTH];
    float *output;
    const float *scores; /* optional: by key */
    float product_scale, rotated_scale;
    float scale;   /* the first, or 1 if more has to be added to the products */
    sb_range keys; /* that it sees */
    sb_fold fold;
    sb_block_part *part; /* if set, the block is noted here and not folded */
} query;

static void start_sums(const sb_attention_task *task, size_t row, size_t head, query *asker) {
    asker->output = sb_row_at(task->output, row) + head * task->op->head_width;
    asker->fold = task->sinks ? sb_fold_sink(task->sinks[head]) : sb_fold_start();
    asker->part = NULL;
    memset(asker->sums, 0, head_panels(task->op->head_width) * sizeof(panel_floats));
}

static void encode_queries(const sb_attention_op *op, const sb_floats *heads, size_t count, query *queries) {
    const size_t vectors = head_vectors(op->head_width);
    group_scales found;
    find_wide_scales(heads, count, vectors, &found);
    for (size_t i = 0; i < count; i++) {
        write_codes(heads + i * vectors, vectors, found.inverses[i], true, queries[i].codes);
        queries[i].product_scale = found.scales[i] * op->score_scale;
        queries[i].scale = op->scores ? 1.0f : queries[i].product_scale;
    }
}

/* A head's rows lie too far apart for the hardware to fetch them ahead. */
SB_SPECIALISED void prefetch_heads(const sb_attention_task *task, sb_rows rows, size_t key_head,
                                   sb_range numbers) {
    const uint32_t group = task->op->heads / task->op->key_heads;
    const size_t floats = (size_t)group * task->op->head_width;
    for (size_t row = numbers.first / group; row * group < numbers.end; row++)
        for (size_t i = 0; i < floats; i += CACHE_LINE / sizeof(float))
            __builtin_prefetch(rows.first + row * rows.stride + key_head * floats + i);
}

/* Adds the rotated parts to queries that are encoded, and pairs their elements as turn_latents does. */
static void complete_latent_queries(const sb_attention_task *task, sb_range numbers, query *queries) {
    const uint32_t heads = task->op->heads;
    const size_t count = head_vectors(SB_ROTATED_WIDTH);
    rotation turn;
    for (uint32_t number = numbers.first; number < numbers.end; number++, queries++) {
        if (number == numbers.first || number % heads == 0)
            find_rotation(task, number / heads, &turn);
        sb_floats head[HEAD_VECTORS];
        group_scales found;
        prepare_head(task, false, &turn,
                     sb_row_at(task->queries, number / heads) + (size_t)(number % heads) * SB_ROTATED_WIDTH,
                     head);
        find_wide_scales(head, 1, count, &found);
        int16_t plain[SB_LATENT_WIDTH];
        memcpy(plain, queries->codes, sizeof plain);
        for (size_t first = 0; first < SB_LATENT_WIDTH; first += PANEL_ROWS) {
            for (size_t i = 0; i < SB_LANES; i++) {
                queries->codes[first + 2 * i] = plain[first + i];
                queries->codes[first + 2 * i + 1] = plain[first + SB_LANES + i];
            }
        }
        write_codes(head, count, found.inverses[0], true, queries->codes + SB_LATENT_WIDTH);
        queries->rotated_scale = found.scales[0] * task->op->score_scale;
        queries->scale = 1.0f;
    }
}

static void start_queries(const sb_attention_task *task, const sb_step_sequence *sequence, size_t key_head,
                          sb_range numbers, query *queries) {
    const sb_attention_op *op = task->op;
    const uint32_t group = op->heads / op->key_heads, count = numbers.end - numbers.first;
    const size_t batch = head_batch(op->head_width);
    sb_floats heads[BATCH_VECTORS];
    rotation turn;
    prefetch_heads(task, task->queries, key_head, numbers);
    for (uint32_t i = 0, waiting = 0; i < count; i++) {
        const uint32_t row = (numbers.first + i) / group, member = (numbers.first + i) % group;
        const size_t head = key_head * group + member;
        if (i == 0 || member == 0)
            find_rotation(task, row, &turn);
        prepare_head(task, false, &turn, sb_row_at(task->queries, row) + head * op->head_width,
                     heads + waiting++ * head_vectors(op->head_width));
        queries[i].keys = sb_visible_keys(task, sequence, row);
        queries[i].scores = op->scores ? sb_row_at(task->scores, row) + head * task->score_keys : NULL;
        start_sums(task, row, head, &queries[i]);
        if (waiting == batch || i + 1 == count) {
            encode_queries(op, heads, waiting, queries + i + 1 - waiting);
            waiting = 0;
        }
    }
    if (task->rotated)
        complete_latent_queries(task->rotated, numbers, queries);
}

static void finish_query(const query *asker, size_t width) {
    const float inverse = sb_reciprocal(asker->fold.denominator);
    for (size_t i = 0; i < width; i += SB_LANES)
        sb_v_store_first(asker->output + i, sb_v_flush(asker->sums[i / SB_LANES] * inverse),
                         (uint32_t)(width - i));
}

/* Undoes the transforms of a narrow cache's values. */
static void restore_output(const query *asker, uint32_t width) {
    const uint32_t length = sb_value_hadamard_length(width);
    sb_floats head[PLAIN_HEAD_VECTORS];
    load_head(asker->output, width, head);
    hadamard(width, length, head);
    for (size_t i = 0; i < width; i += SB_LANES)
        sb_v_store_first(asker->output + i, sb_v_flush(head[i / SB_LANES] * sb_hadamard_scale(length)),
                         (uint32_t)(width - i));
}
