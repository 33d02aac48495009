/* Records matrix products, with the ops that precise inputs, split weights and LoRA adapters add to them. */
#include "program/recording.h"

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
