/* Many queries meet a block of keys, with queries as lanes. No maximum or sum then crosses lanes, and the
 * steps of num/attention.h are taken for a whole vector of queries at once. Part of kernels_body.h. */

#define MOST_PANEL_HEAD_WIDTH 128

/* Lanes past the last query repeat it. */
typedef struct query_panel {
    panel_words codes[MOST_PANEL_HEAD_WIDTH / 2];
    panel_floats sums[MOST_PANEL_HEAD_WIDTH];
    panel_floats scale, level, denominator;
    panel_words first_key, key_count;
    const query *queries;
    size_t count;
} query_panel;

/* An encounter holds a panel's intermediate results for one block of keys. */
typedef struct panel_encounter {
    panel_floats terms[SB_BLOCK_KEYS]; /* the scaled dot products, and later the masses */
    panel_words weights[SB_BLOCK_KEYS / 2];
    panel_floats keep, add;
    size_t keys; /* from the block's first to the last that a query sees */
} panel_encounter;

static void start_panel(const query *queries, size_t count, size_t width, query_panel *panel) {
    panel->queries = queries;
    panel->count = count;
    memset(panel->sums, 0, SB_ROUND_UP(width, SB_LANES) * sizeof *panel->sums);
    for (size_t side = 0; side < 2; side++) {
        const query *askers[SB_LANES];
        for (size_t lane = 0; lane < SB_LANES; lane++) {
            const query *asker = askers[lane] = queries + SB_MIN(side * SB_LANES + lane, count - 1);
            panel->scale[side][lane] = asker->scale;
            panel->first_key[side][lane] = asker->keys.first;
            panel->key_count[side][lane] = asker->keys.end - asker->keys.first;
            panel->level[side][lane] = asker->fold.level;
            panel->denominator[side][lane] = asker->fold.denominator;
        }
        for (size_t pair = 0; pair < head_pairs(width); pair += SB_LANES) {
            sb_words square[SB_LANES];
            for (size_t i = 0; i < SB_LANES; i++)
                square[i] = sb_v_load_words(askers[i]->codes + 2 * pair);
            sb_v_transpose(square);
            for (size_t i = 0; i < SB_LANES; i++)
                panel->codes[pair + i][side] = square[i];
        }
    }
}

static void finish_panel(const query_panel *panel, size_t width) {
    for (size_t first = 0; first < panel->count; first += SB_LANES) {
        const size_t side = first / SB_LANES;
        const sb_floats inverse = sb_v_reciprocal(panel->denominator[side]);
        for (size_t column = 0; column < width; column += SB_LANES) {
            sb_words square[SB_LANES];
            for (size_t i = 0; i < SB_LANES; i++)
                square[i] = sb_v_bits(sb_v_flush(panel->sums[column + i][side] * inverse));
            sb_v_transpose(square);
            SB_NOT_UNROLLED
            for (size_t i = 0; i < SB_MIN(SB_LANES, panel->count - first); i++)
                sb_v_store_first(panel->queries[first + i].output + column, sb_v_from_bits(square[i]),
                                 (uint32_t)(width - column));
        }
    }
}

/* Multiplies `steps` pairs of each query by four adjacent keys, or by four adjacent elements of the values.
 * In the block, those start at step `first`, and each panel of them takes `panel_steps` steps. */
SB_SPECIALISED void dot_neighbours(const block_visit *visit, size_t first, size_t panel_steps,
                                   size_t neighbour, const sb_words *pairs, size_t steps, tile_words dots) {
    const size_t start = first + neighbour / PANEL_ROWS * panel_steps;
    const uint8_t *upcoming = visit->upcoming + (first * PANEL_ROWS + neighbour * panel_steps) *
                                                    (sizeof(uint32_t) >> visit->narrow);
    const int16_t *codes = visit->block->codes[start][neighbour % PANEL_ROWS];
    clear_tile(SB_TILE_TOKENS, dots);
    SB_NOT_UNROLLED
    for (size_t run = 0; run < steps; run += STEP_RUN, upcoming += CACHE_LINE) {
        __builtin_prefetch(upcoming, 0, 2);
        SB_UNROLLED
        for (size_t step = 0; step < STEP_RUN; step++, pairs += 2, codes += 2 * PANEL_ROWS) {
            const panel_words sides = {sb_v_pinned(pairs[0]), sb_v_pinned(pairs[1])};
            FOR_TILE (i, SB_TILE_TOKENS)
                dots[i] = sb_v_pinned(sb_v_add_short_dots(dots[i], sides[i % 2], codes, i / 2));
        }
    }
}

static void score_panel(const block_visit *visit, const query_panel *panel, panel_encounter *restrict met) {
    const size_t pairs = head_pairs(visit->width);
    SB_NOT_UNROLLED
    for (size_t key = 0; key < met->keys; key += SB_TILE_TOKENS) {
        tile_words dots;
        dot_neighbours(visit, 0, pairs, key, panel->codes[0], pairs, dots);
        FOR_TILE (i, SB_TILE_TOKENS)
            met->terms[key + i / 2][i % 2] =
                sb_v_from_integer(dots[i]) * visit->block->key_scales[key + i / 2];
    }
}

/* No product reaches minus infinity, which therefore marks a key that a query does not see. */
static void hide_unseen(const block_visit *visit, const query_panel *panel, panel_encounter *restrict met) {
    const size_t seen_by_all = panel->queries[panel->count - 1].keys.first > visit->first_key
                                   ? 0
                                   : SB_MAX(panel->queries->keys.end, visit->first_key) - visit->first_key;
    for (size_t key = seen_by_all; key < met->keys; key++) {
        for (size_t side = 0; side < 2; side++) {
            const sb_words place = (uint32_t)(visit->first_key + key) - panel->first_key[side];
            met->terms[key][side] = sb_v_select((sb_words)(place < panel->key_count[side]),
                                                met->terms[key][side], sb_v_splat(-SB_INFINITY));
        }
    }
}

SB_SPECIALISED sb_floats unless_hidden(sb_floats term, sb_floats values, sb_floats otherwise) {
    return sb_v_if_less(term, sb_v_splat(-FLT_MAX), otherwise, values);
}

/* This is sb_block_level for vectors. A query that sees no key keeps its level, so the fold skips it. */
SB_SPECIALISED sb_floats find_levels(const query_panel *panel, const panel_encounter *met, size_t side) {
    panel_floats largest = {sb_v_splat(-SB_INFINITY), sb_v_splat(-SB_INFINITY)};
    for (size_t key = 0; key < met->keys; key += 2) {
        largest[0] = sb_v_at_least(met->terms[key][side], largest[0]);
        largest[1] = sb_v_at_least(met->terms[SB_MIN(key + 1, met->keys - 1)][side], largest[1]);
    }
    const sb_floats term = sb_v_at_least(largest[0], largest[1]);
    const sb_floats score = term * panel->scale[side], nearest = sb_v_round(score);
    const sb_floats level = sb_v_if_less(nearest, score, nearest + 1.0f, nearest);
    return unless_hidden(term,
                         sb_v_if_less(sb_v_abs(score), sb_v_splat(SB_LEVEL_LIMIT), level, sb_v_splat(SB_NAN)),
                         panel->level[side]);
}

typedef struct lane_masses {
    sb_floats probability, mass;
} lane_masses;

SB_SPECIALISED lane_masses add_masses(lane_masses a, lane_masses b) {
    return (lane_masses){a.probability + b.probability, a.mass + b.mass};
}

/* Turns the terms into masses, and adds them up. The first two rounds of sb_tree_sum stay in registers. */
SB_SPECIALISED lane_masses find_lane_masses(const key_block *block, bool hides, sb_floats scale,
                                            sb_floats level, size_t side, panel_encounter *restrict met) {
    const sb_floats zero = sb_v_splat(0.0f);
    const size_t keys = met->keys;
    lane_masses totals[SB_BLOCK_KEYS / 4];
    SB_NOT_UNROLLED
    for (size_t first = 0; first < SB_COUNT(totals); first++) {
        lane_masses four[4];
        SB_UNROLLED
        for (size_t i = 0; i < 4; i++) {
            const size_t key = first + i * SB_COUNT(totals);
            four[i] = (lane_masses){zero, zero};
            if (key < keys) {
                const sb_floats term = met->terms[key][side], score = sb_v_fma(term, scale, -level);
                const sb_floats probability =
                    sb_v_exp2_coarse(sb_v_at_least(score, sb_v_splat(SB_SCORE_FLOOR)));
                const sb_floats mass = probability * block->value_scales[key];
                four[i] = hides ? (lane_masses){unless_hidden(term, probability, zero),
                                                unless_hidden(term, mass, zero)}
                                : (lane_masses){probability, mass};
            }
            met->terms[key][side] = four[i].mass;
        }
        totals[first] = add_masses(add_masses(four[0], four[2]), add_masses(four[1], four[3]));
    }
    for (size_t half = SB_COUNT(totals) / 2; half; half /= 2)
        for (size_t i = 0; i < half; i++)
            totals[i] = add_masses(totals[i], totals[i + half]);
    return totals[0];
}

/* Returns sb_weight_scale, and stores the weights in pairs. They do not matter where the scale is NaN. */
SB_SPECIALISED sb_floats find_weights(sb_floats mass, size_t side, panel_encounter *met) {
    const sb_floats tiny = sb_v_splat(SB_TINY), zero = sb_v_splat(0.0f);
    const sb_floats inverse = sb_v_if_less(mass, tiny, zero, SB_WEIGHT_SUM * sb_v_reciprocal(mass));
    const size_t keys = SB_ROUND_UP(met->keys, 2 * STEP_RUN);
    for (size_t key = 0; key < keys; key += 2)
        met->weights[key / 2][side] = code_of(met->terms[key][side] * inverse, true) |
                                      code_of(met->terms[key + 1][side] * inverse, true) << 16;
    const sb_floats scale =
        sb_v_if_less(mass, sb_v_splat(0x1p100f), mass * (1.0f / SB_WEIGHT_SUM), sb_v_splat(SB_NAN));
    return sb_v_if_less(mass, tiny, zero, scale);
}

SB_SPECIALISED sb_floats level_factors(sb_floats difference) {
    return sb_v_if_less(difference, sb_v_splat(SB_SCORE_FLOOR), sb_v_splat(0.0f),
                        sb_v_shift_exponent(sb_v_splat(1.0f), difference + SB_ROUNDER));
}

/* Finds the block's weights for one vector of the panel's queries, and folds as sb_fold_block does. */
static void weigh_side(const key_block *block, bool hides, size_t side, query_panel *panel,
                       panel_encounter *restrict met) {
    const sb_floats level = find_levels(panel, met, side), top = sb_v_at_least(level, panel->level[side]);
    const lane_masses totals = find_lane_masses(block, hides, panel->scale[side], level, side, met);
    const sb_floats share = sb_v_if_less(sb_v_abs(level), sb_v_splat(SB_INFINITY), level_factors(level - top),
                                         sb_v_splat(SB_NAN));
    met->keep[side] = level_factors(panel->level[side] - top);
    met->add[side] = sb_v_flush(find_weights(totals.mass, side, met) * share);
    panel->denominator[side] =
        sb_v_fma(totals.probability, share, panel->denominator[side] * met->keep[side]);
    panel->level[side] = top;
}

/* sb_fold_rescale flushes only what it scales down. */
static void add_panel_values(const block_visit *visit, const panel_encounter *met,
                             query_panel *restrict panel) {
    const sb_floats one = sb_v_splat(1.0f), tiny = sb_v_splat(SB_TINY), zero = sb_v_splat(0.0f);
    const panel_floats least = {sb_v_if_less(met->keep[0], one, tiny, zero),
                                sb_v_if_less(met->keep[1], one, tiny, zero)};
    SB_NOT_UNROLLED
    for (size_t element = 0; element < visit->width; element += SB_TILE_TOKENS) {
        tile_words dots;
        dot_neighbours(visit, first_value_step(visit->width), SB_BLOCK_KEYS / 2, element, met->weights[0],
                       SB_DIVIDE_UP(met->keys, 2), dots);
        FOR_TILE (i, SB_TILE_TOKENS) {
            sb_floats *sum = &panel->sums[element + i / 2][i % 2];
            const sb_floats kept = *sum * met->keep[i % 2];
            *sum = sb_v_fma(sb_v_from_integer(dots[i]), met->add[i % 2],
                            sb_v_if_less(sb_v_abs(kept), least[i % 2], zero, kept));
        }
    }
}

static void attend_panel(const block_visit *visit, query_panel *panel) {
    const sb_range earliest = panel->queries->keys, latest = panel->queries[panel->count - 1].keys;
    if (latest.end <= visit->first_key || earliest.first >= visit->first_key + SB_BLOCK_KEYS)
        return;
    panel_encounter met;
    met.keys = SB_MIN(SB_BLOCK_KEYS, latest.end - visit->first_key);
    score_panel(visit, panel, &met);
    const bool hides = latest.first > visit->first_key || earliest.end < visit->first_key + met.keys;
    if (hides)
        hide_unseen(visit, panel, &met);
    SB_NOT_UNROLLED
    for (size_t side = 0; side < 2; side++)
        weigh_side(visit->block, hides, side, panel, &met);
    add_panel_values(visit, &met, panel);
}
