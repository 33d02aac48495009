/* Sets of characters, and what a network's arcs can lead to. */
#include "base/memory.h"
#include "base/sizes.h"
#include "text/grammar/grammar.h"

#include <stdlib.h>

sb_status sb_ranges_add(sb_ranges *ranges, uint32_t low, uint32_t high, sb_error *error) {
    SB_TRY_MEMORY(
        sb_reserve(&ranges->items, &ranges->capacity, ranges->count + 1, sizeof *ranges->items, error));
    ranges->items[ranges->count++] = (sb_character_range){low, high};
    return SAMEBITS_OK;
}

static int compare_ranges(const void *a, const void *b) {
    const uint32_t first = ((const sb_character_range *)a)->low,
                   second = ((const sb_character_range *)b)->low;
    return SB_COMPARE(first, second);
}

void sb_ranges_join(sb_ranges *ranges, size_t first) {
    if (first == ranges->count)
        return;
    sb_character_range *last = ranges->items + first;
    qsort(last, ranges->count - first, sizeof *last, compare_ranges);
    for (size_t i = first + 1; i < ranges->count; i++) {
        if (ranges->items[i].low > last->high + 1)
            *++last = ranges->items[i];
        else
            last->high = SB_MAX(last->high, ranges->items[i].high);
    }
    ranges->count = (size_t)(last + 1 - ranges->items);
}

sb_status sb_ranges_invert(sb_ranges *ranges, size_t first, uint32_t last, sb_error *error) {
    SB_TRY(sb_ranges_add(ranges, last + 1, last + 1, error));
    sb_ranges_join(ranges, first);
    const size_t end = ranges->count;
    ranges->count = first;
    uint32_t low = 0;
    for (size_t i = first; i < end; i++) {
        const sb_character_range range = ranges->items[i];
        if (range.low > low)
            ranges->items[ranges->count++] = (sb_character_range){low, range.low - 1};
        low = range.high + 1;
    }
    return SAMEBITS_OK;
}

/* An arc holds once `needed` of the arcs that it leads to do. Each of its two edges is in a list at the
 * target, so every edge is followed only once. */
typedef struct node {
    uint32_t first_edge, next_edges[2]; /* twice the arc, plus the edge, plus one */
    uint32_t next_ready;
    uint32_t needed;
} node;

static void add_edge(node *nodes, uint32_t from, uint32_t edge, uint32_t to) {
    nodes[from].next_edges[edge] = nodes[to].first_edge;
    nodes[to].first_edge = 2 * from + edge + 1;
}

static bool is_passable(const sb_grammar *grammar, const sb_arc *arc, bool without_text) {
    if (arc->kind == SB_ARC_AUTOMATON)
        return sb_can_match(grammar->automata[arc->value], 0, without_text ? 0 : UINT32_MAX);
    if (arc->kind > SB_ARC_JSON)
        return true;
    return !without_text && (arc->kind == SB_ARC_JSON ? grammar->rules[arc->value].possible : arc->count);
}

static void find_returning(sb_grammar *grammar, node *nodes, bool without_text) {
    sb_network *network = &grammar->network;
    uint32_t ready = 0;
    memset(nodes, 0, network->count * sizeof *nodes);
    for (uint32_t i = 0; i < network->count; i++) {
        const sb_arc *arc = &network->arcs[i];
        nodes[i].needed = arc->kind == SB_ARC_CALL ? 2 : 1;
        if (arc->kind == SB_ARC_RETURN) {
            nodes[i].next_ready = ready;
            ready = i + 1;
        } else if (arc->kind != SB_ARC_JUMP && is_passable(grammar, arc, without_text)) {
            add_edge(nodes, i, 0, i + 1);
        }
        if (arc->kind == SB_ARC_CALL || arc->kind == SB_ARC_FORK || arc->kind == SB_ARC_JUMP)
            add_edge(nodes, i, 1, arc->kind == SB_ARC_CALL ? arc->value : i + arc->value);
    }
    while (ready) {
        const uint32_t index = ready - 1;
        ready = nodes[index].next_ready;
        *(without_text ? &network->arcs[index].can_be_empty : &network->arcs[index].can_finish) = true;
        for (uint32_t edge = nodes[index].first_edge; edge--; edge = nodes[edge / 2].next_edges[edge % 2]) {
            if (--nodes[edge / 2].needed == 0) {
                nodes[edge / 2].next_ready = ready;
                ready = edge / 2 + 1;
            }
        }
    }
}

sb_status sb_network_analyse(sb_grammar *grammar, sb_error *error) {
    sb_network *network = &grammar->network;
    node *nodes = sb_allocate(network->count, sizeof *nodes, error);
    SB_TRY_MEMORY(nodes);
    find_returning(grammar, nodes, false);
    find_returning(grammar, nodes, true);
    free(nodes);
    for (uint32_t i = (uint32_t)network->count; i--;) {
        sb_arc *arc = &network->arcs[i];
        if (arc->kind == SB_ARC_JUMP && network->arcs[i + arc->value].kind == SB_ARC_RETURN)
            arc->kind = SB_ARC_RETURN;
        if (arc->kind == SB_ARC_CALL && arc[1].kind == SB_ARC_RETURN)
            arc->kind = SB_ARC_TAIL_CALL;
    }
    return SAMEBITS_OK;
}

void sb_network_free(sb_network *network) {
    free(network->arcs);
    free(network->ranges.items);
    free(network->named_tokens.items);
}
