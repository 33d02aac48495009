/* The choice among the matmul kernels. The products of one op run side by side, with no barrier between. */
#include "backend/vulkan/record.h"

/* Up to these, reading the weights again costs less than filling a tile with nothing. */
#define MOST_FEW_ROWS (2 * SB_VK_FEW_ROWS)
#define MOST_FEW_ROWS_PER_EXPERT 4

static bool has_few_rows(const sb_vk_pass *pass, sb_id operand) {
    const uint32_t experts = sb_buffer_of(pass->program, operand)->experts;
    return sb_vk_live_rows(pass, operand) <= (experts ? MOST_FEW_ROWS_PER_EXPERT * experts : MOST_FEW_ROWS);
}

static bool is_wide(const sb_vk_pass *pass, sb_id operand) {
    return sb_buffer_of(pass->program, operand)->operand == SB_OPERAND_WIDE;
}

static sb_vk_matrices matrices_for(const sb_vk_pass *pass, sb_id operand) {
    return is_wide(pass, operand) ? pass->gpu->halves : pass->gpu->bytes;
}

static uint32_t tile_rows(const sb_vk_pass *pass, sb_id operand) {
    return matrices_for(pass, operand).m ? SB_VK_MATRIX_TILE_ROWS : SB_VK_LANE_TILE_ROWS;
}

static uint32_t routed_tiles(const sb_vk_pass *pass, sb_id operand) {
    return sb_vk_routed_tiles(sb_vk_live_rows(pass, operand), sb_buffer_of(pass->program, operand)->experts,
                              tile_rows(pass, operand));
}

static const sb_matrix *matrix_of(const sb_vk_pass *pass, const sb_product *product) {
    return &sb_weight_of(pass->program->weights, product->matrix)->matrix;
}

static sb_vk_kernel kernel_for(const sb_vk_pass *pass, const sb_product *product,
                               const sb_vk_shader *shader) {
    const sb_encoding *encoding = matrix_of(pass, product)->encoding;
    return (sb_vk_kernel){shader, .constants = {encoding->scaling, sb_vk_code_bits(encoding)}};
}

static sb_vk_product describe_product(sb_vk_pass *pass, sb_id operand, const sb_product *product) {
    const sb_matrix *matrix = matrix_of(pass, product);
    const sb_vk_product described = {.matrix = sb_vk_weight_address(pass, product->matrix),
                                     .operand = sb_vk_buffer_place(pass->executable, operand).address,
                                     .bias = sb_vk_weight_address(pass, product->bias),
                                     .residual = sb_vk_rows_of(pass, product->residual),
                                     .result = sb_vk_rows_of(pass, product->output),
                                     .rows = sb_vk_live_rows(pass, product->output),
                                     .columns = sb_vk_width_of(pass, product->output),
                                     .terms = sb_vk_terms(sb_operand_for(matrix->encoding), matrix->columns),
                                     .activation = product->activation};
    pass->recorder.products += (double)described.rows * described.columns * matrix->columns;
    return described;
}

static void record_few_rows(sb_vk_pass *pass, const sb_matmul_op *op, const sb_product *product) {
    sb_vk_few_rows arguments = {describe_product(pass, op->operand, product), sb_vk_rows_of(pass, op->routes),
                                sb_buffer_of(pass->program, op->operand)->choices, 1};
    while (2 * arguments.slabs * arguments.product.terms <= SB_VK_MATMUL_THREADS / SB_VK_SLAB_ROWS)
        arguments.slabs *= 2;
    const sb_vk_shader *shader = pass->gpu->dot ? &sb_vk_shader_few_rows_dot : &sb_vk_shader_few_rows;
    SB_VK_LAUNCH(pass, kernel_for(pass, product, shader), arguments,
                 SB_DIVIDE_UP(arguments.product.columns, arguments.slabs * SB_VK_SLAB_ROWS),
                 op->routes ? arguments.product.rows : SB_DIVIDE_UP(arguments.product.rows, SB_VK_FEW_ROWS));
}

/* `arguments` has the guide and the taps. */
static void record_tiles(sb_vk_pass *pass, sb_id operand, const sb_product *product, sb_vk_tiles arguments) {
    const sb_buffer *shape = sb_buffer_of(pass->program, operand);
    sb_vk_kernel kernel =
        kernel_for(pass, product, pass->gpu->dot ? &sb_vk_shader_tiles_dot : &sb_vk_shader_tiles);
    kernel.matrices = matrices_for(pass, operand);
    if (kernel.matrices.m)
        kernel.shader = is_wide(pass, operand) ? &sb_vk_shader_tiles_halves : &sb_vk_shader_tiles_bytes;
    arguments.product = describe_product(pass, operand, product);
    arguments.operand_terms = sb_vk_terms(shape->operand, shape->width);
    uint32_t tiles = SB_DIVIDE_UP(arguments.product.rows, tile_rows(pass, operand));
    if (shape->experts)
        tiles = arguments.product.rows = routed_tiles(pass, operand);
    SB_VK_LAUNCH(pass, kernel, arguments, SB_DIVIDE_UP(arguments.product.columns, SB_VK_TILE_COLUMNS), tiles);
}

void sb_vk_record_order(sb_vk_pass *pass, sb_id operand, sb_id routes) {
    if (!routes || has_few_rows(pass, operand))
        return;
    const sb_buffer *shape = sb_buffer_of(pass->program, operand);
    const sb_vk_order arguments = {.order = sb_vk_extra_address(pass, SB_VK_ORDER),
                                   .routes = sb_vk_rows_of(pass, routes),
                                   .rows = sb_vk_live_rows(pass, operand),
                                   .choices = shape->choices,
                                   .experts = shape->experts,
                                   .tiles = routed_tiles(pass, operand),
                                   .tile_rows = tile_rows(pass, operand)};
    SB_VK_LAUNCH(pass, SB_VK_KERNEL(order), arguments, 1, 1);
}

void sb_vk_record_matmul(sb_vk_pass *pass, const sb_matmul_op *op) {
    const sb_vk_tiles guided = {.guide = op->routes ? sb_vk_extra_address(pass, SB_VK_ORDER) : 0};
    for (const sb_product *product = op->products; product < op->products + op->count; product++) {
        if (has_few_rows(pass, op->operand))
            record_few_rows(pass, op, product);
        else
            record_tiles(pass, op->operand, product, guided);
    }
}

void sb_vk_record_conv(sb_vk_pass *pass, const sb_conv_op *op) {
    record_tiles(pass, op->operand, &op->product,
                 (sb_vk_tiles){.guide = pass->step, .taps = sb_vk_taps_of(&op->taps)});
}
