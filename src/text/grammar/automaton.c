/* Makes a pattern's automaton by the subset construction. A state is the term that the text so far leads to,
 * and the text's length as far as that matters. */
#include "base/memory.h"
#include "base/sizes.h"
#include "text/grammar/terms.h"

#include <stdlib.h>

#define MOST_STATES 8192U

typedef struct construction {
    sb_terms terms;
    sb_automaton *automaton;
    uint32_t least;
    sb_ids states; /* each one's own term, whose words are the text's term and length */
    size_t next_capacity;
} construction;

static sb_status start_class(const construction *build, uint32_t code) {
    sb_automaton *automaton = build->automaton;
    uint32_t *starts = automaton->class_starts, index = automaton->class_count;
    while (index && starts[index - 1] > code)
        index--;
    if (code > SB_LAST_CHARACTER || (index && starts[index - 1] == code))
        return SAMEBITS_OK;
    if (automaton->class_count == SB_COUNT(automaton->class_starts))
        return sb_pattern_too_complex(build->terms.error);
    memmove(starts + index + 1, starts + index, (automaton->class_count++ - index) * sizeof *starts);
    starts[index] = code;
    return SAMEBITS_OK;
}

/* U+0000 and the surrogates are never written, so they get classes that lead nowhere. */
static sb_status find_classes(const construction *build) {
    static const uint32_t always[] = {0, 1, SB_FIRST_SURROGATE, 0xE000};
    for (size_t i = 0; i < SB_COUNT(always); i++)
        SB_TRY(start_class(build, always[i]));
    for (size_t i = 0; i < build->terms.pattern->range_count; i++) {
        SB_TRY(start_class(build, build->terms.pattern->ranges[i].low));
        SB_TRY(start_class(build, build->terms.pattern->ranges[i].high + 1));
    }
    sb_automaton *automaton = build->automaton;
    for (uint32_t code = 0, index = 0; code < sizeof automaton->ascii_classes; code++) {
        index += automaton->class_starts[index + 1] == code;
        automaton->ascii_classes[code] = (uint8_t)index;
    }
    return SAMEBITS_OK;
}

static sb_status find_state(construction *build, uint32_t term, uint32_t length, uint16_t *state) {
    sb_terms *terms = &build->terms;
    const size_t first = terms->words.count;
    SB_TRY(sb_ids_append(&terms->words, (int32_t)term, terms->error));
    SB_TRY(sb_ids_append(&terms->words, term == SB_TERM_NEVER ? 0 : (int32_t)length, terms->error));
    SB_TRY(sb_terms_intern(terms, SB_TERM_STATE, first, &term));
    if (!terms->items[term].row) {
        if (build->states.count == MOST_STATES)
            return SB_FAIL(terms->error, ARGUMENT,
                           "the \"pattern\" is too complex, with over 8,192 states; simplify it");
        SB_TRY(sb_ids_append(&build->states, (int32_t)term, terms->error));
        terms->items[term].row = (uint32_t)build->states.count;
    }
    *state = (uint16_t)(terms->items[term].row - 1);
    return SAMEBITS_OK;
}

static uint32_t word_of(const construction *build, size_t state, uint32_t index) {
    const sb_terms *terms = &build->terms;
    return (uint32_t)terms->words.items[terms->items[build->states.items[state]].first_word + index];
}

static sb_status add_transitions(construction *build, size_t state) {
    sb_automaton *automaton = build->automaton;
    const uint32_t classes = automaton->class_count;
    SB_TRY_MEMORY(sb_reserve(&automaton->next, &build->next_capacity, state + 1, classes * sizeof(uint16_t),
                             build->terms.error));
    const uint32_t term = word_of(build, state, 0),
                   length = SB_MIN(word_of(build, state, 1) + 1, build->least);
    uint16_t *row = automaton->next + state * classes;
    for (uint32_t index = 0, last = UINT32_MAX; index < classes; index++) {
        const uint32_t code = automaton->class_starts[index];
        uint32_t next = SB_TERM_NEVER;
        if (code && (code < SB_FIRST_SURROGATE || code > SB_LAST_SURROGATE))
            SB_TRY(sb_terms_next(&build->terms, term, index, &next));
        if (index && next == last)
            row[index] = row[index - 1];
        else
            SB_TRY(find_state(build, next, length, &row[index]));
        last = next;
    }
    return SAMEBITS_OK;
}

/* States were found breadth first, so going through them backwards settles most in one round. */
static sb_status find_shortest(construction *build) {
    sb_automaton *automaton = build->automaton;
    const sb_terms *terms = &build->terms;
    uint16_t *shortest = automaton->shortest =
        sb_allocate(automaton->state_count, sizeof *shortest, terms->error);
    SB_TRY_MEMORY(shortest);
    for (size_t state = 0; state < automaton->state_count; state++) {
        const bool matches = terms->items[word_of(build, state, 0)].matches_empty;
        shortest[state] = matches && word_of(build, state, 1) == build->least ? 0 : SB_NEVER;
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t cell = automaton->state_count * automaton->class_count; cell--; --*terms->budget) {
            const uint32_t state = cell / automaton->class_count;
            if (shortest[automaton->next[cell]] + 1 < shortest[state]) {
                shortest[state] = (uint16_t)(shortest[automaton->next[cell]] + 1);
                changed = true;
            }
        }
        if (*terms->budget < 0)
            return sb_pattern_too_complex(terms->error);
    }
    return SAMEBITS_OK;
}

static sb_status construct(construction *build) {
    SB_TRY(find_classes(build));
    uint32_t start = 0;
    uint16_t state = 0;
    SB_TRY(sb_terms_open(&build->terms, &start));
    SB_TRY(find_state(build, start, 0, &state));
    for (size_t i = 0; i < build->states.count; i++)
        SB_TRY(add_transitions(build, i));
    build->automaton->state_count = (uint32_t)build->states.count;
    return find_shortest(build);
}

sb_status sb_automaton_create(const sb_pattern *pattern, uint32_t least, int64_t *budget,
                              sb_automaton **automaton, sb_error *error) {
    *automaton = sb_allocate(1, sizeof **automaton, error);
    SB_TRY_MEMORY(*automaton);
    construction build = {{pattern, *automaton, budget, .error = error}, *automaton, .least = least};
    const sb_status status = construct(&build);
    sb_terms_close(&build.terms);
    free(build.states.items);
    return status;
}

/* Gives 0 while the count of some next state is unknown. */
static uint32_t count_texts(const sb_automaton *automaton, uint32_t state) {
    uint64_t count = !automaton->shortest[state];
    for (uint32_t index = 0; index < automaton->class_count; index++) {
        const uint32_t next = sb_next_state(automaton, state, index);
        if (automaton->shortest[next] != SB_NEVER && !automaton->text_counts[next])
            return 0;
        count += (uint64_t)automaton->text_counts[next] *
                 (sb_class_end(automaton, index) - automaton->class_starts[index]);
    }
    return (uint32_t)SB_MIN(count, UINT32_MAX);
}

/* A count that stays unknown is that of a state which leads to a loop. */
sb_status sb_automaton_count_texts(sb_automaton *automaton, int64_t *budget, sb_error *error) {
    if (automaton->text_counts)
        return SAMEBITS_OK;
    uint32_t *counts = automaton->text_counts = sb_allocate(automaton->state_count, sizeof *counts, error);
    SB_TRY_MEMORY(counts);
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t state = automaton->state_count; state--;) {
            if (!counts[state]) {
                counts[state] = count_texts(automaton, state);
                changed |= counts[state] != 0;
                *budget -= automaton->class_count;
            }
        }
        if (*budget < 0)
            return sb_pattern_too_complex(error);
    }
    for (uint32_t state = 0; state < automaton->state_count; state++)
        if (!counts[state] && automaton->shortest[state] != SB_NEVER)
            counts[state] = UINT32_MAX;
    return SAMEBITS_OK;
}

bool sb_automaton_matches(const sb_automaton *automaton, sb_text text) {
    uint32_t state = 0;
    for (size_t at = 0; at < text.length;) {
        const sb_character character = sb_character_at(text, at);
        state = sb_next_state(automaton, state, sb_class_of(automaton, (uint32_t)character.code));
        at += character.length;
    }
    return sb_can_match(automaton, state, 0);
}

void sb_automaton_free(sb_automaton *automaton) {
    if (!automaton)
        return;
    free(automaton->next);
    free(automaton->shortest);
    free(automaton->text_counts);
    free(automaton);
}
