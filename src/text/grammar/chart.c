/* Makes the state that follows from a byte or a token. */
#include "base/memory.h"
#include "base/sizes.h"
#include "base/utf8.h"
#include "text/grammar/matcher.h"

#include <stdlib.h>

#define HERE UINT32_MAX          /* as an origin: the item's own state, so that equal states look equal */
#define OUTSIDE (UINT32_MAX - 1) /* as an origin: the rule is the whole output */
#define BUCKETS ((size_t)1 << 14)
#define MOST_SLOTS ((size_t)1 << 20)
#define MOST_ITEMS ((size_t)1 << 23)
#define WORK_OF_A_VISIT 8

static bool reserve(sb_matcher *matcher, void *array, size_t *capacity, size_t needed, size_t size) {
    if (needed > *capacity && !sb_reserve(array, capacity, needed, size, NULL))
        matcher->fault = SB_MATCHER_OUT_OF_MEMORY;
    return !matcher->fault;
}

static const sb_arc *arc_of(const sb_matcher *matcher, sb_item item) {
    return &matcher->grammar->network.arcs[item.arc];
}

static uint32_t hash_of(sb_item item) {
    const uint64_t place = (uint64_t)item.arc << 32 | item.inner,
                   call = (uint64_t)item.origin << 32 | item.rule;
    return (uint32_t)sb_mix(place, call);
}

/* Tells whether the item has been visited, and else gives the slot for it. */
static bool find_visit(const sb_chart *chart, sb_item item, uint32_t *slot) {
    const uint32_t last = (uint32_t)chart->slot_count - 1;
    for (*slot = hash_of(item) & last;; *slot = (*slot + 1) & last) {
        const uint32_t index = chart->slots[*slot];
        if (index >= chart->visit_count || chart->visits[index].slot != *slot)
            return false;
        if (memcmp(&chart->visits[index].item, &item, sizeof item) == 0)
            return true;
    }
}

static void visit(sb_matcher *matcher, sb_item item) {
    sb_chart *chart = &matcher->chart;
    uint32_t slot = 0;
    if (!sb_matcher_spend(matcher, WORK_OF_A_VISIT) || !arc_of(matcher, item)->can_finish ||
        find_visit(chart, item, &slot))
        return;
    if (2 * chart->visit_count == chart->slot_count)
        matcher->fault = SB_MATCHER_TOO_AMBIGUOUS;
    if (!reserve(matcher, &chart->visits, &chart->visit_capacity, chart->visit_count + 1, sizeof(sb_visit)))
        return;
    chart->slots[slot] = (uint32_t)chart->visit_count;
    chart->visits[chart->visit_count++] = (sb_visit){item, slot};
}

static void visit_arc(sb_matcher *matcher, sb_item item, uint32_t arc) {
    visit(matcher, (sb_item){arc, item.origin, item.rule, 0});
}

/* Gives an item of a state as other states refer to it. */
static sb_item item_of(const sb_chart *chart, uint32_t state, uint32_t index) {
    sb_item item = chart->items[chart->states[state].first_item + index];
    item.origin = item.origin == HERE ? state : item.origin;
    return item;
}

static void return_to_callers(sb_matcher *matcher, sb_item item) {
    const sb_chart_state *origin = &matcher->chart.states[item.origin];
    sb_matcher_spend(matcher, origin->caller_count);
    for (uint32_t i = 0; i < origin->caller_count; i++) {
        const sb_item caller = item_of(&matcher->chart, item.origin, origin->reader_count + i);
        if (arc_of(matcher, caller)->value == item.rule)
            visit_arc(matcher, caller, caller.arc + 1);
    }
}

/* Visits all that follows without any text, and tells whether the output may end. A rule that can be empty is
 * passed over where it is called, so it need not return to a state that is still growing. */
static bool close_visits(sb_matcher *matcher) {
    const sb_network *network = &matcher->grammar->network;
    bool is_complete = false;
    for (size_t i = 0; i < matcher->chart.visit_count && !matcher->fault; i++) {
        const sb_item item = matcher->chart.visits[i].item;
        const sb_arc *arc = arc_of(matcher, item);
        if (arc->kind == SB_ARC_CALL)
            visit(matcher, (sb_item){arc->value, HERE, arc->value, 0});
        else if (arc->kind == SB_ARC_TAIL_CALL)
            visit_arc(matcher, item, arc->value);
        else if (arc->kind == SB_ARC_FORK || arc->kind == SB_ARC_JUMP)
            visit_arc(matcher, item, item.arc + arc->value);
        else if (arc->kind == SB_ARC_RETURN && item.origin == OUTSIDE)
            is_complete = true;
        else if (arc->kind == SB_ARC_RETURN && item.origin != HERE)
            return_to_callers(matcher, item);
        if (arc->kind == SB_ARC_FORK ||
            (arc->kind == SB_ARC_CALL && network->arcs[arc->value].can_be_empty) ||
            (arc->kind == SB_ARC_AUTOMATON &&
             sb_can_match(matcher->grammar->automata[arc->value], item.inner, 0)))
            visit_arc(matcher, item, item.arc + 1);
    }
    return is_complete;
}

/* ---- States ---- */

static bool is_same(const sb_chart *chart, const sb_chart_state *old, const sb_chart_state *made) {
    const sb_partial_character a = old->character, b = made->character;
    bool same = !old->thread_count && old->reader_count == made->reader_count &&
                old->caller_count == made->caller_count && old->is_complete == made->is_complete &&
                a.code == b.code && a.length == b.length && a.missing == b.missing &&
                a.is_taken == b.is_taken;
    for (uint32_t i = 0, slot; same && i < old->reader_count + old->caller_count; i++)
        same = find_visit(chart, chart->items[old->first_item + i], &slot);
    return same;
}

/* Stores the visits to arcs of these kinds, and adds them to a hash that ignores their order. */
static uint32_t store_items(sb_matcher *matcher, sb_arc_kind first, sb_arc_kind last, uint32_t *hash) {
    sb_chart *chart = &matcher->chart;
    const size_t start = chart->item_count;
    for (size_t i = 0; i < chart->visit_count; i++) {
        const sb_item item = chart->visits[i].item;
        if (arc_of(matcher, item)->kind >= first && arc_of(matcher, item)->kind <= last) {
            chart->items[chart->item_count++] = item;
            *hash += hash_of(item);
        }
    }
    return (uint32_t)(chart->item_count - start);
}

/* Makes a state of the visits and of the matcher's new threads. */
static uint32_t add_state(sb_matcher *matcher, sb_partial_character character, bool is_complete) {
    sb_chart *chart = &matcher->chart;
    sb_chart_state made = {.first_item = (uint32_t)chart->item_count,
                           .first_thread = (uint32_t)matcher->first_new,
                           .thread_count = (uint32_t)(matcher->threads.count - matcher->first_new),
                           .character = character,
                           .is_complete = is_complete};
    if (chart->item_count + matcher->threads.count > MOST_ITEMS)
        matcher->fault = SB_MATCHER_TOO_AMBIGUOUS;
    if ((!chart->visit_count && !made.thread_count && !is_complete) ||
        !reserve(matcher, &chart->states, &chart->state_capacity, chart->state_count + 1, sizeof made) ||
        !reserve(matcher, &chart->items, &chart->item_capacity, chart->item_count + chart->visit_count,
                 sizeof(sb_item)))
        return SB_DEAD_STATE;
    uint32_t hash = character.code * 4 + character.missing + (made.thread_count ? made.first_thread : 0);
    made.reader_count = store_items(matcher, SB_ARC_RANGE, SB_ARC_JSON, &hash);
    made.caller_count = store_items(matcher, SB_ARC_CALL, SB_ARC_CALL, &hash);
    made.bucket = hash % BUCKETS;
    made.next_in_bucket = chart->buckets[made.bucket];
    for (uint32_t old = made.thread_count ? 0 : made.next_in_bucket; old;
         old = chart->states[old].next_in_bucket) {
        if (sb_matcher_spend(matcher, WORK_OF_A_VISIT) && is_same(chart, &chart->states[old], &made)) {
            chart->item_count = made.first_item;
            return old;
        }
    }
    chart->states[chart->state_count] = made;
    return chart->buckets[made.bucket] = (uint32_t)chart->state_count++;
}

static void start_state(sb_matcher *matcher) {
    matcher->chart.visit_count = 0;
    matcher->first_new = matcher->threads.count;
}

static void visit_all(sb_matcher *matcher, uint32_t from) {
    const sb_chart *chart = &matcher->chart;
    const sb_chart_state *state = &chart->states[from];
    for (uint32_t i = 0; i < state->reader_count + state->caller_count; i++)
        visit(matcher, chart->items[state->first_item + i]);
}

uint32_t sb_chart_with_new_threads(sb_matcher *matcher, uint32_t from) {
    matcher->chart.visit_count = 0;
    visit_all(matcher, from);
    return add_state(matcher, matcher->chart.states[from].character, matcher->chart.states[from].is_complete);
}

void sb_chart_cut(sb_chart *chart, size_t count) {
    while (chart->state_count > count) {
        const sb_chart_state *state = &chart->states[--chart->state_count];
        chart->buckets[state->bucket] = state->next_in_bucket;
        chart->item_count = state->first_item;
    }
}

/* ---- Characters ---- */

typedef enum overlap { NONE, SOME, ALL } overlap;

/* Adds a byte to a character, and gives the range of those that it can still become. */
static bool extend(sb_partial_character *character, uint8_t byte, sb_character_range *range) {
    static const uint32_t least_codes[] = {0, 1, 0x80, 0x800, 0x10000};
    if (character->missing ? !sb_utf8_is_continuation(byte) : (byte >= 0x80 && byte < 0xC0) || byte >= 0xF8)
        return false;
    if (character->missing) {
        character->code = character->code << 6 | (byte & 0x3FU);
    } else {
        character->missing = character->length = byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
        character->code = byte < 0x80 ? byte : byte & 0x7FU >> character->length;
    }
    const uint32_t bits = 6U * --character->missing;
    *range = (sb_character_range){SB_MAX(character->code << bits, least_codes[character->length]),
                                  SB_MIN(((character->code + 1) << bits) - 1, SB_LAST_CHARACTER)};
    return range->low <= range->high;
}

/* Tells which of these characters the item takes. ALL means that they also lead to the same place. */
static overlap overlap_of(const sb_matcher *matcher, sb_item item, sb_character_range range) {
    const sb_network *network = &matcher->grammar->network;
    const sb_arc *arc = arc_of(matcher, item);
    if (arc->kind == SB_ARC_AUTOMATON) {
        const sb_automaton *automaton = matcher->grammar->automata[arc->value];
        const uint32_t first = sb_class_of(automaton, range.low), last = sb_class_of(automaton, range.high);
        for (uint32_t index = first; index <= last; index++)
            if (sb_can_match(automaton, sb_next_state(automaton, item.inner, index), UINT32_MAX))
                return first == last ? ALL : SOME;
        return NONE;
    }
    const sb_character_range own = {arc->value, arc->value + arc->count - 1};
    const sb_character_range *taken = arc->kind == SB_ARC_SET
                                          ? sb_range_from(&network->ranges, arc->value, arc->count, range.low)
                                      : arc->kind == SB_ARC_RANGE ? &own
                                                                  : NULL;
    if (!taken || taken->low > range.high || taken->high < range.low)
        return NONE;
    return taken->low <= range.low && taken->high >= range.high ? ALL : SOME;
}

static void take_character(sb_matcher *matcher, sb_item item, uint32_t code) {
    const sb_arc *arc = arc_of(matcher, item);
    if (arc->kind == SB_ARC_AUTOMATON) {
        const sb_automaton *automaton = matcher->grammar->automata[arc->value];
        item.inner = sb_next_state(automaton, item.inner, sb_class_of(automaton, code));
    } else {
        item.arc++;
    }
    visit(matcher, item);
}

/* Visits the items that follow a byte of text. While it matters which character that will be, they stay where
 * they are, and this gives false. */
static bool read_text(sb_matcher *matcher, uint32_t from, uint8_t byte, sb_partial_character *character) {
    const sb_chart *chart = &matcher->chart;
    const uint32_t count = chart->states[from].reader_count;
    sb_character_range range;
    if (!extend(character, byte, &range))
        return true;
    bool decided = range.high - range.low + 1 == 1U << 6 * character->missing;
    for (uint32_t i = 0; decided && character->missing && i < count; i++)
        decided = overlap_of(matcher, item_of(chart, from, i), range) != SOME;
    for (uint32_t i = 0; i < count; i++) {
        const sb_item item = item_of(chart, from, i);
        if (overlap_of(matcher, item, range) == NONE)
            continue;
        if (decided)
            take_character(matcher, item, range.low);
        else
            visit(matcher, item);
    }
    if (decided)
        *character = (sb_partial_character){.missing = character->missing, .is_taken = character->missing};
    return decided;
}

/* A value's outermost frame keeps the item that it belongs to. */
static void read_values(sb_matcher *matcher, uint32_t from, uint8_t byte) {
    const sb_chart_state *state = &matcher->chart.states[from];
    sb_matcher_read_threads(matcher, state->first_thread, state->thread_count, byte);
    for (uint32_t i = 0; !state->character.missing && i < state->reader_count; i++) {
        const sb_item item = item_of(&matcher->chart, from, i);
        if (arc_of(matcher, item)->kind == SB_ARC_JSON)
            sb_matcher_start_value(matcher, (sb_frame){.item = {item.arc, item.origin, item.rule}},
                                   arc_of(matcher, item)->value, byte);
    }
}

static void end_values(sb_matcher *matcher) {
    for (size_t i = matcher->first_new; i < matcher->threads.count; i++) {
        sb_frame outer = matcher->threads.items[i];
        if (sb_matcher_ends_value(matcher, &outer))
            visit(matcher, (sb_item){outer.item.arc + 1, outer.item.origin, outer.item.rule, 0});
    }
}

uint32_t sb_chart_read_byte(sb_matcher *matcher, uint32_t from, uint8_t byte) {
    const sb_chart_state state = matcher->chart.states[from];
    sb_partial_character character = state.character;
    start_state(matcher);
    if (!sb_matcher_spend(matcher, WORK_OF_A_VISIT + state.reader_count))
        return SB_DEAD_STATE;
    read_values(matcher, from, byte);
    if (character.is_taken) {
        if (!sb_utf8_is_continuation(byte))
            return SB_DEAD_STATE;
        visit_all(matcher, from);
        character.is_taken = --character.missing;
        return add_state(matcher, character, state.is_complete);
    }
    if (!read_text(matcher, from, byte, &character))
        return add_state(matcher, character, false);
    end_values(matcher);
    return add_state(matcher, character, close_visits(matcher));
}

/* ---- Tokens ---- */

static uint32_t read_piece(sb_matcher *matcher, uint32_t state, int32_t token) {
    const sb_ranges *named = &matcher->grammar->network.named_tokens;
    const sb_text piece = sb_token_tree_piece(matcher->grammar->tokens, token);
    if (!piece.length || sb_ranges_have(named, 0, named->count, (uint32_t)token))
        return SB_DEAD_STATE;
    for (size_t i = 0; i < piece.length && state != SB_DEAD_STATE; i++)
        state = sb_chart_read_byte(matcher, state, (uint8_t)piece.bytes[i]);
    return state;
}

uint32_t sb_chart_read_token(sb_matcher *matcher, uint32_t from, int32_t token) {
    const sb_chart *chart = &matcher->chart;
    const uint32_t as_text = read_piece(matcher, from, token);
    start_state(matcher);
    for (uint32_t i = 0; !chart->states[from].character.missing && i < chart->states[from].reader_count;
         i++) {
        const sb_item item = item_of(chart, from, i);
        const sb_arc *arc = arc_of(matcher, item);
        if (arc->kind == SB_ARC_TOKEN &&
            sb_ranges_have(&matcher->grammar->network.ranges, arc->value, arc->count, (uint32_t)token))
            visit_arc(matcher, item, item.arc + 1);
    }
    if (!chart->visit_count)
        return as_text;
    /* Both readings go on, unless the text has stopped inside a character. */
    const sb_chart_state text =
        chart->states[chart->states[as_text].character.missing ? SB_DEAD_STATE : as_text];
    const bool is_complete = close_visits(matcher) || text.is_complete;
    for (uint32_t i = 0; i < text.reader_count; i++)
        visit(matcher, item_of(chart, as_text, i));
    for (uint32_t i = 0; i < text.thread_count; i++) {
        const sb_frame thread = matcher->threads.items[text.first_thread + i];
        sb_matcher_add_thread(matcher, &thread);
    }
    return add_state(matcher, (sb_partial_character){0}, is_complete);
}

void sb_chart_open(sb_matcher *matcher) {
    const sb_network *network = &matcher->grammar->network;
    sb_chart *chart = &matcher->chart;
    for (chart->slot_count = BUCKETS; chart->slot_count < SB_MIN(8 * network->count, MOST_SLOTS);)
        chart->slot_count *= 2;
    chart->slots = sb_allocate(chart->slot_count, sizeof *chart->slots, NULL);
    chart->buckets = sb_allocate(BUCKETS, sizeof *chart->buckets, NULL);
    if (!chart->slots || !chart->buckets)
        matcher->fault = SB_MATCHER_OUT_OF_MEMORY;
    if (!reserve(matcher, &chart->states, &chart->state_capacity, 2, sizeof *chart->states))
        return;
    chart->states[chart->state_count++] = (sb_chart_state){0};
    visit(matcher, (sb_item){network->start, OUTSIDE, 0, 0});
    chart->current = add_state(matcher, (sb_partial_character){0}, close_visits(matcher));
}

void sb_chart_close(sb_chart *chart) {
    free(chart->states);
    free(chart->items);
    free(chart->buckets);
    free(chart->visits);
    free(chart->slots);
    free(chart->transitions);
    free(chart->mask);
}
