#include "program/builder.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdarg.h>
#include <stdio.h>

/* Notes the first fault, and returns whether there has been none. */
static bool require(sb_builder *builder, bool condition, const char *fault) {
    if (!condition && builder->status == SAMEBITS_OK)
        builder->status = SB_FAIL(builder->error, UNSUPPORTED, "%s%s%s", builder->label,
                                  builder->label[0] ? ": " : "", fault);
    return builder->status == SAMEBITS_OK;
}

/* Makes room for one more item in one of the program's arrays, unless the builder has failed. */
static bool grow(sb_builder *builder, void *items, size_t *capacity, size_t count, size_t item_bytes) {
    if (builder->status == SAMEBITS_OK && !sb_reserve(items, capacity, count + 1, item_bytes, builder->error))
        builder->status = SAMEBITS_ERROR_MEMORY;
    return builder->status == SAMEBITS_OK;
}

/* The new buffer has the same rows as `like`. */
static sb_id add_buffer(sb_builder *builder, sb_operand operand, sb_buffer like, uint32_t width) {
    sb_program *program = builder->program;
    const uint64_t rows = (uint64_t)like.per_row * (like.domain == SB_FIXED ? 1 : program->limits.rows);
    require(builder, rows <= INT32_MAX, "a buffer would have over 2^31 rows");
    if (!grow(builder, &program->buffers, &program->buffer_capacity, program->buffer_count, sizeof like))
        return SB_NONE;
    program->buffers[program->buffer_count++] =
        (sb_buffer){.operand = operand,
                    .domain = like.domain,
                    .width = width,
                    .stride = SB_ROUND_UP(width, 32) + builder->guard_columns,
                    .per_row = SB_MAX(like.per_row, 1),
                    .choices = like.choices,
                    .experts = like.experts};
    return (sb_id)program->buffer_count;
}

static sb_id add_step_rows(sb_builder *builder, uint32_t width) {
    return add_buffer(builder, SB_OPERAND_NONE, (sb_buffer){.domain = SB_ROWS}, width);
}

static void add_op(sb_builder *builder, sb_op op) {
    sb_program *program = builder->program;
    if (!grow(builder, &program->ops, &program->op_capacity, program->op_count, sizeof op))
        return;
    op.layer = builder->label[0] ? builder->layer : SB_NO_LAYER;
    op.adapters = builder->adapters;
    memcpy(op.label, builder->label, sizeof op.label);
    program->ops[program->op_count++] = op;
}

/* Returns a copy, since adding a buffer moves the others. */
static sb_buffer buffer_of(const sb_builder *builder, sb_id id) {
    return id ? *sb_buffer_of(builder->program, id) : (sb_buffer){0};
}

static sb_id add_rows_like(sb_builder *builder, sb_id buffer) {
    return add_buffer(builder, SB_OPERAND_NONE, buffer_of(builder, buffer), buffer_of(builder, buffer).width);
}

static const sb_matrix *matrix_of(const sb_builder *builder, sb_id id) {
    return &sb_weight_of(builder->program->weights, id)->matrix;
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

static sb_operand operand_of(const sb_builder *builder, const sb_product *product) {
    return sb_operand_for(matrix_of(builder, product->matrix)->encoding);
}

static sb_id column_scales_of(const sb_builder *builder, const sb_product *product) {
    return sb_weight_of(builder->program->weights, product->matrix)->column_scales;
}

static sb_id remainder_of(const sb_builder *builder, const sb_product *product) {
    return sb_weight_of(builder->program->weights, product->matrix)->remainder;
}

/* Records a quantize op, unless the matmul has an operand, and then the matmul, and gives it its outputs. */
static void add_matmul(sb_builder *builder, sb_quantize_op quantize, sb_matmul_op *matmul) {
    const sb_input input = quantize.input;
    const sb_buffer source = buffer_of(builder, input.rows);
    const sb_buffer like = {.domain = input.outputs_only ? SB_OUTPUTS : source.domain,
                            .per_row = source.per_row,
                            .choices = buffer_of(builder, input.routes).width / 2,
                            .experts = input.routes ? builder->experts : 0};
    require(builder, source.per_row == 1 || !(input.outputs_only || input.routes),
            "pixels cannot be outputs or have routes");
    for (sb_product *product = matmul->products; product < matmul->products + matmul->count; product++)
        product->output = add_buffer(builder, SB_OPERAND_NONE, like,
                                     matrix_of(builder, product->matrix)->rows / SB_MAX(like.experts, 1));
    if (!matmul->operand) {
        quantize.output = matmul->operand =
            add_buffer(builder, operand_of(builder, matmul->products), like, source.width);
        add_op(builder, (sb_op){.kind = SB_OP_QUANTIZE, .quantize = quantize});
    }
    add_op(builder, (sb_op){.kind = SB_OP_MATMUL, .matmul = *matmul});
}

/* The products with split weights' remainders become the residuals of `next`. */
static void add_weight_remainders(sb_builder *builder, sb_quantize_op quantize, sb_matmul_op *next) {
    sb_matmul_op rest = *next;
    for (uint32_t i = 0; i < next->count; i++)
        rest.products[i].matrix = remainder_of(builder, &next->products[i]);
    add_matmul(builder, quantize, &rest);
    for (uint32_t i = 0; i < next->count; i++)
        next->products[i].residual = rest.products[i].output;
}

/* The remainder's product becomes the residual of the other. An activation has to wait for their sum. */
static void add_precise_matmul(sb_builder *builder, sb_quantize_op quantize, sb_matmul_op *matmul) {
    sb_matmul_op low = *matmul, high = *matmul;
    for (uint32_t i = 0; i < matmul->count; i++) {
        const sb_product *product = &matmul->products[i];
        low.products[i] = (sb_product){.matrix = product->matrix,
                                       .residual = product->activation ? SB_NONE : product->residual};
    }
    if (remainder_of(builder, matmul->products))
        add_weight_remainders(builder, quantize, &low);
    add_matmul(builder, (sb_quantize_op){quantize.input, SB_NONE, quantize.column_scales, true}, &low);
    for (uint32_t i = 0; i < matmul->count; i++) {
        high.products[i].activation = SB_IDENTITY;
        high.products[i].residual = low.products[i].output;
    }
    add_matmul(builder, quantize, &high);
    for (uint32_t i = 0; i < matmul->count; i++) {
        sb_product *product = &matmul->products[i];
        const sb_activate_op activate = {high.products[i].output, product->activation,
                                         .residual = product->residual};
        product->output = product->activation ? sb_activate_rows(builder, activate) : activate.input;
    }
}

/* Records the first product together with all that can share its operand. */
static void add_products(sb_builder *builder, sb_input input, sb_product *products, uint32_t count) {
    const sb_operand operand = operand_of(builder, products);
    const sb_quantize_op quantize = {.input = input, .column_scales = column_scales_of(builder, products)};
    const bool is_split = remainder_of(builder, products) != SB_NONE;
    sb_matmul_op matmul = {.routes = input.routes};
    sb_product *taken[SB_MAX_PRODUCTS];
    for (sb_product *next = products; next < products + count && matmul.count < SB_MAX_PRODUCTS; next++) {
        if (operand_of(builder, next) == operand && (remainder_of(builder, next) != SB_NONE) == is_split &&
            column_scales_of(builder, next) == quantize.column_scales) {
            taken[matmul.count] = next;
            matmul.products[matmul.count++] = *next;
        }
    }
    const uint32_t taken_count = matmul.count;
    if (is_split || (builder->precise && !input.routes && operand != SB_OPERAND_WIDE))
        add_precise_matmul(builder, quantize, &matmul);
    else
        add_matmul(builder, quantize, &matmul);
    for (uint32_t i = 0; i < taken_count; i++)
        taken[i]->output = matmul.products[i].output;
}

static void add_linears(sb_builder *builder, sb_input input, sb_product *products, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        products[i].output = SB_NONE;
    for (uint32_t first = 0; builder->status == SAMEBITS_OK && first < count; first++)
        if (!products[first].output)
            add_products(builder, input, products + first, count - first);
}

#define MOST_ADAPTED_PRODUCTS 8

/* Gives the adapter's down matrix that follows this matrix. */
static sb_id next_adapter(const sb_builder *builder, sb_id matrix) {
    const sb_weights *weights = builder->program->weights;
    const bool applies =
        builder->status == SAMEBITS_OK && (!weights->rows_scale_adapters || builder->adapter_scales);
    return matrix && applies ? sb_weight_of(weights, matrix)->next_adapter : SB_NONE;
}

static uint32_t adapter_of(const sb_builder *builder, sb_id down) {
    return sb_weight_of(builder->program->weights, down)->adapter;
}

/* The up matrix's result becomes the product's residual. */
static void add_up(sb_builder *builder, sb_product down, bool outputs_only, sb_product *product) {
    const uint32_t adapter = adapter_of(builder, down.matrix);
    const sb_input hidden = {down.output,
                             builder->adapter_scales ? builder->adapter_scales[adapter] : SB_NONE,
                             .outputs_only = outputs_only};
    sb_product up = {.matrix = down.matrix + 1, .residual = product->residual};
    builder->adapters = 1U << adapter;
    add_linears(builder, hidden, &up, 1);
    if (builder->status != SAMEBITS_OK)
        return;
    builder->program->buffers[up.output - 1].adapter = builder->adapters;
    builder->program->buffers[up.output - 1].addend = up.residual;
    product->residual = up.output;
}

/* Moves some products on to their next adapters, and returns those. All down matrices share one operand. */
static sb_adapter_set add_adapters(sb_builder *builder, sb_input input, sb_id *operand, sb_product *products,
                                   sb_id *matrices, uint32_t count) {
    sb_matmul_op downs = {.operand = *operand};
    sb_product *adapted[SB_MAX_PRODUCTS];
    sb_adapter_set adapters = 0;
    for (uint32_t i = 0; i < count && downs.count < SB_MAX_PRODUCTS; i++) {
        matrices[i] = next_adapter(builder, matrices[i]);
        if (!matrices[i])
            continue;
        adapters |= 1U << adapter_of(builder, matrices[i]);
        adapted[downs.count] = &products[i];
        downs.products[downs.count++].matrix = matrices[i];
    }
    const uint32_t found = downs.count;
    builder->adapters = adapters;
    /* The scales have a row for each of the step's, so outputs are picked only after them. */
    if (found)
        add_matmul(builder, (sb_quantize_op){.input = {input.rows, input.gate, .norm = input.norm}}, &downs);
    *operand = downs.operand;
    for (uint32_t i = 0; i < found; i++)
        add_up(builder, downs.products[i], input.outputs_only, adapted[i]);
    return adapters;
}

/* An activation has to wait for the sum. A row whose scales are zero gets the bits that it has without
 * adapters. */
static void add_adapted_linears(sb_builder *builder, sb_input input, sb_product *products, uint32_t count) {
    sb_product sums[MOST_ADAPTED_PRODUCTS];
    sb_id matrices[MOST_ADAPTED_PRODUCTS];
    for (uint32_t i = 0; i < count; i++) {
        sums[i] = products[i];
        matrices[i] = products[i].matrix;
        if (products[i].activation && next_adapter(builder, matrices[i]))
            sums[i] = (sb_product){products[i].matrix, .bias = products[i].bias};
    }
    const size_t quantize = builder->program->op_count;
    sb_id operand = SB_NONE;
    for (sb_adapter_set added; (added = add_adapters(builder, input, &operand, sums, matrices, count)) != 0;)
        if (builder->status == SAMEBITS_OK)
            builder->program->ops[quantize].adapters |= added;
    add_linears(builder, input, sums, count);
    for (uint32_t i = 0; i < count; i++) {
        const sb_activate_op activate = {sums[i].output, products[i].activation,
                                         .residual = products[i].residual, .is_deferred = true};
        products[i].output =
            sums[i].activation == activate.activation ? activate.input : sb_activate_rows(builder, activate);
    }
}

void sb_linears(sb_builder *builder, sb_input input, sb_product *products, uint32_t count) {
    bool is_adapted = false;
    for (uint32_t i = 0; i < count; i++)
        is_adapted |= next_adapter(builder, products[i].matrix) != SB_NONE;
    if (is_adapted && require(builder, !input.routes && count <= MOST_ADAPTED_PRODUCTS,
                              "these products cannot have LoRA adapters"))
        add_adapted_linears(builder, input, products, count);
    else
        add_linears(builder, input, products, count);
}

sb_id sb_linear(sb_builder *builder, sb_input input, sb_product product) {
    sb_linears(builder, input, &product, 1);
    return product.output;
}

sb_id sb_add_linear(sb_builder *builder, sb_input input, sb_product product, sb_norm norm, sb_id residual) {
    product.residual = norm.kind == SB_NORM_NONE ? residual : SB_NONE;
    const sb_id result = sb_linear(builder, input, product);
    if (norm.kind == SB_NORM_NONE)
        return result;
    return sb_normalize_rows(builder, (sb_norm_op){.input = result, .norm = norm, .residual = residual});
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
