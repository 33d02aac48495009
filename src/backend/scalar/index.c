/* The indexer of sparse attention. */
#include "backend/scalar/ops.h"

typedef struct group_key {
    float scale;
    int16_t codes[];
} group_key;

static group_key *key_of(const sb_scalar_executable *executable, const sb_index_op *op, const sb_step *step,
                         uint32_t row, uint32_t group) {
    const size_t page = sb_pages_of(step, sb_sequence_of(step, row), SB_CACHE_PAGED)[group / SB_BLOCK_GROUPS];
    const size_t key_floats = sb_index_page_floats(op) / SB_BLOCK_GROUPS;
    return (group_key *)((float *)executable->memory.caches[op->cache].pages +
                         (page * SB_BLOCK_GROUPS + group % SB_BLOCK_GROUPS) * key_floats);
}

typedef struct encoded_queries {
    int16_t codes[SB_MAX_INDEX_HEADS][SB_MAX_HEAD_WIDTH];
    float scales[SB_MAX_INDEX_HEADS];
} encoded_queries;

static float score_of(const sb_index_op *op, const encoded_queries *queries, const group_key *key) {
    float sum = 0;
    for (uint32_t head = 0; head < op->heads; head++) {
        const int32_t dot = sb_scalar_dot(queries->codes[head], key->codes, op->head_width);
        sum = sb_fma(dot < 0 ? 0.0f : (float)dot, queries->scales[head], sum);
    }
    return sb_index_score(sum, key->scale);
}

/* Each later group replaces the worst so far, if it is better. Of equals, the last is the worst. */
static void choose(const sb_scalar_executable *executable, const sb_index_op *op, const sb_step *step,
                   uint32_t row, const encoded_queries *queries) {
    const uint32_t finished = (step->positions[row] + 1) / SB_GROUP_KEYS;
    float *chosen = sb_scalar_row(executable, op->output, row), *scores = executable->scratch;
    for (uint32_t group = 0; group < op->groups; group++) {
        chosen[group] = (float)group;
        scores[group] =
            finished > op->groups ? score_of(op, queries, key_of(executable, op, step, row, group)) : 0;
    }
    for (uint32_t group = op->groups; group < finished; group++) {
        const float score = score_of(op, queries, key_of(executable, op, step, row, group));
        uint32_t place = 0;
        for (uint32_t i = 0; i < op->groups; i++)
            place = scores[i] <= scores[place] ? i : place;
        if (score <= scores[place])
            continue;
        for (; place + 1 < op->groups; place++) {
            chosen[place] = chosen[place + 1];
            scores[place] = scores[place + 1];
        }
        chosen[place] = (float)group;
        scores[place] = score;
    }
}

void sb_scalar_index(const sb_scalar_executable *executable, const sb_index_op *op, const sb_step *step) {
    const sb_weights *weights = executable->program->weights;
    const sb_attention_op heads = sb_index_heads(op);
    for (uint32_t row = 0; row < step->rows; row++) {
        const uint32_t position = step->positions[row], start = position - position % SB_GROUP_KEYS;
        if (position + 1 == start + SB_GROUP_KEYS) {
            group_key *key = key_of(executable, op, step, row, position / SB_GROUP_KEYS);
            const sb_step first = sb_group_start(step, row, &start);
            key->scale = sb_scalar_encode_head(weights, &heads, &heads.key_norm, &first, 0,
                                               sb_scalar_row(executable, op->keys, row), key->codes);
        }
        encoded_queries queries;
        for (size_t head = 0; head < op->heads; head++)
            queries.scales[head] = sb_scalar_encode_head(
                weights, &heads, &heads.query_norm, step, row,
                sb_scalar_row(executable, op->queries, row) + head * op->head_width, queries.codes[head]);
        choose(executable, op, step, row, &queries);
    }
}
