/* Which tokens a matcher allows. */
#include "base/memory.h"
#include "base/sizes.h"
#include "text/grammar/distinct.h"

#define TRANSITIONS ((size_t)1 << 15)
#define TRIES_IN_A_BUDGET 16

/* A mark holds the lengths of the matcher's lists, so that a trial can be undone. */
typedef struct mark {
    size_t threads, saved, states;
} mark;

static mark mark_of(const sb_matcher *matcher) {
    return (mark){matcher->threads.count, matcher->saved.count, matcher->chart.state_count};
}

static void go_back(sb_matcher *matcher, mark place) {
    matcher->threads.count = place.threads;
    matcher->saved.count = place.saved;
}

/* Starts on a mask or a token, which has a budget of its own. */
static mark start_trial(sb_matcher *matcher) {
    matcher->budget = matcher->grammar->budget;
    return mark_of(matcher);
}

static void end_trial(sb_matcher *matcher, mark start) {
    go_back(matcher, start);
    sb_chart_cut(&matcher->chart, start.states);
}

static bool has_network(const sb_matcher *matcher) {
    return matcher->grammar->network.count;
}

/* Tells whether the token is allowed. If so, the threads after it start at `first_new`. */
static bool read_token(sb_matcher *matcher, int32_t token) {
    const sb_text piece = sb_token_tree_piece(matcher->grammar->tokens, token);
    for (size_t i = 0; i < piece.length; i++)
        if (!sb_matcher_read(matcher, i ? matcher->first_new : 0, (uint8_t)piece.bytes[i]))
            return false;
    return piece.length;
}

bool sb_matcher_allows(sb_matcher *matcher, int32_t token) {
    const mark start = start_trial(matcher);
    const bool allowed = has_network(matcher)
                             ? sb_chart_read_token(matcher, matcher->chart.current, token) != SB_DEAD_STATE
                             : read_token(matcher, token);
    end_trial(matcher, start);
    return allowed;
}

bool sb_matcher_advance(sb_matcher *matcher, int32_t token) {
    start_trial(matcher);
    if (has_network(matcher)) {
        const uint32_t state = sb_chart_read_token(matcher, matcher->chart.current, token);
        matcher->chart.current = state == SB_DEAD_STATE ? matcher->chart.current : state;
        return state != SB_DEAD_STATE;
    }
    if (!read_token(matcher, token))
        return false;
    sb_frames *threads = &matcher->threads;
    threads->count -= matcher->first_new;
    memmove(threads->items, threads->items + matcher->first_new, threads->count * sizeof *threads->items);
    return true;
}

static const sb_arc *reader_of(const sb_matcher *matcher, uint32_t index) {
    const sb_chart *chart = &matcher->chart;
    const sb_chart_state *state = &chart->states[chart->current];
    if (index >= state->reader_count || state->character.missing)
        return NULL;
    return &matcher->grammar->network.arcs[chart->items[state->first_item + index].arc];
}

bool sb_matcher_is_at_end(sb_matcher *matcher) {
    const mark start = start_trial(matcher);
    bool at_end = sb_matcher_is_complete(matcher);
    for (uint32_t i = 0; at_end && has_network(matcher) && reader_of(matcher, i); i++)
        at_end = reader_of(matcher, i)->kind == SB_ARC_AUTOMATON;
    for (unsigned byte = 0; at_end && byte <= UINT8_MAX; byte++)
        at_end = has_network(matcher)
                     ? sb_chart_read_byte(matcher, matcher->chart.current, (uint8_t)byte) == SB_DEAD_STATE
                     : !sb_matcher_read(matcher, 0, (uint8_t)byte);
    end_trial(matcher, start);
    return at_end;
}

/* Tries the tokens on the threads from `first` on. A prefix that tokens share is read only once. */
static void walk(sb_matcher *matcher, const sb_token_nodes *nodes, size_t first, uint8_t *allowed) {
    mark marks[SB_LONGEST_PIECE + 1] = {mark_of(matcher)};
    for (size_t index = 0; index < nodes->count;) {
        const sb_token_node *node = &nodes->items[index];
        go_back(matcher, marks[node->depth]);
        if (!sb_matcher_read(matcher, node->depth ? marks[node->depth - 1].threads : first, node->byte)) {
            index = node->end;
            continue;
        }
        marks[node->depth + 1] = mark_of(matcher);
        if (node->token != SB_NO_TOKEN)
            allowed[node->token] = true;
        index++;
    }
    go_back(matcher, marks[0]);
}

static void allow_plain_by_length(const sb_token_tree *tokens, uint32_t room, uint8_t *restrict allowed) {
    const uint8_t *lengths = tokens->plain_lengths;
    const uint8_t most = (uint8_t)SB_MIN(room, UINT8_MAX);
    for (uint32_t token = 0, count = tokens->count; token < count; token++)
        allowed[token] |= (uint8_t)(lengths[token] - 1) < most;
}

/* It is inlined, so that a string which need not differ pays nothing for those that must. */
static inline __attribute__((always_inline)) void allow_plain_by_automaton(sb_matcher *matcher,
                                                                           const sb_frame *frame,
                                                                           const sb_taken *taken,
                                                                           uint8_t *restrict allowed) {
    const sb_form *form = &matcher->grammar->forms[frame->form];
    const sb_token_nodes *nodes = &matcher->grammar->tokens->plain;
    const sb_automaton *automaton = form->automaton;
    struct place {
        uint32_t state, room;
    } places[SB_LONGEST_PIECE + 1] = {{frame->index, form->most - frame->count}};
    uint64_t hashes[SB_LONGEST_PIECE + 1] = {frame->string.hash};
    size_t work = 0;
    for (size_t index = 0; index < nodes->count; work++) {
        const sb_token_node *node = &nodes->items[index];
        struct place place = places[node->depth];
        if (taken)
            hashes[node->depth + 1] =
                node->code ? sb_mix(hashes[node->depth], node->code) : hashes[node->depth];
        if (node->code) {
            place.state = sb_next_state(automaton, place.state, sb_class_of(automaton, node->code));
            if (!place.room || !sb_can_match(automaton, place.state, --place.room) ||
                (taken && !sb_string_can_differ(taken, automaton, place.state, hashes[node->depth + 1]))) {
                index = node->end;
                continue;
            }
        }
        places[node->depth + 1] = place;
        if (node->token != SB_NO_TOKEN)
            allowed[node->token] = true;
        index++;
    }
    sb_matcher_spend(matcher, 2 * work);
}

static void mask_reasoning(sb_matcher *matcher, uint8_t *allowed) {
    const sb_grammar *grammar = matcher->grammar;
    const sb_token_nodes *others = &grammar->tokens->others;
    allow_plain_by_length(grammar->tokens, UINT32_MAX, allowed);
    for (size_t index = 0; index < others->count; index++)
        if (others->items[index].token != SB_NO_TOKEN)
            allowed[others->items[index].token] = true;
    for (size_t i = 0; i < grammar->overrunning.count; i++)
        allowed[grammar->overrunning.items[i]] = sb_matcher_allows(matcher, grammar->overrunning.items[i]);
}

/* Alternatives often share a pattern. Those that are in the same place in it allow the same plain tokens. */
static bool has_earlier_twin(sb_matcher *matcher, size_t first, size_t index) {
    const sb_frame *frame = &matcher->threads.items[index];
    const sb_form *form = &matcher->grammar->forms[frame->form];
    for (size_t i = first; i < index; i++, matcher->budget--) {
        const sb_frame *other = &matcher->threads.items[i];
        const sb_form *other_form = &matcher->grammar->forms[other->form];
        if (other_form->automaton == form->automaton && other->index == frame->index &&
            other->phase == frame->phase && other_form->most - other->count == form->most - frame->count &&
            !other_form->is_distinct)
            return true;
    }
    return false;
}

/* A plain token cannot leave a string, so threads inside one need not walk the plain tokens. The other
 * threads must, and this adds them anew. They refuse most tokens at the first byte. */
static void mask_strings(sb_matcher *matcher, size_t first, size_t count, uint8_t *allowed) {
    uint32_t most_room = 0;
    matcher->first_new = matcher->threads.count;
    for (size_t i = first; i < first + count && !matcher->fault; i++) {
        const sb_frame frame = matcher->threads.items[i];
        const sb_form *form = &matcher->grammar->forms[frame.form];
        if (form->kind != SB_FORM_STRING || !sb_string_is_between_characters(&frame)) {
            sb_matcher_append(matcher, &matcher->threads, &frame);
        } else if (!form->automaton) {
            most_room = SB_MAX(most_room, form->most - frame.count);
        } else if (form->is_distinct) {
            const sb_taken taken = sb_taken_in(matcher, &matcher->saved.items[frame.parent]);
            allow_plain_by_automaton(matcher, &frame, &taken, allowed);
        } else if (!has_earlier_twin(matcher, first, i)) {
            allow_plain_by_automaton(matcher, &frame, NULL, allowed);
        }
    }
    if (most_room)
        allow_plain_by_length(matcher->grammar->tokens, most_room, allowed);
}

static void mask_schema(sb_matcher *matcher, mark start, uint8_t *allowed) {
    const sb_token_tree *tokens = matcher->grammar->tokens;
    for (size_t i = 0; i < start.threads; i++) {
        if (sb_frame_is_reasoning(&matcher->threads.items[i])) {
            mask_reasoning(matcher, allowed);
            return;
        }
    }
    mask_strings(matcher, 0, start.threads, allowed);
    walk(matcher, &tokens->plain, start.threads, allowed);
    go_back(matcher, start);
    walk(matcher, &tokens->others, 0, allowed);
}

/* ---- Networks ---- */

static void walk_chart(sb_matcher *matcher, const sb_token_nodes *nodes, uint32_t first, uint8_t *allowed) {
    uint32_t states[SB_LONGEST_PIECE + 1] = {first};
    sb_transition *transitions = matcher->chart.transitions;
    for (size_t index = 0; first != SB_DEAD_STATE && index < nodes->count;) {
        const sb_token_node *node = &nodes->items[index];
        const uint32_t from = states[node->depth];
        sb_transition *known = &transitions[((size_t)from << 8 | node->byte) % TRANSITIONS];
        if (known->from != from)
            *known = (sb_transition){from, sb_chart_read_byte(matcher, from, node->byte)};
        if (known->to == SB_DEAD_STATE) {
            index = node->end;
            continue;
        }
        states[node->depth + 1] = known->to;
        if (node->token != SB_NO_TOKEN)
            allowed[node->token] = true;
        index++;
    }
}

static void set_tokens(sb_matcher *matcher, const sb_ranges *ranges, size_t first, size_t count, bool flag) {
    for (size_t i = first; i < first + count; i++) {
        const size_t tokens = ranges->items[i].high - ranges->items[i].low + 1;
        if (sb_matcher_spend(matcher, 1 + tokens / 64))
            memset(matcher->chart.mask + ranges->items[i].low, flag, tokens);
    }
}

static void mask_state(sb_matcher *matcher) {
    const sb_token_tree *tokens = matcher->grammar->tokens;
    const sb_network *network = &matcher->grammar->network;
    sb_chart *chart = &matcher->chart;
    const sb_chart_state state = chart->states[chart->current];
    memset(chart->transitions, 0, TRANSITIONS * sizeof *chart->transitions);
    memset(chart->mask, 0, tokens->count);
    mask_strings(matcher, state.first_thread, state.thread_count, chart->mask);
    walk_chart(matcher, &tokens->plain, sb_chart_with_new_threads(matcher, chart->current), chart->mask);
    walk_chart(matcher, &tokens->others, chart->current, chart->mask);
    set_tokens(matcher, &network->named_tokens, 0, network->named_tokens.count, false);
    const sb_arc *arc = NULL;
    for (uint32_t i = 0; (arc = reader_of(matcher, i)); i++)
        if (arc->kind == SB_ARC_TOKEN)
            set_tokens(matcher, &network->ranges, arc->value, arc->count, true);
    chart->masked_state = chart->current;
}

/* Free text mostly stays in one state, so the latest mask is kept. */
static void mask_network(sb_matcher *matcher, uint8_t *allowed) {
    sb_chart *chart = &matcher->chart;
    const size_t count = matcher->grammar->tokens->count;
    if (!chart->mask)
        chart->mask = sb_allocate(count, 1, NULL);
    if (!chart->transitions)
        chart->transitions = sb_allocate(TRANSITIONS, sizeof *chart->transitions, NULL);
    if (!chart->mask || !chart->transitions) {
        matcher->fault = SB_MATCHER_OUT_OF_MEMORY;
        return;
    }
    if (chart->masked_state != chart->current)
        mask_state(matcher);
    memcpy(allowed, chart->mask, count);
}

static void mask_within(sb_matcher *matcher, int64_t budget, uint8_t *allowed) {
    const mark start = start_trial(matcher);
    matcher->budget = budget;
    if (has_network(matcher))
        mask_network(matcher, allowed);
    else
        mask_schema(matcher, start, allowed);
    end_trial(matcher, start);
}

void sb_matcher_mask(sb_matcher *matcher, uint8_t *allowed) {
    mask_within(matcher, matcher->grammar->budget, allowed);
}

/* The trial has been undone, so only the mask that a network keeps is left to forget. */
bool sb_matcher_try_mask(sb_matcher *matcher, uint8_t *allowed) {
    if (matcher->fault)
        return false;
    mask_within(matcher, matcher->grammar->budget / TRIES_IN_A_BUDGET, allowed);
    if (!matcher->fault)
        return true;
    matcher->fault = SB_MATCHER_SOUND;
    matcher->chart.masked_state = SB_DEAD_STATE;
    return false;
}
