/* Head norms, rotation, and the layout of the key and value cache. Part of kernels_body.h. */

#define HEAD_VECTORS (SB_MAX_HEAD_WIDTH / SB_LANES)
#define PLAIN_HEAD_VECTORS (SB_MAX_PLAIN_HEAD_WIDTH / SB_LANES)
#define KEY_VECTORS (SB_BLOCK_KEYS / SB_LANES)
#define KEY_PANELS (SB_BLOCK_KEYS / PANEL_ROWS)

/* A block is one key head of a page. Both products of attention are shaped like a wide matmul:
 *   keys    [panel of keys][pair of elements]    whose lanes are keys
 *   values  [panel of elements][pair of keys]    whose lanes are elements
 * A narrow cache has bytes in the same order, which each visit widens.
 * A stale slot holds integers, which a weight of zero cancels, and scales, which are masked. */
typedef struct key_block {
    float key_scales[SB_BLOCK_KEYS];
    float value_scales[SB_BLOCK_KEYS];
    int16_t codes[][PANEL_ROWS][2];
} key_block;

static size_t head_panels(size_t width) {
    return SB_DIVIDE_UP(width, PANEL_ROWS);
}

static size_t head_pairs(size_t width) {
    return head_panels(width) * PANEL_ROWS / 2;
}

static size_t first_value_step(size_t width) {
    return KEY_PANELS * head_pairs(width);
}

static size_t block_bytes(uint32_t width) {
    return sizeof(key_block) + 2 * first_value_step(width) * sizeof(panel_words);
}

static key_block *block_of(const sb_attention_task *task, const sb_step_sequence *sequence, size_t index,
                           size_t key_head) {
    const size_t page = sb_pages_of(task->step, sequence, task->cache_class)[index];
    const size_t bytes = task->rotated ? SB_LATENT_PAGE_BYTES : block_bytes(task->op->head_width);
    const size_t pitch = task->op->narrow ? sb_narrow_block_bytes(bytes) : bytes;
    return (key_block *)(task->cache + (page * task->op->key_heads + key_head) * pitch);
}

/* Gives the place of a pair of codes in a block whose codes have so many bytes. */
static uint8_t *pair_at(const key_block *block, size_t code_bytes, size_t step, size_t lane) {
    return (uint8_t *)block->codes + (step * PANEL_ROWS + lane) * 2 * code_bytes;
}

/* A page of latent attention is a block with only values, and then one with only the rotated keys. */
#define LATENT_BLOCK_BYTES (sizeof(key_block) + sizeof(int16_t) * SB_BLOCK_KEYS * SB_LATENT_WIDTH)

/* A rotation has a cosine and a sine for each element of a head, at one position. */
typedef struct rotation {
    sb_floats cosines[PLAIN_HEAD_VECTORS];
    sb_floats sines[PLAIN_HEAD_VECTORS]; /* negated for the first of a pair */
} rotation;

static void find_rotation(const sb_attention_task *task, size_t row, rotation *turn) {
    const sb_rope *rope = &task->op->rope;
    if (!rope->pairs)
        return;
    uint32_t phases[SB_MAX_PLAIN_HEAD_WIDTH], signs[SB_MAX_PLAIN_HEAD_WIDTH];
    const size_t used_bytes = SB_ROUND_UP(2 * (size_t)rope->pairs, SB_LANES) * sizeof(uint32_t);
    memset(phases, 0, used_bytes);
    memset(signs, 0, used_bytes);
    for (size_t pair = 0; pair < rope->pairs; pair++) {
        const size_t first = rope->split ? pair : 2 * pair;
        phases[first] = sb_rope_phase(rope->frequencies[pair],
                                      sb_rope_place(rope, task->step, (uint32_t)row, (uint32_t)pair));
        phases[first + (rope->split ? rope->pairs : 1)] = phases[first];
        signs[first] = 0x80000000U;
    }
    for (size_t i = 0; i * SB_LANES < 2 * (size_t)rope->pairs; i++) {
        const sb_words phase = sb_v_load_words(phases + i * SB_LANES);
        turn->cosines[i] = sb_v_cosine(phase) * rope->amplitude;
        turn->sines[i] = sb_v_from_bits(sb_v_bits(sb_v_sine(phase) * rope->amplitude) ^
                                        sb_v_load_words(signs + i * SB_LANES));
    }
}

static size_t head_vectors(size_t width) {
    return 2 * head_panels(width);
}

/* Returns how many heads are encoded together. */
static size_t head_batch(size_t width) {
    return SB_MIN(SB_BATCH_GROUPS, BATCH_VECTORS / head_vectors(width));
}

SB_SPECIALISED void load_head(const float *head, size_t width, sb_floats *vectors) {
    const size_t count = head_vectors(width);
    if (count * SB_LANES > width) {
        vectors[count - 2] = vectors[count - 1] = sb_v_splat(0.0f);
        memcpy(vectors, head, width * sizeof *head);
        return;
    }
    for (size_t i = 0; i < count; i++) /* pinned, or it becomes a call that takes longer than the copy */
        vectors[i] = sb_v_from_bits(sb_v_pinned(sb_v_load_words(head + i * SB_LANES)));
}

/* A head fills the first of a norm's lanes, and the zeros in the others change no sum. */
static void normalize_head(const float *weight, float epsilon, uint32_t width, size_t count,
                           sb_floats *vectors) {
    sb_floats squares[HEAD_VECTORS];
    SB_UNROLLED
    for (size_t i = 0; i < HEAD_VECTORS; i++)
        squares[i] = i < count ? vectors[i] * vectors[i] : sb_v_splat(0.0f);
    for (size_t i = HEAD_VECTORS; i < count; i++)
        squares[i - HEAD_VECTORS] += vectors[i] * vectors[i];
    const sb_floats factor = sb_v_splat(sb_norm_factor(sb_v_tree_sum(squares, HEAD_VECTORS), width, epsilon));
    for (size_t i = 0; i < count; i++)
        vectors[i] = sb_v_normalize(vectors[i], factor, sb_v_load(weight + i * SB_LANES), sb_v_splat(0.0f));
}

static void rotate_head(const sb_rope *rope, const rotation *turn, sb_floats *vectors) {
    const float *head = (const float *)vectors;
    const size_t rotated = 2 * (size_t)rope->pairs;
    float partners[SB_MAX_PLAIN_HEAD_WIDTH + SB_LANES];
    sb_v_store(partners + rotated, sb_v_splat(0.0f));
    if (rope->split) {
        memcpy(partners, head + rope->pairs, rope->pairs * sizeof *head);
        memcpy(partners + rope->pairs, head, rope->pairs * sizeof *head);
    } else {
        for (size_t i = 0; i < rotated; i += 2) {
            partners[i] = head[i + 1];
            partners[i + 1] = head[i];
        }
    }
    for (size_t i = 0; i * SB_LANES < rotated; i++) {
        const sb_floats turned =
            sb_v_rotate(vectors[i], sb_v_load(partners + i * SB_LANES), turn->cosines[i], turn->sines[i]);
        vectors[i] = sb_v_select(sb_v_first_lanes((int32_t)(rotated - i * SB_LANES)), turned, vectors[i]);
    }
}

/* The first rounds stay within a vector. Padding is zeros, and so it remains. */
static void hadamard(uint32_t width, size_t length, sb_floats *vectors) {
    const size_t count = head_vectors(width);
    SB_UNROLLED
    for (size_t distance = 1; distance < SB_LANES; distance *= 2) {
        for (size_t i = 0; distance < length && i < count; i++) {
            sb_floats partners, signs;
            SB_UNROLLED
            for (size_t lane = 0; lane < SB_LANES; lane++) {
                partners[lane] = vectors[i][lane ^ distance];
                signs[lane] = lane & distance ? -1.0f : 1.0f;
            }
            vectors[i] = vectors[i] * signs + partners;
        }
    }
    for (size_t distance = 1; distance * SB_LANES < length; distance *= 2) {
        for (size_t i = 0; i < count; i++) {
            if (i & distance)
                continue;
            const sb_floats low = vectors[i], high = vectors[i + distance];
            vectors[i] = low + high;
            vectors[i + distance] = low - high;
        }
    }
}

static void prepare_head(const sb_attention_task *task, bool is_key, const rotation *turn, const float *head,
                         sb_floats *vectors) {
    const sb_attention_op *op = task->op;
    const float *weight = is_key ? task->key_norm : task->query_norm;
    load_head(head, op->head_width, vectors);
    if (weight)
        normalize_head(weight, (is_key ? op->key_norm : op->query_norm).epsilon, op->head_width,
                       head_vectors(op->head_width), vectors);
    if (op->rope.pairs)
        rotate_head(&op->rope, turn, vectors);
    if (op->narrow)
        hadamard(op->head_width, sb_hadamard_length(op->head_width), vectors);
}

static void store_key(size_t width, const sb_floats *key, float inverse, key_block *block, size_t slot) {
    int16_t codes[SB_MAX_PLAIN_HEAD_WIDTH];
    write_codes(key, head_vectors(width), inverse, true, codes);
    const size_t pairs = head_pairs(width);
    for (size_t pair = 0; pair < pairs; pair++)
        memcpy(block->codes[slot / PANEL_ROWS * pairs + pair][slot % PANEL_ROWS], codes + 2 * pair,
               2 * sizeof *codes);
}

static void store_value(size_t width, const sb_floats *value, float inverse, key_block *block,
                        size_t first_step, size_t slot) {
    int16_t codes[SB_MAX_PLAIN_HEAD_WIDTH];
    write_codes(value, head_vectors(width), inverse, false, codes);
    for (size_t panel = 0; panel < head_panels(width); panel++) {
        const size_t step = first_step + panel * SB_BLOCK_KEYS / 2 + slot / 2;
        for (size_t i = 0; i < PANEL_ROWS; i++)
            block->codes[step][i][slot % 2] = codes[panel * PANEL_ROWS + i];
    }
}

/* Writes the codes, and returns the scale. */
static float encode_fitted(const sb_floats *head, size_t count, int16_t *codes) {
    group_scales found;
    find_peak_scales(head, 1, count, SB_NARROW_TOP, &found);
    write_codes(head, count, found.inverses[0], false, codes);
    if (found.inverses[0] == 0.0f)
        return found.scales[0];
    sb_floats misses = sb_v_splat(0.0f), squares = misses;
    for (size_t i = 0; i < count; i++) {
        const sb_floats scaled = head[i] * found.inverses[0], code = sb_v_round(scaled);
        misses += code * sb_v_round((scaled - code) * 256.0f);
        squares += code * code;
    }
    return sb_fitted_scale(found.scales[0], sb_v_tree_sum(&misses, 1), sb_v_tree_sum(&squares, 1));
}

static void store_bytes(uint32_t width, const sb_floats *key, sb_floats *value, key_block *block,
                        size_t slot) {
    int16_t keys[SB_MAX_PLAIN_HEAD_WIDTH], values[SB_MAX_PLAIN_HEAD_WIDTH];
    hadamard(width, sb_value_hadamard_length(width), value);
    block->key_scales[slot] = encode_fitted(key, head_vectors(width), keys);
    block->value_scales[slot] =
        sb_stored_value_scale(block->key_scales[slot], encode_fitted(value, head_vectors(width), values));
    const size_t pairs = head_pairs(width), value_step = first_value_step(width) + slot / 2;
    for (size_t i = 0; i < 2 * pairs; i++) {
        pair_at(block, 1, slot / PANEL_ROWS * pairs + i / 2, slot % PANEL_ROWS)[i % 2] = (uint8_t)keys[i];
        pair_at(block, 1, value_step + i / PANEL_ROWS * SB_BLOCK_KEYS / 2, i % PANEL_ROWS)[slot % 2] =
            (uint8_t)values[i];
    }
}

static void store_heads(const sb_attention_task *task, const rotation *turn, size_t row, size_t first,
                        size_t heads) {
    const size_t width = task->op->head_width, count = head_vectors(width);
    const size_t position = task->step->positions[row], slot = position % SB_BLOCK_KEYS;
    sb_floats keys[BATCH_VECTORS], values[BATCH_VECTORS];
    for (size_t i = 0; i < heads; i++) {
        prepare_head(task, true, turn, sb_row_at(task->keys, row) + (first + i) * width, keys + i * count);
        load_head(sb_row_at(task->values, row) + (first + i) * width, width, values + i * count);
    }
    const sb_step_sequence *sequence = sb_sequence_of(task->step, (uint32_t)row);
    if (task->op->narrow) {
        for (size_t i = 0; i < heads; i++)
            store_bytes(task->op->head_width, keys + i * count, values + i * count,
                        block_of(task, sequence, position / SB_BLOCK_KEYS, first + i), slot);
        return;
    }
    group_scales of_keys, of_values;
    find_wide_scales(keys, heads, count, &of_keys);
    find_peak_scales(values, heads, count, SB_VALUE_TOP, &of_values);
    for (size_t i = 0; i < heads; i++) {
        key_block *block = block_of(task, sequence, position / SB_BLOCK_KEYS, first + i);
        block->key_scales[slot] = of_keys.scales[i];
        block->value_scales[slot] = sb_stored_value_scale(of_keys.scales[i], of_values.scales[i]);
        store_key(width, keys + i * count, of_keys.inverses[i], block, slot);
        store_value(width, values + i * count, of_values.inverses[i], block, first_value_step(width), slot);
    }
}

/* A latent's codes are under 2048, where both roundings agree. */
static void store_latent(const sb_attention_task *task, uint32_t row) {
    const size_t position = task->step->positions[row], slot = position % SB_BLOCK_KEYS;
    key_block *block = block_of(task, sb_sequence_of(task->step, row), position / SB_BLOCK_KEYS, 0);
    key_block *second = (key_block *)((uint8_t *)block + LATENT_BLOCK_BYTES);
    sb_floats head[PLAIN_HEAD_VECTORS];
    group_scales wide, peak;
    rotation turn;
    find_rotation(task->rotated, row, &turn);
    prepare_head(task, true, &turn, sb_row_at(task->keys, row), head);
    find_wide_scales(head, 1, PLAIN_HEAD_VECTORS, &wide);
    find_peak_scales(head, 1, PLAIN_HEAD_VECTORS, SB_VALUE_TOP, &peak);
    const sb_group_scale group = sb_latent_scale((sb_group_scale){wide.scales[0], wide.inverses[0]},
                                                 (sb_group_scale){peak.scales[0], peak.inverses[0]});
    block->value_scales[slot] = group.scale;
    store_value(SB_LATENT_WIDTH, head, group.inverse, block, 0, slot);
    prepare_head(task->rotated, true, &turn, sb_row_at(task->rotated->keys, row), head);
    find_wide_scales(head, 1, head_vectors(SB_ROTATED_WIDTH), &wide);
    second->key_scales[slot] = wide.scales[0];
    store_key(SB_ROTATED_WIDTH, head, wide.inverses[0], second, slot);
}

static void store_keys(const sb_attention_task *task, uint32_t row) {
    if (task->rotated) {
        store_latent(task, row);
        return;
    }
    const size_t heads = task->op->key_heads, batch = head_batch(task->op->head_width);
    rotation turn;
    find_rotation(task, row, &turn);
    for (size_t first = 0; first < heads; first += batch)
        store_heads(task, &turn, row, first, SB_MIN(batch, heads - first));
}

/* A visit is one block in a walk through a sequence's keys. */
typedef struct block_visit {
    const key_block *block;
    const uint8_t *upcoming; /* the codes of the block to prefetch */
    size_t first_key;
    size_t width;
    float score_scale;
    const key_block *latents; /* with latent attention, where `block` has them as values: the same as keys */
    bool narrow;              /* `upcoming` has bytes, so that its offsets are shifted by one */
} block_visit;

/* A walk serves the queries of one sequence and key head. They see the same keys as `row`, or fewer. */
typedef struct key_walk {
    const sb_step_sequence *sequence;
    uint32_t row;
    size_t key_head;
    size_t end; /* of the blocks */
} key_walk;

/* Room for one block: widened, of a sparse row's keys, or of latents as keys. The second half can hold a
 * sparse row's bytes. */
typedef struct gathered_block {
    _Alignas(
        64) uint8_t bytes[2 * (sizeof(key_block) + 2 * sizeof(int16_t) * SB_BLOCK_KEYS * SB_MAX_HEAD_WIDTH)];
} gathered_block;

SB_SPECIALISED void copy_group(const key_block *from, size_t source, size_t width, size_t code_bytes,
                               key_block *to, size_t slot) {
    const size_t pairs = head_pairs(width);
    memcpy(to->key_scales + slot, from->key_scales + source, SB_GROUP_KEYS * sizeof(float));
    memcpy(to->value_scales + slot, from->value_scales + source, SB_GROUP_KEYS * sizeof(float));
    for (size_t pair = 0; pair < pairs; pair++)
        memcpy(pair_at(to, code_bytes, slot / PANEL_ROWS * pairs + pair, slot % PANEL_ROWS),
               pair_at(from, code_bytes, source / PANEL_ROWS * pairs + pair, source % PANEL_ROWS),
               code_bytes * 2 * SB_GROUP_KEYS);
    for (size_t panel = 0; panel < head_panels(width); panel++) {
        const size_t step = first_value_step(width) + panel * SB_BLOCK_KEYS / 2;
        memcpy(pair_at(to, code_bytes, step + slot / 2, 0), pair_at(from, code_bytes, step + source / 2, 0),
               code_bytes * SB_GROUP_KEYS * PANEL_ROWS);
    }
}

/* Slots past the row's last key repeat its last group, and count as stale. */
static void gather_block(const sb_attention_task *task, const key_walk *walk, size_t index,
                         key_block *block) {
    const uint32_t position = task->step->positions[walk->row];
    const uint32_t last = (sb_chosen_keys(position, task->chosen_count) - 1) / SB_GROUP_KEYS;
    for (size_t i = 0; i < SB_BLOCK_GROUPS; i++) {
        const size_t group = sb_seen_group(sb_row_at(task->chosen, walk->row), task->chosen_count, position,
                                           (uint32_t)SB_MIN(index * SB_BLOCK_GROUPS + i, last));
        const key_block *from = block_of(task, walk->sequence, group / SB_BLOCK_GROUPS, walk->key_head);
        const size_t source = group % SB_BLOCK_GROUPS * SB_GROUP_KEYS;
        if (task->op->narrow)
            copy_group(from, source, task->op->head_width, sizeof(int8_t), block, i * SB_GROUP_KEYS);
        else
            copy_group(from, source, task->op->head_width, sizeof(int16_t), block, i * SB_GROUP_KEYS);
    }
}

static void widen_block(const key_block *narrow, size_t width, key_block *wide) {
    memcpy(wide, narrow, sizeof *wide);
    const int8_t *restrict bytes = (const int8_t *)narrow->codes;
    int16_t *restrict codes = (int16_t *)wide->codes;
    const size_t count = 2 * SB_BLOCK_KEYS * 2 * head_pairs(width);
    for (size_t i = 0; i < count; i++)
        codes[i] = (int16_t)bytes[i];
}

/* Lays latents out as keys. A step's pair is a lane of both sides of a panel, which needs no shuffle, so
 * queries pair their elements in the same way. */
static void turn_latents(const key_block *values, key_block *keys) {
    memcpy(keys->key_scales, values->value_scales, sizeof keys->key_scales);
    for (size_t panel = 0; panel < head_panels(SB_LATENT_WIDTH); panel++) {
        for (size_t key = 0; key < SB_BLOCK_KEYS; key += SB_LANES) {
            sb_words square[SB_LANES];
            SB_UNROLLED
            for (size_t i = 0; i < SB_LANES; i += 2) {
                const size_t step = (panel * SB_BLOCK_KEYS + key + i) / 2;
                const sb_words low = sb_v_load_words(values->codes[step][0]),
                               high = sb_v_load_words(values->codes[step][SB_LANES]);
                square[i] = (low & 0xffffU) | high << 16;
                square[i + 1] = low >> 16 | (high & 0xffff0000U);
            }
            sb_v_transpose(square);
            const size_t first = key / PANEL_ROWS * head_pairs(SB_LATENT_WIDTH) + panel * SB_LANES;
            SB_UNROLLED
            for (size_t i = 0; i < SB_LANES; i++)
                memcpy(keys->codes[first + i][key % PANEL_ROWS], &square[i], sizeof *square);
        }
    }
}

/* Visits block `index` of a walk, and prefetches the next. */
static block_visit visit_block(const sb_attention_task *task, const key_walk *walk, size_t index,
                               gathered_block *room) {
    key_block *own = (key_block *)room->bytes;
    block_visit visit = {.first_key = index * SB_BLOCK_KEYS,
                         .width = task->op->head_width,
                         .score_scale = task->op->score_scale,
                         .narrow = task->op->narrow};
    if (sb_is_sparse(task, walk->row)) {
        key_block *gathered = (key_block *)(room->bytes + sizeof room->bytes / 2);
        gather_block(task, walk, index, gathered);
        visit.block = gathered;
        visit.upcoming = (const uint8_t *)gathered->codes;
    } else {
        const key_block *upcoming =
            block_of(task, walk->sequence, SB_MIN(index + 1, walk->end - 1), walk->key_head);
        prefetch((const uint8_t *)upcoming, sizeof *upcoming);
        visit.block = block_of(task, walk->sequence, index, walk->key_head);
        visit.upcoming = (const uint8_t *)upcoming->codes;
    }
    if (task->rotated) {
        turn_latents(visit.block, own);
        visit.latents = own;
    } else if (visit.narrow) {
        widen_block(visit.block, visit.width, own);
        visit.block = own;
    }
    return visit;
}
