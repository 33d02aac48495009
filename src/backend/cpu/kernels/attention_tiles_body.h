/* A few queries meet a block of keys, with keys as lanes. Part of kernels_body.h. */

/* An encounter holds one query's intermediate results for one block of keys. */
typedef struct encounter {
    sb_floats terms[KEY_VECTORS]; /* the scaled dot products, and later the masses */
    int16_t weights[SB_BLOCK_KEYS];
    sb_range keys; /* within the block */
    float level;
    float probability_sum;
    sb_group_scale weighting;
    sb_fold_factors factors;
} encounter;

/* Multiplies `steps` steps of the block, from `first` on, by each token's pairs. */
SB_SPECIALISED void dot_steps(const block_visit *visit, size_t first, size_t steps, const int16_t *pairs,
                              size_t stride, size_t tokens, tile_words dots) {
    clear_tile(tokens, dots);
    SB_NOT_UNROLLED
    for (size_t run = 0; run < steps; run += STEP_RUN) {
        const uint8_t *codes = (const uint8_t *)visit->block->codes[first + run];
        prefetch(visit->upcoming + (first + run) * (sizeof(panel_words) >> visit->narrow),
                 STEP_RUN * sizeof(panel_words));
        SB_UNROLLED
        for (size_t step = 0; step < STEP_RUN; step++)
            add_short_products(item(codes, step, 0), item(codes, step, 1), pairs + 2 * run, step, stride,
                               tokens, dots);
    }
}

SB_SPECIALISED void score_keys(const block_visit *visit, size_t keys, const int16_t *codes, size_t tokens,
                               encounter *met) {
    const size_t pairs = head_pairs(visit->width);
    for (size_t panel = 0; panel * PANEL_ROWS < keys; panel++) {
        tile_words dots;
        dot_steps(visit, panel * pairs, pairs, codes, sizeof(query), tokens, dots);
        FOR_TILE (i, tokens) {
            const size_t vector = 2 * panel + i % 2;
            met[i / 2].terms[vector] =
                sb_v_from_integer(dots[i]) * sb_v_load(visit->block->key_scales + vector * SB_LANES);
        }
    }
}

/* This is sb_shifted_score for vectors. */
static void shift_scores(const float *shifts, float shift_scale, const query *asker, encounter *met) {
    const sb_floats infinity = sb_v_splat(SB_INFINITY);
    for (size_t i = 0; i * SB_LANES < met->keys.end; i++) {
        const sb_floats score = sb_v_fma(met->terms[i], sb_v_splat(asker->product_scale),
                                         sb_v_load(shifts + i * SB_LANES) * shift_scale);
        met->terms[i] = sb_v_if_less(sb_v_abs(score), infinity, score, infinity);
    }
}

/* Latent attention goes through the loop twice, so that its code is there only once. */
SB_SPECIALISED void score_parts(const block_visit *visit, size_t keys, const query *queries, size_t tokens,
                                encounter *met) {
    encounter rotated[SB_TILE_TOKENS];
    block_visit part = *visit;
    const size_t parts = visit->latents ? 2 : 1;
    SB_NOT_UNROLLED
    for (size_t second = 0; second < parts; second++) {
        if (visit->latents)
            part.block = second ? (const key_block *)((const uint8_t *)visit->block + LATENT_BLOCK_BYTES)
                                : visit->latents;
        if (second) {
            part.width = SB_ROTATED_WIDTH;
            part.upcoming += LATENT_BLOCK_BYTES;
        }
        score_keys(&part, keys, queries->codes + second * SB_LATENT_WIDTH, tokens, second ? rotated : met);
    }
    for (size_t i = 0; visit->latents && i < tokens; i++)
        shift_scores((const float *)rotated[i].terms, queries[i].rotated_scale, &queries[i], &met[i]);
}

SB_SPECIALISED sb_floats if_seen(sb_range keys, size_t vector, sb_floats values, float otherwise) {
    const size_t first = vector * SB_LANES;
    if (keys.first <= first && first + SB_LANES <= keys.end)
        return values;
    const sb_words seen =
        sb_v_first_lanes((int32_t)(keys.end - first)) & ~sb_v_first_lanes((int32_t)(keys.first - first));
    return sb_v_select(seen, values, sb_v_splat(otherwise));
}

SB_SPECIALISED void find_level(sb_range keys, const query *asker, encounter *met) {
    sb_floats largest = sb_v_splat(-SB_INFINITY);
    for (size_t i = 0; i * SB_LANES < keys.end; i++)
        largest = sb_v_at_least(if_seen(keys, i, met->terms[i], -SB_INFINITY), largest);
    met->level = sb_block_level(sb_v_largest(largest) * asker->scale);
}

/* This is sb_probability for vectors. */
SB_SPECIALISED void find_masses(sb_range keys, const key_block *block, const query *asker, encounter *met) {
    sb_floats probabilities[KEY_VECTORS];
    sb_floats masses[KEY_VECTORS];
    const sb_floats scale = sb_v_splat(asker->scale);
    const sb_floats offset = sb_v_splat(-met->level);
    SB_UNROLLED
    for (size_t i = 0; i < KEY_VECTORS; i++) {
        probabilities[i] = masses[i] = sb_v_splat(0.0f);
        if (i * SB_LANES < keys.end) {
            const sb_floats score = sb_v_fma(met->terms[i], scale, offset);
            const sb_floats probability = sb_v_exp2_coarse(sb_v_at_least(score, sb_v_splat(SB_SCORE_FLOOR)));
            probabilities[i] = if_seen(keys, i, probability, 0.0f);
            masses[i] = if_seen(keys, i, probability * sb_v_load(block->value_scales + i * SB_LANES), 0.0f);
        }
        met->terms[i] = masses[i];
    }
    met->probability_sum = sb_v_tree_sum(probabilities, KEY_VECTORS);
    met->weighting = sb_weight_scale(sb_v_tree_sum(masses, KEY_VECTORS));
}

SB_SPECIALISED sb_fold_factors take_in_block(query *asker, const encounter *met) {
    if (!asker->part)
        return sb_fold_block(&asker->fold, met->level, met->probability_sum, met->weighting.scale);
    asker->part->level = met->level;
    asker->part->probability_sum = met->probability_sum;
    asker->part->weight_scale = met->weighting.scale;
    return (sb_fold_factors){1.0f, 1.0f};
}

SB_SPECIALISED void rescale_sums(float keep, size_t width, query *asker) {
    for (size_t i = 0; keep != 1.0f && i < head_vectors(width); i++)
        asker->sums[i] = sb_v_flush(asker->sums[i] * keep);
}

/* Each stage goes over all the queries, so that their chains of dependent steps overlap. */
SB_SPECIALISED void weigh_stages(const key_block *block, bool whole, query *queries, size_t count,
                                 encounter *met) {
    const sb_range all = {0, SB_BLOCK_KEYS};
    for (size_t i = 0; i < count; i++)
        find_level(whole ? all : met[i].keys, &queries[i], &met[i]);
    for (size_t i = 0; i < count; i++)
        find_masses(whole ? all : met[i].keys, block, &queries[i], &met[i]);
    for (size_t i = 0; i < count; i++) {
        write_codes(met[i].terms, KEY_VECTORS, met[i].weighting.inverse, true, met[i].weights);
        met[i].factors = take_in_block(&queries[i], &met[i]);
    }
}

static void weigh_keys(const block_visit *visit, query *queries, size_t count, encounter *met) {
    for (size_t i = 0; queries->scores && i < count; i++)
        shift_scores(queries[i].scores + visit->first_key, visit->score_scale, &queries[i], &met[i]);
    if (met[0].keys.end == SB_BLOCK_KEYS && met[count - 1].keys.first == 0)
        weigh_stages(visit->block, true, queries, count, met);
    else
        weigh_stages(visit->block, false, queries, count, met);
    for (size_t i = 0; i < count; i++)
        rescale_sums(met[i].factors.keep, visit->width, &queries[i]);
}

SB_SPECIALISED void add_values(const block_visit *visit, size_t keys, const encounter *met, size_t tokens,
                               query *queries) {
    const size_t first_step = visit->latents ? 0 : first_value_step(visit->width);
    for (size_t panel = 0; panel < head_panels(visit->width); panel++) {
        tile_words dots;
        dot_steps(visit, first_step + panel * SB_BLOCK_KEYS / 2, SB_DIVIDE_UP(keys, 2), met->weights,
                  sizeof *met, tokens, dots);
        FOR_TILE (i, tokens) {
            sb_floats *sum = &queries[i / 2].sums[2 * panel + i % 2];
            *sum = sb_v_fma(sb_v_from_integer(dots[i]), sb_v_splat(met[i / 2].factors.add), *sum);
        }
    }
}

/* Every query sees a key of the block, and the queries are in order of the keys that they see. */
SB_SPECIALISED void attend_tile(const block_visit *visit, query *queries, size_t tokens) {
    encounter met[SB_TILE_TOKENS];
    for (size_t i = 0; i < tokens; i++)
        met[i].keys =
            (sb_range){(uint32_t)(SB_MAX(queries[i].keys.first, visit->first_key) - visit->first_key),
                       (uint32_t)SB_MIN(SB_BLOCK_KEYS, queries[i].keys.end - visit->first_key)};
    score_parts(visit, met[tokens - 1].keys.end, queries, tokens, met);
    weigh_keys(visit, queries, tokens, met);
    add_values(visit, met[tokens - 1].keys.end, met, tokens, queries);
}

static void attend_block(const block_visit *visit, query *queries, size_t count) {
    size_t next = 0;
    while (next < count && queries[next].keys.end <= visit->first_key)
        next++;
    while (next < count && queries[count - 1].keys.first >= visit->first_key + SB_BLOCK_KEYS)
        count--;
    for (; next + SB_TILE_TOKENS <= count; next += SB_TILE_TOKENS)
        attend_tile(visit, queries + next, SB_TILE_TOKENS);
    if (count - next == 3)
        attend_tile(visit, queries + next, 3);
    else if (count - next == 2)
        attend_tile(visit, queries + next, 2);
    else if (count - next == 1)
        attend_tile(visit, queries + next, 1);
}
