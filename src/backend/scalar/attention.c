/* The attention and relative ops. */
#include "backend/scalar/ops.h"
#include "base/sizes.h"

/* One head of one position. */
typedef struct cache_slot {
    float key_scale;
    float value_scale; /* or that of the rotated key */
    int16_t codes[];   /* the key, then the value; or the latent, then the rotated key. Bytes if narrow. */
} cache_slot;

/* One key head of one sequence. */
typedef struct key_view {
    const sb_attention_op *op;
    const sb_attention_op *rotated; /* with latent attention, these are its two parts */
    const sb_weights *weights;
    const sb_step *step;
    uint8_t *cache;
    const uint32_t *pages;
    uint32_t head;

    /* If set, the keys are numbered as the row at `position` sees them. */
    const float *chosen;
    uint32_t chosen_count, position;
} key_view;

size_t sb_scalar_block_bytes(uint32_t head_width) {
    return SB_BLOCK_KEYS * (sizeof(cache_slot) + 2 * sizeof(int16_t) * SB_ROUND_UP(head_width, 2));
}

static cache_slot *slot_at(const key_view *view, uint32_t position) {
    if (view->chosen)
        position = sb_seen_group(view->chosen, view->chosen_count, view->position, position / SB_GROUP_KEYS) *
                       SB_GROUP_KEYS +
                   position % SB_GROUP_KEYS;
    const size_t slot =
        (size_t)view->pages[position / SB_BLOCK_KEYS] * SB_BLOCK_KEYS + position % SB_BLOCK_KEYS;
    const size_t block = view->rotated ? SB_LATENT_PAGE_BYTES : sb_scalar_block_bytes(view->op->head_width);
    const size_t bytes = (view->op->narrow ? sb_narrow_block_bytes(block) : block) / SB_BLOCK_KEYS;
    return (cache_slot *)(view->cache + (slot * view->op->key_heads + view->head) * bytes);
}

/* Gives a head's codes from `first` on. Bytes are widened into `room`. */
static const int16_t *codes_of(const key_view *view, const cache_slot *slot, uint32_t first, int16_t *room) {
    if (!view->op->narrow)
        return slot->codes + first;
    for (uint32_t i = 0; i < view->op->head_width; i++)
        room[i] = (int16_t)((const int8_t *)slot->codes)[first + i];
    return room;
}

static void hadamard(float *values, uint32_t width, uint32_t length) {
    for (uint32_t distance = 1; distance < length; distance *= 2) {
        for (uint32_t i = 0; i < width; i++) {
            if (i & distance)
                continue;
            const float low = values[i], high = values[i + distance];
            values[i] = low + high;
            values[i + distance] = low - high;
        }
    }
}

static void prepare_head(const sb_weights *weights, const sb_attention_op *op, const sb_norm *norm,
                         const sb_step *step, uint32_t row, const float *head, float *values) {
    memcpy(values, head, op->head_width * sizeof *head);
    sb_scalar_normalize(weights, norm, op->head_width, values);
    for (uint32_t pair = 0; pair < op->rope.pairs; pair++) {
        const uint32_t first = op->rope.split ? pair : 2 * pair;
        const uint32_t second = first + (op->rope.split ? op->rope.pairs : 1);
        const uint32_t phase =
            sb_rope_phase(op->rope.frequencies[pair], sb_rope_place(&op->rope, step, row, pair));
        const float cosine = sb_cosine(phase) * op->rope.amplitude,
                    sine = sb_sine(phase) * op->rope.amplitude;
        const float x = values[first], y = values[second];
        values[first] = sb_rotate(x, y, cosine, -sine);
        values[second] = sb_rotate(y, x, cosine, sine);
    }
    if (op->narrow)
        hadamard(values, op->head_width, sb_hadamard_length(op->head_width));
}

float sb_scalar_encode_head(const sb_weights *weights, const sb_attention_op *op, const sb_norm *norm,
                            const sb_step *step, uint32_t row, const float *head, int16_t *codes) {
    float values[SB_MAX_PLAIN_HEAD_WIDTH];
    prepare_head(weights, op, norm, step, row, head, values);
    return sb_encode_wide(values, op->head_width, codes);
}

static float encode_fitted(const float *values, uint32_t width, int8_t *bytes) {
    int16_t codes[SB_MAX_PLAIN_HEAD_WIDTH];
    uint32_t largest = 0;
    for (uint32_t i = 0; i < width; i++)
        largest = SB_MAX(largest, sb_magnitude(values[i]));
    const float inverse = sb_peak_scale(largest, SB_NARROW_TOP).inverse;
    const float scale = sb_encode_peak(values, width, SB_NARROW_TOP, codes);
    float misses = 0, squares = 0;
    for (uint32_t i = 0; i < width; i++) {
        misses += sb_fit_miss(values[i] * inverse, codes[i]);
        squares += (float)(codes[i] * codes[i]);
        bytes[i] = (int8_t)codes[i];
    }
    return sb_fitted_scale(scale, misses, squares);
}

static void store(const key_view *view, uint32_t row, const float *key, const float *value) {
    const uint32_t width = view->op->head_width;
    cache_slot *slot = slot_at(view, view->step->positions[row]);
    float head[SB_MAX_PLAIN_HEAD_WIDTH], value_scale;
    prepare_head(view->weights, view->op, &view->op->key_norm, view->step, row, key, head);
    if (view->op->narrow) {
        slot->key_scale = encode_fitted(head, width, (int8_t *)slot->codes);
        memcpy(head, value, width * sizeof *value);
        hadamard(head, width, sb_value_hadamard_length(width));
        value_scale = encode_fitted(head, width, (int8_t *)slot->codes + width);
    } else {
        slot->key_scale = sb_encode_wide(head, width, slot->codes);
        value_scale = sb_encode_peak(value, width, SB_VALUE_TOP, slot->codes + width);
    }
    slot->value_scale = sb_stored_value_scale(slot->key_scale, value_scale);
}

static void store_latent(const key_view *view, uint32_t row, const float *latent, const float *rotated) {
    cache_slot *slot = slot_at(view, view->step->positions[row]);
    float values[SB_LATENT_WIDTH];
    memcpy(values, latent, sizeof values);
    sb_scalar_normalize(view->weights, &view->op->key_norm, SB_LATENT_WIDTH, values);
    uint32_t largest = 0, squares = 0;
    for (uint32_t i = 0; i < SB_LATENT_WIDTH; i++)
        largest = SB_MAX(largest, sb_magnitude(values[i]));
    for (uint32_t i = 0; i < SB_LATENT_WIDTH; i++)
        squares += sb_wide_square(values[i], sb_wide_prescale(largest, SB_LATENT_WIDTH));
    const sb_group_scale group = sb_latent_scale(sb_wide_scale(largest, squares, SB_LATENT_WIDTH),
                                                 sb_peak_scale(largest, SB_VALUE_TOP));
    for (uint32_t i = 0; i < SB_LATENT_WIDTH; i++)
        slot->codes[i] = (int16_t)(group.inverse == 0 ? 0 : sb_round_wide(values[i] * group.inverse));
    slot->key_scale = group.scale;
    slot->value_scale = sb_scalar_encode_head(view->weights, view->rotated, &view->rotated->key_norm,
                                              view->step, row, rotated, slot->codes + SB_LATENT_WIDTH);
}

typedef struct query_state {
    int16_t codes[SB_MAX_PLAIN_HEAD_WIDTH];
    int16_t rotated_codes[SB_ROTATED_WIDTH];
    float scale, rotated_scale;
    const float *scores; /* optional: by key */
    sb_fold fold;
    float sums[SB_MAX_PLAIN_HEAD_WIDTH];
} query_state;

/* The query sees the keys from `start` up to `end` of the block that begins at `first_key`. */
static void attend_block(const key_view *view, uint32_t first_key, uint32_t start, uint32_t end,
                         query_state *query) {
    const uint32_t width = view->op->head_width;
    float products[SB_BLOCK_KEYS], largest = -SB_INFINITY;
    int16_t room[SB_MAX_PLAIN_HEAD_WIDTH];
    for (uint32_t j = start; j < end; j++) {
        const cache_slot *slot = slot_at(view, first_key + j);
        products[j] =
            (float)sb_scalar_dot(query->codes, codes_of(view, slot, 0, room), width) * slot->key_scale;
        if (query->scores)
            products[j] = sb_shifted_score(products[j], query->scale, query->scores[first_key + j],
                                           view->op->score_scale);
        if (view->rotated)
            products[j] = sb_shifted_score(
                products[j], query->scale,
                (float)sb_scalar_dot(query->rotated_codes, slot->codes + width, SB_ROTATED_WIDTH) *
                    slot->value_scale,
                query->rotated_scale);
        largest = sb_at_least(products[j], largest);
    }
    const float scale = query->scores || view->rotated ? 1.0f : query->scale,
                level = sb_block_level(largest * scale);

    float probabilities[SB_BLOCK_KEYS] = {0}, masses[SB_BLOCK_KEYS] = {0}, lanes[SB_BLOCK_KEYS];
    for (uint32_t j = start; j < end; j++) {
        probabilities[j] = sb_probability(products[j], scale, level);
        const cache_slot *slot = slot_at(view, first_key + j);
        masses[j] = probabilities[j] * (view->rotated ? slot->key_scale : slot->value_scale);
    }
    memcpy(lanes, masses, sizeof lanes);
    const sb_group_scale weighting = sb_weight_scale(sb_tree_sum(lanes, SB_BLOCK_KEYS));

    int32_t block_sums[SB_MAX_PLAIN_HEAD_WIDTH] = {0};
    for (uint32_t j = start; j < end && weighting.inverse != 0; j++) {
        const int16_t weight = (int16_t)sb_round_wide(masses[j] * weighting.inverse);
        const int16_t *value = codes_of(view, slot_at(view, first_key + j), view->rotated ? 0 : width, room);
        for (uint32_t i = 0; i < width; i++)
            block_sums[i] += weight * value[i];
    }

    const sb_fold_factors factors =
        sb_fold_block(&query->fold, level, sb_tree_sum(probabilities, SB_BLOCK_KEYS), weighting.scale);
    for (uint32_t i = 0; i < width; i++)
        query->sums[i] =
            sb_fma((float)block_sums[i], factors.add, sb_fold_rescale(query->sums[i], factors.keep));
}

static float encode_query(const sb_scalar_executable *executable, const sb_attention_op *op,
                          const sb_step *step, uint32_t row, size_t head, int16_t *codes) {
    return sb_scalar_encode_head(executable->program->weights, op, &op->query_norm, step, row,
                                 sb_scalar_row(executable, op->queries, row) + head * op->head_width, codes) *
           op->score_scale;
}

static void attend(const sb_scalar_executable *executable, const key_view *view, uint32_t row, uint32_t head,
                   uint32_t last_key, const float *scores, float *output) {
    const float *sinks = sb_vector_of(view->weights, view->op->sinks);
    query_state query = {.scores = scores, .fold = sinks ? sb_fold_sink(sinks[head]) : sb_fold_start()};
    query.scale = encode_query(executable, view->op, view->step, row, head, query.codes);
    if (view->rotated)
        query.rotated_scale =
            encode_query(executable, view->rotated, view->step, row, head, query.rotated_codes);
    for (uint32_t key = sb_first_key(view->step->positions[row], view->op->window); key <= last_key;) {
        const uint32_t block_start = key - key % SB_BLOCK_KEYS;
        attend_block(view, block_start, key - block_start, SB_MIN(SB_BLOCK_KEYS, last_key + 1 - block_start),
                     &query);
        key = block_start + SB_BLOCK_KEYS;
    }
    const float inverse = sb_reciprocal(query.fold.denominator);
    for (uint32_t i = 0; i < view->op->head_width; i++)
        output[i] = sb_flush(query.sums[i] * inverse);
    if (!view->op->narrow)
        return;
    const uint32_t length = sb_value_hadamard_length(view->op->head_width);
    hadamard(output, view->op->head_width, length);
    for (uint32_t i = 0; i < view->op->head_width; i++)
        output[i] = sb_flush(output[i] * sb_hadamard_scale(length));
}

void sb_scalar_attention(const sb_scalar_executable *executable, const sb_attention_op *op,
                         const sb_step *step) {
    const size_t width = op->head_width;
    const uint32_t heads_of_a_key = op->heads / op->key_heads;
    const size_t score_keys =
        op->scores ? sb_buffer_of(executable->program, op->scores)->width / op->heads : 0;
    const sb_cache_class cache_class = sb_cache_of(executable->program, op->cache)->cache_class;
    const sb_attention_op latent = sb_latent_part(op, false), rotated = sb_latent_part(op, true);
    key_view view = {.op = sb_is_latent(op) ? &latent : op,
                     .rotated = sb_is_latent(op) ? &rotated : NULL,
                     .weights = executable->program->weights,
                     .step = step,
                     .cache = executable->memory.caches[op->cache].pages};
    for (uint32_t row = 0; sb_stores_keys(op) && row < step->rows; row++) {
        view.pages = sb_pages_of(step, sb_sequence_of(step, row), cache_class);
        if (view.rotated)
            store_latent(&view, row, sb_scalar_row(executable, op->keys, row),
                         sb_scalar_row(executable, op->rotated_keys, row));
        for (view.head = 0; !view.rotated && view.head < op->key_heads; view.head++)
            store(&view, row, sb_scalar_row(executable, op->keys, row) + view.head * width,
                  sb_scalar_row(executable, op->values, row) + view.head * width);
    }
    for (uint32_t row = 0; sb_has_queries(op) && row < step->rows; row++) {
        const sb_step_sequence *sequence = sb_sequence_of(step, row);
        uint32_t last_key = sb_last_key(op, step, sequence, row);
        if (op->chosen) {
            view.chosen = sb_scalar_row(executable, op->chosen, row);
            view.chosen_count = sb_buffer_of(executable->program, op->chosen)->width;
            view.position = step->positions[row];
            last_key = sb_chosen_keys(view.position, view.chosen_count) - 1;
        }
        view.pages = sb_pages_of(step, sequence, cache_class);
        for (uint32_t head = 0; head < op->heads; head++) {
            view.head = head / heads_of_a_key;
            attend(executable, &view, row, head, last_key,
                   op->scores ? sb_scalar_row(executable, op->scores, row) + head * score_keys : NULL,
                   sb_scalar_row(executable, op->output, row) + head * width);
        }
    }
}

static void look_up_biases(const sb_scalar_executable *executable, const sb_relative_op *op,
                           const sb_step *step) {
    const size_t keys = sb_buffer_of(executable->program, op->output)->width / op->heads;
    for (uint32_t row = 0; row < step->rows; row++) {
        const uint32_t count = sb_sequence_of(step, row)->keys[SB_CACHE_PAGED].count;
        const float *biases = sb_vector_of(executable->program->weights, op->biases);
        float *scores = sb_scalar_row(executable, op->output, row);
        for (uint32_t head = 0; head < op->heads; head++, biases += 2 * op->reach - 1)
            for (uint32_t key = 0; key < keys; key++)
                *scores++ = key < count ? biases[op->reach - 1 + key - step->positions[row]] : 0.0f;
    }
}

void sb_scalar_relative(const sb_scalar_executable *executable, const sb_relative_op *op,
                        const sb_step *step) {
    if (op->biases) {
        look_up_biases(executable, op, step);
        return;
    }
    const uint32_t columns = sb_buffer_of(executable->program, op->queries)->width,
                   width = columns / op->heads;
    const size_t keys = sb_buffer_of(executable->program, op->output)->width / op->heads;
    const float *shift = sb_vector_of(executable->program->weights, op->shift);
    float *query = executable->scratch;
    for (uint32_t row = 0; row < step->rows; row++) {
        float *scores = sb_scalar_row(executable, op->output, row);
        memset(scores, 0, op->heads * keys * sizeof *scores);
        for (uint32_t i = 0; i < columns; i++)
            query[i] = sb_flush(sb_scalar_row(executable, op->queries, row)[i] + shift[i]);
        for (uint32_t key = 0; key < sb_sequence_of(step, row)->keys[SB_CACHE_PAGED].count; key++) {
            const float *entry =
                sb_scalar_row(executable, op->table, op->reach - 1 + key - step->positions[row]);
            for (uint32_t head = 0; head < op->heads; head++) {
                float sum = 0;
                for (uint32_t i = head * width; i < (head + 1) * width; i++)
                    sum = sb_fma(query[i], entry[i], sum);
                scores[head * keys + key] = sb_flush(sum);
            }
        }
    }
}
