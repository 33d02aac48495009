/* Reads GBNF's rules, alternatives and repeats. */
#include "text/grammar/gbnf.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "text/grammar/gbnf_parser.h"

#include <stdlib.h>

#define MOST_ARCS ((size_t)1 << 21)
#define MOST_DEPTH 128

sb_status sb_gbnf_refuse(const sb_gbnf_parser *parser, const char *what) {
    const sb_scanner *in = &parser->in;
    size_t line = 1, column = 1;
    for (size_t i = 0; i < in->at; i++) {
        line += in->text.bytes[i] == '\n';
        column = in->text.bytes[i] == '\n' ? 1 : column + !sb_utf8_is_continuation(in->text.bytes[i]);
    }
    return SB_FAIL(parser->error, ARGUMENT, "the grammar has %s at line %zu, column %zu", what, line, column);
}

static bool sees_line_break(const sb_scanner *in) {
    return sb_sees(in, "\n") || sb_sees(in, "\r");
}

void sb_gbnf_skip(sb_gbnf_parser *parser, bool line_breaks) {
    sb_scanner *in = &parser->in;
    for (bool in_comment = false; !sb_at_end(in); in->at++) {
        in_comment = sb_sees(in, "#") || (in_comment && !sees_line_break(in));
        if (!in_comment && !sb_sees(in, " ") && !sb_sees(in, "\t") && !(line_breaks && sees_line_break(in)))
            return;
    }
}

sb_status sb_gbnf_emit(sb_gbnf_parser *parser, sb_arc arc) {
    sb_network *network = &parser->grammar->network;
    if (parser->written++ == MOST_ARCS)
        return sb_gbnf_refuse(parser, "over 2,097,152 steps, with its repeats written out,");
    SB_TRY_MEMORY(
        sb_reserve(&network->arcs, &network->capacity, network->count + 1, sizeof arc, parser->error));
    network->arcs[network->count++] = arc;
    return SAMEBITS_OK;
}

static sb_status emit(sb_gbnf_parser *parser, sb_arc_kind kind, size_t value) {
    return sb_gbnf_emit(parser, (sb_arc){(uint8_t)kind, .value = (uint32_t)value});
}

static void aim_at_end(sb_network *network, size_t index) {
    network->arcs[index].value = (uint32_t)(network->count - index);
}

static size_t name_length(const sb_scanner *in) {
    size_t end = in->at;
    for (; end < in->text.length; end++) {
        const char letter = in->text.bytes[end], lower = (char)(letter | 0x20);
        if (!(lower >= 'a' && lower <= 'z') && !(letter >= '0' && letter <= '9') && letter != '-' &&
            letter != '_')
            break;
    }
    return end - in->at;
}

/* A rule gets its number where it is first named. */
static sb_status take_name(sb_gbnf_parser *parser, size_t *rule) {
    const size_t length = name_length(&parser->in);
    if (!length)
        return sb_gbnf_refuse(parser, "no rule's name");
    char *name = sb_copy_text(parser->in.text.bytes + parser->in.at, length, parser->error);
    SB_TRY_MEMORY(name);
    parser->in.at += length;
    const json_t *known = json_object_get(parser->numbers, name);
    *rule = known ? (size_t)json_integer_value(known) : parser->starts.count;
    const bool failed = !known && json_object_set_new(parser->numbers, name, json_integer((json_int_t)*rule));
    free(name);
    if (failed)
        return SB_FAIL(parser->error, MEMORY, "out of memory reading the grammar");
    return known ? SAMEBITS_OK : sb_ids_append(&parser->starts, -1, parser->error);
}

static sb_status take_counts(sb_gbnf_parser *parser, uint32_t *least, uint32_t *most) {
    sb_scanner *in = &parser->in;
    sb_gbnf_skip(parser, false);
    const bool has_least = sb_take_number(in, 10, 9, least);
    *most = *least;
    sb_gbnf_skip(parser, false);
    if (sb_takes(in, ",")) {
        sb_gbnf_skip(parser, false);
        if (!sb_take_number(in, 10, 9, most))
            *most = SB_UNBOUNDED;
        sb_gbnf_skip(parser, false);
    }
    if (!has_least || !sb_takes(in, "}"))
        return sb_gbnf_refuse(parser, "a count that is not {m}, {m,} or {m,n}");
    return *most < *least ? sb_gbnf_refuse(parser, "counts out of order") : SAMEBITS_OK;
}

/* Appends the repeats of the run from `start` on, and then removes that run. An endless repeat loops back
 * into its last copy. */
static sb_status repeat(sb_gbnf_parser *parser, size_t start, uint32_t least, uint32_t most) {
    sb_network *network = &parser->grammar->network;
    const size_t length = network->count - start, first_fork = network->count + least * length;
    const uint32_t copies = most != SB_UNBOUNDED ? most : least ? least : 1;
    if (!length)
        return SAMEBITS_OK;
    for (uint32_t copy = 0; copy < copies; copy++) {
        if (copy >= least)
            SB_TRY(emit(parser, SB_ARC_FORK, 0));
        for (size_t i = 0; i < length; i++)
            SB_TRY(sb_gbnf_emit(parser, network->arcs[start + i]));
    }
    const size_t forks_end = network->count;
    if (most == SB_UNBOUNDED)
        SB_TRY(emit(parser, SB_ARC_FORK, 0 - length));
    for (size_t fork = first_fork; fork < forks_end; fork += length + 1)
        aim_at_end(network, fork);
    network->count -= length;
    memmove(network->arcs + start, network->arcs + start + length, (network->count - start) * sizeof(sb_arc));
    return SAMEBITS_OK;
}

static sb_status parse_alternatives(sb_gbnf_parser *parser, uint32_t depth);

static sb_status parse_item(sb_gbnf_parser *parser, uint32_t depth) {
    if (name_length(&parser->in)) {
        size_t rule = 0;
        SB_TRY(take_name(parser, &rule));
        return emit(parser, SB_ARC_CALL, rule);
    }
    if (!sb_takes(&parser->in, "("))
        return sb_gbnf_parse_terminal(parser);
    if (depth == MOST_DEPTH)
        return sb_gbnf_refuse(parser, "groups nested over 128 deep");
    SB_TRY(parse_alternatives(parser, depth + 1));
    return sb_takes(&parser->in, ")") ? SAMEBITS_OK : sb_gbnf_refuse(parser, "an unclosed group");
}

/* Outside all groups, a line break ends it. */
static sb_status parse_sequence(sb_gbnf_parser *parser, uint32_t depth) {
    sb_scanner *in = &parser->in;
    while (!sb_at_end(in) && !sb_sees(in, "|") && !sb_sees(in, ")") && !sees_line_break(in)) {
        const size_t start = parser->grammar->network.count;
        SB_TRY(parse_item(parser, depth));
        for (uint32_t least, most;;) {
            sb_gbnf_skip(parser, depth);
            if (sb_takes(in, "{"))
                SB_TRY(take_counts(parser, &least, &most));
            else if (!sb_take_repeat_sign(in, &least, &most))
                break;
            SB_TRY(repeat(parser, start, least, most));
        }
    }
    return SAMEBITS_OK;
}

/* Until the end is known, each alternative's last jump holds the index of the one before, plus one. */
static sb_status parse_alternatives(sb_gbnf_parser *parser, uint32_t depth) {
    sb_network *network = &parser->grammar->network;
    size_t last_jump = 0;
    for (bool more = true; more;) {
        const size_t fork = network->count;
        SB_TRY(emit(parser, SB_ARC_JUMP, 1));
        sb_gbnf_skip(parser, true);
        SB_TRY(parse_sequence(parser, depth));
        sb_gbnf_skip(parser, true);
        more = sb_takes(&parser->in, "|");
        if (more) {
            SB_TRY(emit(parser, SB_ARC_JUMP, last_jump));
            last_jump = network->count;
            network->arcs[fork].kind = SB_ARC_FORK;
            aim_at_end(network, fork);
        }
    }
    while (last_jump) {
        const size_t jump = last_jump - 1;
        last_jump = network->arcs[jump].value;
        aim_at_end(network, jump);
    }
    return SAMEBITS_OK;
}

static sb_status parse_rule(sb_gbnf_parser *parser) {
    size_t rule = 0;
    SB_TRY(take_name(parser, &rule));
    if (parser->starts.items[rule] >= 0)
        return sb_gbnf_refuse(parser, "a second definition of a rule");
    sb_gbnf_skip(parser, false);
    if (!sb_takes(&parser->in, "::="))
        return sb_gbnf_refuse(parser, "no ::= after a rule's name");
    parser->starts.items[rule] = (int32_t)parser->grammar->network.count;
    SB_TRY(parse_alternatives(parser, 0));
    return sb_sees(&parser->in, ")") ? sb_gbnf_refuse(parser, "a stray parenthesis")
                                     : emit(parser, SB_ARC_RETURN, 0);
}

static sb_status link_calls(sb_gbnf_parser *parser) {
    sb_network *network = &parser->grammar->network;
    const char *name;
    json_t *number;
    json_object_foreach(parser->numbers, name, number) {
        if (parser->starts.items[json_integer_value(number)] < 0)
            return SB_FAIL(parser->error, ARGUMENT, "the grammar does not define the rule \"%.80s\"", name);
    }
    for (size_t i = 0; i < network->count; i++)
        if (network->arcs[i].kind == SB_ARC_CALL)
            network->arcs[i].value = (uint32_t)parser->starts.items[network->arcs[i].value];
    return SAMEBITS_OK;
}

static sb_status parse(sb_gbnf_parser *parser, sb_bytes *output) {
    sb_network *network = &parser->grammar->network;
    if (!parser->numbers)
        return SB_FAIL(parser->error, MEMORY, "out of memory reading the grammar");
    SB_TRY(sb_schema_compiler_open(&parser->schemas, parser->grammar, parser->in.text.length, parser->error));
    for (sb_gbnf_skip(parser, true); !sb_at_end(&parser->in);)
        SB_TRY(parse_rule(parser));
    SB_TRY(sb_gbnf_append_output(output, parser->grammar, parser->error));
    parser->in = (sb_scanner){sb_bytes_text(output), 0};
    network->start = (uint32_t)network->count;
    SB_TRY(parse_alternatives(parser, 0));
    SB_TRY(emit(parser, SB_ARC_RETURN, 0));
    sb_ranges_join(&network->named_tokens, 0);
    return link_calls(parser);
}

sb_status sb_gbnf_compile(sb_grammar *grammar, sb_error *error) {
    sb_gbnf_parser parser = {
        {sb_text_without_mark(grammar->gbnf), 0}, grammar, error, .numbers = json_object()};
    sb_bytes output = {0};
    const sb_status status = parse(&parser, &output);
    sb_schema_compiler_close(&parser.schemas);
    json_decref(parser.numbers);
    free(parser.starts.items);
    free(parser.literal.items);
    free(parser.expression.items);
    free(output.items);
    return status;
}
