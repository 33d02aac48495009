#include "check/cases/product.h"

#include "base/sizes.h"

/* The groups of heads that the attention's output has are experts that every row chooses. */
const sb_product_shape sb_deepseek_v4_products[] = {{"query-down", 1024, .width = 4096},
                                                    {"query-up", 32768, .width = 1024},
                                                    {"key", 512, .width = 4096},
                                                    {"output-groups", 1024, 4096, 8, 8, true},
                                                    {"output", 4096, .width = 8192},
                                                    {"experts-up", 2048, 4096, 256, 6, false},
                                                    {"experts-down", 4096, 2048, 256, 6, true},
                                                    {"mixer", 24, .width = 16384},
                                                    {"head", 129280, .width = 4096},
                                                    {0}};

sb_id sb_case_products(sb_case *check, const sb_encoding *encoding, sb_product_shape shape, uint32_t count) {
    sb_builder *builder = &check->builder;
    const uint32_t height = shape.height * SB_MAX(shape.experts, 1), pitch = SB_ROUND_UP(shape.experts, 64);
    uint8_t *memory = sb_case_allocate(check, sb_pool_bytes(encoding, height, shape.width), 1);
    if (!memory)
        return SB_NONE;
    const sb_pool pool = sb_pool_fill(&check->random, encoding, height, shape.width, 0.02f, memory);
    const sb_id rows =
        sb_case_rows(check, shape.width * (shape.has_own_inputs ? shape.choices : 1), SB_ROWS_NORMAL);
    sb_input input = {.rows = shape.has_own_inputs ? sb_view_as_choices(builder, rows, shape.choices) : rows};
    const sb_id scores =
        shape.choices < shape.experts ? sb_case_rows(check, count * pitch, SB_ROWS_NORMAL) : SB_NONE;
    if (shape.experts && !scores)
        input.routes = sb_route(builder, SB_NONE, shape.choices);
    sb_product product = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (scores)
            input.routes =
                sb_route(builder, sb_view_columns(builder, scores, i * pitch, shape.experts), shape.choices);
        if (!scores || i == 0) {
            const sb_matrix matrix = sb_pool_view(&pool, &check->random, height, shape.width);
            product.matrix = sb_case_add_matrix(check, &matrix, true);
        }
        sb_linears(builder, input, &product, 1);
    }
    return sb_keep(builder, product.output);
}
