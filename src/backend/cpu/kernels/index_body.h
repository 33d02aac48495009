/* The indexer of sparse attention, with groups as lanes. Part of kernels_body.h. */

#define INDEX_TILE 4 /* heads that share each load of keys */

typedef struct index_page {
    float scales[SB_BLOCK_GROUPS];
    int16_t codes[][SB_BLOCK_GROUPS][2]; /* by pair of elements */
} index_page;

static index_page *index_page_of(const sb_attention_task *task, const sb_step_sequence *sequence,
                                 size_t index) {
    const size_t bytes = sizeof(index_page) + sizeof(int16_t) * SB_BLOCK_GROUPS * task->op->head_width;
    return (index_page *)(task->cache + sb_pages_of(task->step, sequence, SB_CACHE_PAGED)[index] * bytes);
}

static float encode_index_head(const sb_attention_task *task, bool is_key, const rotation *turn,
                               const float *head, int16_t *codes) {
    const size_t count = head_vectors(task->op->head_width);
    sb_floats vectors[HEAD_VECTORS];
    group_scales found;
    prepare_head(task, is_key, turn, head, vectors);
    find_wide_scales(vectors, 1, count, &found);
    write_codes(vectors, count, found.inverses[0], true, codes);
    return found.scales[0];
}

static void store_group(const sb_attention_task *task, uint32_t row) {
    const uint32_t position = task->step->positions[row], start = position - position % SB_GROUP_KEYS;
    if (position + 1 != start + SB_GROUP_KEYS)
        return;
    rotation turn;
    const sb_step first = sb_group_start(task->step, row, &start);
    find_rotation(&(sb_attention_task){.op = task->op, .step = &first}, 0, &turn);
    index_page *page = index_page_of(task, sb_sequence_of(task->step, row), position / SB_BLOCK_KEYS);
    const size_t slot = position % SB_BLOCK_KEYS / SB_GROUP_KEYS;
    int16_t codes[SB_MAX_HEAD_WIDTH];
    page->scales[slot] = encode_index_head(task, true, &turn, sb_row_at(task->keys, row), codes);
    for (size_t pair = 0; pair < task->op->head_width / 2; pair++)
        memcpy(page->codes[pair][slot], codes + 2 * pair, 2 * sizeof *codes);
}

/* The last tile is filled up with zeros, which change no sum. */
typedef struct index_queries {
    int16_t codes[SB_MAX_INDEX_HEADS][SB_MAX_HEAD_WIDTH];
    float scales[SB_MAX_INDEX_HEADS];
} index_queries;

/* Scores are not negative, so they sort as their bits do. */
static sb_words score_groups(const sb_attention_op *op, const index_queries *queries, const index_page *page,
                             size_t first) {
    sb_floats sum = {0};
    for (size_t head = 0; head < op->heads; head += INDEX_TILE) {
        sb_words dots[INDEX_TILE] = {0};
        for (size_t run = 0; run < op->head_width / 2; run += 4) {
            SB_UNROLLED
            for (size_t step = 0; step < 4; step++) {
                const sb_words keys = sb_v_load_words(page->codes[run + step][first]);
                SB_UNROLLED
                for (size_t i = 0; i < INDEX_TILE; i++)
                    dots[i] = sb_v_add_short_dots(dots[i], keys, queries->codes[head + i] + 2 * run, step);
            }
        }
        SB_UNROLLED
        for (size_t i = 0; i < INDEX_TILE; i++)
            sum = sb_v_fma(sb_v_relu(sb_v_from_integer(dots[i])), sb_v_splat(queries->scales[head + i]), sum);
    }
    const sb_floats scores = sum * sb_v_load(page->scales + first), infinity = sb_v_splat(SB_INFINITY);
    return sb_v_bits(sb_v_if_less(scores, infinity, scores, infinity));
}

/* These are the groups that may still be chosen, in rising order. */
typedef struct candidates {
    int32_t scores[2 * SB_MAX_CHOSEN_GROUPS + SB_LANES];
    uint32_t groups[2 * SB_MAX_CHOSEN_GROUPS];
    uint32_t count;
} candidates;

/* The scores must be followed by a vector of negative ones. */
static uint32_t count_above(const candidates *found, int32_t bound) {
    sb_signed_words counts = {0};
    for (size_t i = 0; i < found->count; i += SB_LANES)
        counts -= (sb_signed_words)sb_v_load_words(found->scores + i) > bound;
    int32_t total = 0;
    for (size_t i = 0; i < SB_LANES; i++)
        total += counts[i];
    return (uint32_t)total;
}

/* Keeps the best so many, and returns the least of their scores. */
static int32_t keep_best(candidates *found, uint32_t wanted) {
    memset(found->scores + found->count, 0xff, sizeof(sb_words));
    int32_t least = 0;
    for (int32_t bit = 1 << 30; bit; bit /= 2)
        least |= count_above(found, (least | bit) - 1) >= wanted ? bit : 0;
    uint32_t ties = wanted - count_above(found, least), kept = 0;
    for (uint32_t i = 0; i < found->count; i++) {
        const int32_t score = found->scores[i];
        const bool is_tie = score == least && ties;
        found->scores[kept] = score;
        found->groups[kept] = found->groups[i];
        kept += score > least || is_tie;
        ties -= is_tie;
    }
    found->count = kept;
    return least;
}

static void start_index_queries(const sb_attention_task *task, uint32_t row, index_queries *queries) {
    const size_t heads = task->op->heads, width = task->op->head_width;
    rotation turn;
    find_rotation(task, row, &turn);
    for (size_t head = 0; head < heads; head++)
        queries->scales[head] = encode_index_head(
            task, false, &turn, sb_row_at(task->queries, row) + head * width, queries->codes[head]);
    for (size_t head = heads; head % INDEX_TILE; head++) {
        memset(queries->codes[head], 0, sizeof queries->codes[head]);
        queries->scales[head] = 0;
    }
}

static void choose_groups(const sb_attention_task *task, uint32_t row) {
    const uint32_t wanted = task->chosen_count, finished = (task->step->positions[row] + 1) / SB_GROUP_KEYS;
    float *chosen = sb_row_at(task->chosen, row);
    if (!sb_is_sparse(task, row)) {
        for (uint32_t i = 0; i < wanted; i++)
            chosen[i] = (float)i;
        return;
    }
    const sb_step_sequence *sequence = sb_sequence_of(task->step, row);
    index_queries queries;
    start_index_queries(task, row, &queries);
    candidates found;
    found.count = 0;
    int32_t least = -1;
    for (uint32_t first = 0; first < finished; first += SB_LANES) {
        const index_page *page = index_page_of(task, sequence, first / SB_BLOCK_GROUPS);
        int32_t scores[SB_LANES];
        sb_v_store((float *)scores,
                   sb_v_from_bits(score_groups(task->op, &queries, page, first % SB_BLOCK_GROUPS)));
        for (uint32_t i = 0; i < SB_MIN(SB_LANES, finished - first); i++) {
            found.scores[found.count] = scores[i];
            found.groups[found.count] = first + i;
            found.count += scores[i] > least;
            if (found.count == 2 * wanted)
                least = keep_best(&found, wanted);
        }
    }
    keep_best(&found, wanted);
    for (uint32_t i = 0; i < wanted; i++)
        chosen[i] = (float)found.groups[i];
}
