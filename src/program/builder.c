#include "program/builder.h"

#include "program/recording.h"

#include <stdarg.h>
#include <stdio.h>

static sb_id add_step_rows(sb_builder *builder, uint32_t width) {
    return add_buffer(builder, SB_OPERAND_NONE, (sb_buffer){.domain = SB_ROWS}, width);
}

static sb_id add_rows_like(sb_builder *builder, sb_id buffer) {
    return add_buffer(builder, SB_OPERAND_NONE, buffer_of(builder, buffer), buffer_of(builder, buffer).width);
}

void sb_label(sb_builder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(builder->label, sizeof builder->label, format, arguments);
    va_end(arguments);
    builder->layer = SB_NO_LAYER;
}

void sb_label_layer(sb_builder *builder, const char *stage, uint32_t layer, const char *part) {
    sb_label(builder, "%s %u%s%s", stage, layer, part ? " " : "", part ? part : "");
    builder->layer = layer;
}

sb_id sb_keep(sb_builder *builder, sb_id buffer) {
    if (buffer)
        builder->program->buffers[sb_owner_of(builder->program, buffer) - 1].kept = true;
    return buffer;
}

sb_id sb_host_pixels(sb_builder *builder, uint32_t width, uint32_t per_row) {
    const sb_buffer like = {.domain = SB_ROWS, .per_row = per_row};
    return sb_keep(builder, add_buffer(builder, SB_OPERAND_NONE, like, width));
}

sb_id sb_host_greys(sb_builder *builder, uint32_t per_row) {
    const sb_id id = sb_host_pixels(builder, 1, per_row);
    if (id)
        builder->program->buffers[id - 1].stride = 1;
    return id;
}

sb_id sb_host_rows(sb_builder *builder, uint32_t width) {
    return sb_host_pixels(builder, width, 1);
}

sb_id sb_fixed_rows(sb_builder *builder, uint32_t width, uint32_t rows) {
    const sb_buffer like = {.domain = SB_FIXED, .per_row = rows};
    return sb_keep(builder, add_buffer(builder, SB_OPERAND_NONE, like, width));
}

static sb_id add_view(sb_builder *builder, sb_id buffer, sb_buffer like, uint32_t stride, bool fits) {
    require(builder, fits, "a view does not fit its buffer");
    const sb_id id = add_buffer(builder, SB_OPERAND_NONE, like, like.width);
    if (!id)
        return SB_NONE;
    sb_buffer *view = &builder->program->buffers[id - 1];
    view->owner = sb_owner_of(builder->program, buffer);
    view->offset = like.offset;
    view->stride = stride;
    return id;
}

sb_id sb_view_columns(sb_builder *builder, sb_id buffer, uint32_t first, uint32_t width) {
    sb_buffer like = buffer_of(builder, buffer);
    const bool fits = first % 64 == 0 && first + width <= like.width;
    like.offset += first;
    like.width = width;
    return add_view(builder, buffer, like, like.stride, fits);
}

sb_id sb_view_as_choices(sb_builder *builder, sb_id buffer, uint32_t choices) {
    const sb_buffer rows = buffer_of(builder, buffer);
    const sb_buffer like = {.width = rows.width / choices, .choices = choices, .experts = choices};
    return add_view(builder, buffer, like, like.width,
                    rows.stride == rows.width && rows.width % (32 * choices) == 0);
}

sb_id sb_view_as_rows(sb_builder *builder, sb_id buffer) {
    const sb_buffer parts = buffer_of(builder, buffer);
    const sb_buffer like = {.width = parts.width * parts.choices};
    return add_view(builder, buffer, like, like.width, parts.stride == parts.width);
}

sb_id sb_host_outputs(sb_builder *builder, uint32_t width) {
    return sb_keep(builder, add_buffer(builder, SB_OPERAND_NONE, (sb_buffer){.domain = SB_OUTPUTS}, width));
}

sb_id sb_view_as_outputs(sb_builder *builder, sb_id buffer, uint32_t rows) {
    const sb_buffer parts = buffer_of(builder, buffer);
    const sb_buffer like = {.domain = SB_OUTPUTS, .width = parts.width * rows};
    const sb_limits limits = builder->program->limits;
    return add_view(builder, buffer, like, like.width,
                    parts.stride == parts.width && (uint64_t)limits.outputs * rows <= limits.rows);
}

static float one_if_unset(float factor) {
    return factor == 0 ? 1.0f : factor;
}

sb_id sb_gather(sb_builder *builder, sb_gather_op gather) {
    if (builder->status != SAMEBITS_OK)
        return SB_NONE;
    gather.scale = one_if_unset(gather.scale);
    gather.output = add_step_rows(builder, matrix_of(builder, gather.table)->columns);
    add_op(builder, (sb_op){.kind = SB_OP_GATHER, .gather = gather});
    return gather.output;
}

sb_id sb_activate_rows(sb_builder *builder, sb_activate_op activate) {
    activate.output = add_rows_like(builder, activate.input);
    add_op(builder, (sb_op){.kind = SB_OP_ACTIVATE, .activate = activate});
    return activate.output;
}

sb_id sb_pick(sb_builder *builder, sb_id first, sb_id second) {
    const uint32_t width = buffer_of(builder, first).width;
    require(builder, buffer_of(builder, second).width == width, "picked rows differ in width");
    const sb_id output = add_step_rows(builder, width);
    add_op(builder, (sb_op){.kind = SB_OP_PICK, .pick = {first, second, output}});
    return output;
}

static sb_axis complete_axis(sb_axis axis) {
    return (sb_axis){SB_MAX(axis.taps, 1), SB_MAX(axis.stride, 1), axis.padding};
}

/* Fills in the taps' defaults and derived fields, and returns a buffer for their output. */
static sb_id add_tapped_rows(sb_builder *builder, sb_id input, sb_taps *taps, uint32_t width) {
    const sb_buffer source = buffer_of(builder, input);
    const uint32_t zoom = taps->upsample ? 2 : 1;
    taps->input.line = SB_MAX(taps->input.line, 1);
    taps->y = complete_axis(taps->y);
    taps->x = complete_axis(taps->x);
    const uint32_t padded_line = taps->input.line * zoom + 2 * taps->x.padding;
    if (!require(builder, source.domain == SB_ROWS && padded_line >= taps->x.taps,
                 "a convolution's taps do not fit its input"))
        return SB_NONE;
    taps->output_line = (padded_line - taps->x.taps) / taps->x.stride + 1;
    const uint64_t outputs = (uint64_t)source.per_row * zoom * taps->output_line;
    const uint64_t inputs = (uint64_t)taps->input.line * taps->y.stride;
    require(builder, outputs % inputs == 0 && outputs / inputs <= INT32_MAX,
            "a convolution gives no whole number of rows for each step row");
    taps->input_per_row = source.per_row;
    taps->output_per_row = (uint32_t)(outputs / inputs);
    return add_buffer(builder, SB_OPERAND_NONE,
                      (sb_buffer){.domain = SB_ROWS, .per_row = taps->output_per_row}, width);
}

sb_id sb_conv(sb_builder *builder, sb_id input, sb_taps taps, sb_product product) {
    if (builder->status != SAMEBITS_OK)
        return SB_NONE;
    const sb_buffer source = buffer_of(builder, input);
    const sb_matrix *matrix = matrix_of(builder, product.matrix);
    product.output = add_tapped_rows(builder, input, &taps, matrix->rows);
    require(builder,
            operand_of(builder, &product) == SB_OPERAND_WIDE && !column_scales_of(builder, &product) &&
                matrix->columns == taps.y.taps * taps.x.taps * sb_conv_tap_columns(source.width),
            "a convolution's weights do not fit its taps and channels");
    const sb_id operand = add_buffer(builder, SB_OPERAND_WIDE, source, source.width);
    add_op(builder, (sb_op){.kind = SB_OP_QUANTIZE, .quantize = {.input.rows = input, .output = operand}});
    add_op(builder, (sb_op){.kind = SB_OP_CONV, .conv = {operand, taps, product}});
    return product.output;
}

sb_id sb_depthwise(sb_builder *builder, sb_depthwise_op depthwise) {
    if (builder->status != SAMEBITS_OK)
        return SB_NONE;
    const uint32_t width = buffer_of(builder, depthwise.input).width, channels = depthwise.channels;
    depthwise.output = add_tapped_rows(builder, depthwise.input, &depthwise.taps, channels);
    const uint32_t floats = depthwise.taps.y.taps * depthwise.taps.x.taps * sb_depthwise_tap_floats(channels);
    require(builder,
            (width == 1 || width == channels) &&
                sb_weight_of(builder->program->weights, depthwise.weights)->length == floats,
            "a depthwise convolution's weights do not fit its taps and channels");
    add_op(builder, (sb_op){.kind = SB_OP_DEPTHWISE, .depthwise = depthwise});
    return depthwise.output;
}

sb_id sb_group_norm(sb_builder *builder, sb_group_norm_op norm) {
    require(builder, norm.groups && buffer_of(builder, norm.input).width % norm.groups == 0,
            "a group norm's channels are no multiple of its groups");
    norm.picture.line = SB_MAX(norm.picture.line, 1);
    norm.output = add_rows_like(builder, norm.input);
    add_op(builder, (sb_op){.kind = SB_OP_GROUP_NORM, .group_norm = norm});
    return norm.output;
}

sb_id sb_add_cache(sb_builder *builder, uint32_t pages) {
    sb_program *program = builder->program;
    if (!grow(builder, &program->caches, &program->cache_capacity, program->cache_count, sizeof(sb_cache)))
        return SB_NONE;
    program->caches[program->cache_count++] = (sb_cache){.pages = pages ? pages : program->limits.pages};
    return (sb_id)program->cache_count;
}

static void check_attention(sb_builder *builder, const sb_attention_op *op) {
    const bool plain = !op->rope.pairs && !op->scores, dense = op->mode == SB_ATTEND_CAUSAL && !op->chosen;
    const uint32_t *axes = op->rope.axis_pairs;
    require(builder,
            op->head_width <=
                (op->scores || op->chosen || axes[0] ? SB_MAX_HEAD_WIDTH : SB_MAX_PLAIN_HEAD_WIDTH),
            "the attention heads are too wide");
    require(builder, !op->queries != sb_has_queries(op) && !op->keys != sb_stores_keys(op),
            "an attention op's queries and keys do not fit its mode");
    require(builder, sb_stores_keys(op) || (op->cache && (plain || op->borrows_keys)),
            "attention without keys needs a cache, and cross-attention has no rotation or scores");
    require(builder, op->mode != SB_ATTEND_CAUSAL || !op->scores,
            "causal attention cannot have relative scores");
    require(builder, !op->sees_ahead || (dense && op->head_width <= SB_MAX_HEAD_WIDTH),
            "only causal attention to all keys, with heads of up to 256, can see ahead");
    require(builder, dense || !(op->sinks || op->borrows_keys || sb_is_latent(op)),
            "only causal attention to all keys has sinks, latents or another layer's keys");
    require(builder,
            !sb_is_latent(op) || (op->head_width == SB_LATENT_WIDTH && op->key_heads == 1 && op->keys &&
                                  op->keys == op->values && !op->query_norm.kind),
            "latent attention has one key head of 512, which is also its value");
    require(
        builder, !op->narrow || !sb_is_latent(op),
        "latent attention has no q8 cache, since its keys are already compressed; use the cache type f16");
    require(builder, !op->narrow || op->mode == SB_ATTEND_CAUSAL, "only causal attention has a q8 cache");
    require(builder, !op->chosen || (op->mode == SB_ATTEND_CAUSAL && !op->window),
            "sparse attention must be causal, and have no window");
    require(builder, !axes[0] || axes[0] + axes[1] + axes[2] == op->rope.pairs,
            "the rotation's axes do not add up to its pairs");
    require(builder, buffer_of(builder, op->queries ? op->queries : op->keys).per_row == 1,
            "attention takes one row for each step row");
}

void sb_check_attention_ops(sb_builder *builder) {
    for (size_t i = 0; i < builder->program->op_count; i++)
        if (builder->program->ops[i].kind == SB_OP_ATTENTION)
            check_attention(builder, &builder->program->ops[i].attention);
}

sb_id sb_attention(sb_builder *builder, sb_attention_op attention) {
    attention.narrow = builder->narrow_caches;
    check_attention(builder, &attention);
    if (!attention.cache)
        attention.cache = sb_add_cache(builder, 0);
    if (builder->status != SAMEBITS_OK)
        return SB_NONE;
    sb_cache *cache = &builder->program->caches[attention.cache - 1];
    if (!cache->key_heads)
        *cache = (sb_cache){sb_class_for(&attention),
                            cache->pages,
                            attention.key_heads,
                            attention.head_width,
                            sb_is_latent(&attention) ? SB_LATENT_PAGE_BYTES / sizeof(float) : 0,
                            attention.narrow};
    require(builder,
            cache->cache_class == sb_class_for(&attention) && cache->key_heads == attention.key_heads &&
                cache->head_width == attention.head_width && cache->narrow == attention.narrow,
            "attention ops that share a cache differ in their heads or its class");
    if (attention.narrow)
        attention.score_scale /= (float)sb_hadamard_length(attention.head_width);
    attention.rope.amplitude = one_if_unset(attention.rope.amplitude);
    attention.output =
        attention.queries ? add_step_rows(builder, attention.heads * attention.head_width) : SB_NONE;
    add_op(builder, (sb_op){.kind = SB_OP_ATTENTION, .attention = attention});
    return attention.output;
}

static sb_id add_relative(sb_builder *builder, sb_relative_op relative) {
    relative.output = add_step_rows(builder, relative.heads * SB_ROUND_UP(relative.reach, SB_BLOCK_KEYS));
    add_op(builder, (sb_op){.kind = SB_OP_RELATIVE, .relative = relative});
    return relative.output;
}

sb_id sb_distance_scores(sb_builder *builder, sb_relative_op relative) {
    const sb_program *program = builder->program;
    for (size_t i = 0; i < program->op_count; i++)
        if (program->ops[i].kind == SB_OP_RELATIVE && program->ops[i].relative.biases == relative.biases)
            return program->ops[i].relative.output;
    return add_relative(builder, relative);
}

sb_id sb_relative_scores(sb_builder *builder, sb_relative_op relative) {
    const sb_buffer table = buffer_of(builder, relative.table);
    require(builder,
            table.width == buffer_of(builder, relative.queries).width &&
                table.width <= relative.heads * SB_MAX_HEAD_WIDTH &&
                sb_row_capacity(builder->program, &table) >= 2 * relative.reach - 1,
            "the table of relative positions does not fit the queries and the reach");
    return add_relative(builder, relative);
}

/* Adds a cache whose pages have so many floats on every device. */
static sb_id add_plain_cache(sb_builder *builder, sb_cache_class cache_class, uint32_t floats) {
    sb_program *program = builder->program;
    if (!grow(builder, &program->caches, &program->cache_capacity, program->cache_count, sizeof(sb_cache)))
        return SB_NONE;
    const uint32_t pages = cache_class == SB_CACHE_RECURRENT ? program->limits.slots : program->limits.pages;
    program->caches[program->cache_count++] = (sb_cache){cache_class, pages, .slot_floats = floats};
    return (sb_id)program->cache_count;
}

sb_id sb_delta_net(sb_builder *builder, sb_delta_op delta) {
    delta.cache = add_plain_cache(builder, SB_CACHE_RECURRENT, sb_delta_slot_floats(&delta));
    delta.prepared = add_step_rows(builder, sb_delta_channels(&delta) + 2 * delta.heads);
    delta.output = add_step_rows(builder, delta.heads * SB_DELTA_WIDTH);
    add_op(builder, (sb_op){.kind = SB_OP_DELTA, .delta = delta});
    return delta.output;
}

sb_id sb_causal_conv(sb_builder *builder, sb_causal_conv_op conv) {
    const uint32_t width = buffer_of(builder, conv.input).width;
    require(builder, width % 32 == 0 && conv.dilation && conv.dilation <= SB_MAX_DILATION,
            "a causal convolution has an unsupported width or dilation");
    conv.cache = add_plain_cache(builder, SB_CACHE_RECURRENT, sb_causal_reach(&conv) * width);
    conv.output = add_step_rows(builder, width);
    add_op(builder, (sb_op){.kind = SB_OP_CAUSAL_CONV, .causal_conv = conv});
    return conv.output;
}

sb_id sb_choose_keys(sb_builder *builder, sb_index_op index) {
    require(builder,
            index.head_width % 32 == 0 && index.head_width <= SB_MAX_HEAD_WIDTH &&
                index.heads <= SB_MAX_INDEX_HEADS && index.groups && index.groups <= SB_MAX_CHOSEN_GROUPS,
            "an indexer has unsupported sizes");
    index.rope.amplitude = one_if_unset(index.rope.amplitude);
    index.cache = add_plain_cache(builder, SB_CACHE_PAGED, sb_index_page_floats(&index));
    index.output = add_step_rows(builder, index.groups);
    add_op(builder, (sb_op){.kind = SB_OP_INDEX, .index = index});
    return index.output;
}

static uint32_t stream_width(sb_builder *builder, sb_id buffer, uint32_t streams) {
    const uint32_t width = buffer_of(builder, buffer).width;
    return require(builder, streams && width % (32 * streams) == 0, "a stream's width is no multiple of 32")
               ? width / streams
               : 0;
}

sb_id sb_join_streams(sb_builder *builder, sb_join_op join) {
    join.output = add_step_rows(builder, stream_width(builder, join.input, join.streams));
    add_op(builder, (sb_op){.kind = SB_OP_JOIN, .join = join});
    return join.output;
}

sb_id sb_spread_streams(sb_builder *builder, sb_spread_op spread) {
    spread.scale = one_if_unset(spread.scale);
    spread.output = add_step_rows(builder, stream_width(builder, spread.input, 1) * spread.streams);
    add_op(builder, (sb_op){.kind = SB_OP_SPREAD, .spread = spread});
    return spread.output;
}

sb_id sb_match_streams(sb_builder *builder, sb_match_op match) {
    stream_width(builder, match.queries, match.streams);
    match.output = add_step_rows(builder, match.streams);
    add_op(builder, (sb_op){.kind = SB_OP_MATCH, .match = match});
    return match.output;
}

sb_id sb_look_up_ngrams(sb_builder *builder, const sb_ngram_table *table) {
    sb_program *program = builder->program;
    require(builder, !program->ngrams.table, "a program can look up n-grams only once");
    const sb_id buffer = sb_host_rows(builder, table->heads * table->rows.columns);
    if (buffer)
        program->ngrams = (sb_ngram_lookup){table, buffer, program->op_count};
    return buffer;
}

sb_id sb_normalize_rows(sb_builder *builder, sb_norm_op norm) {
    const uint32_t width = buffer_of(builder, norm.input).width;
    const bool are_heads =
        norm.streams && width % (8 * norm.streams) == 0 && width / norm.streams <= SB_MAX_HEAD_WIDTH;
    if (norm.streams && !are_heads)
        stream_width(builder, norm.input, norm.streams);
    norm.output = add_rows_like(builder, norm.input);
    add_op(builder, (sb_op){.kind = SB_OP_NORM, .norm = norm});
    return norm.output;
}

sb_id sb_route_by(sb_builder *builder, sb_route_op route, uint32_t choices) {
    const uint32_t experts = builder->experts =
        route.scores ? buffer_of(builder, route.scores).width : choices;
    require(builder, experts <= SB_MAX_EXPERTS && (route.sigmoid || !route.bias),
            "a router has too many experts, or a bias without a sigmoid");
    require(builder,
            !route.groups || (route.groups <= SB_MAX_EXPERT_GROUPS && experts % route.groups == 0 &&
                              experts >= 2 * route.groups && route.kept_groups <= route.groups &&
                              experts / route.groups * route.kept_groups >= choices),
            "a router's groups do not fit its experts and choices");
    route.output = add_step_rows(builder, 2 * choices);
    add_op(builder, (sb_op){.kind = SB_OP_ROUTE, .route = route});
    return route.output;
}

sb_id sb_route(sb_builder *builder, sb_id scores, uint32_t choices) {
    return sb_route_by(builder, (sb_route_op){.scores = scores}, choices);
}

sb_id sb_mix_choices(sb_builder *builder, sb_mix_op mix) {
    mix.output = add_step_rows(builder, buffer_of(builder, mix.input).width);
    add_op(builder, (sb_op){.kind = SB_OP_MIX, .mix = mix});
    return mix.output;
}

sb_id sb_pool_rows(sb_builder *builder, sb_id input, sb_pooling pooling) {
    const sb_id output = add_buffer(builder, SB_OPERAND_NONE, (sb_buffer){.domain = SB_OUTPUTS},
                                    buffer_of(builder, input).width);
    add_op(builder, (sb_op){.kind = SB_OP_POOL, .pool = {input, pooling, output}});
    return output;
}

sb_id sb_argmax(sb_builder *builder, sb_id input) {
    const sb_id output = add_buffer(builder, SB_OPERAND_NONE, buffer_of(builder, input), 1);
    add_op(builder, (sb_op){.kind = SB_OP_ARGMAX, .argmax = {input, output}});
    return output;
}
