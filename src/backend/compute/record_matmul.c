/* The choice among the matmul kernels. The products of one op run side by side, with no barrier between. */
#include "backend/compute/record.h"
#include "program/adapters.h"

#include "backend/compute/driver.h"

#define FEW_ROWS 8U /* that share one reading of the weights */
#define MOST_SLABS 8U
#define BROAD_COLUMNS 12800U
#define MOST_HELD_TERMS 64U /* of all operand rows, in the shared memory of the few-row kernel */

/* Up to this many rows, reading the weights again costs less than multiplying a mostly empty tile. */
#define MOST_FEW_ROWS (2 * FEW_ROWS)
#define MOST_FEW_ROWS_PER_EXPERT 4

/* A larger tile reads less, as long as there are enough to keep a GPU busy. */
#define ENOUGH_TILES 100U

/* Neighbouring workgroups take this many tiles with the same weights, which are then read from a cache. */
#define STACKED_TILES 8U

#define TERM_STAGES 4U
#define MOST_MATRICES 16U /* of results, in a subgroup of tiles.comp */
#define MOST_SHALLOW_MATRICES 8U
#define MOST_LANE_RESULTS 16U /* in a thread without matrices; more do not stay in registers */
#define WIDE_STAGES 2U        /* of a term, with matrices */

typedef struct tile_size {
    uint32_t rows;
    uint32_t columns;
} tile_size;

static const tile_size tile_sizes[] = {{128, 128}, {128, 64}, {64, 64}, {SB_CS_LEAST_TILE_ROWS, 64}};

static bool has_few_rows(const sb_cs_pass *pass, sb_id operand) {
    const uint32_t experts = sb_buffer_of(pass->program, operand)->experts;
    return sb_cs_live_rows(pass, operand) <= (experts ? MOST_FEW_ROWS_PER_EXPERT * experts : MOST_FEW_ROWS);
}

static bool is_wide(const sb_cs_pass *pass, sb_id operand) {
    return sb_buffer_of(pass->program, operand)->operand == SB_OPERAND_WIDE;
}

static sb_cs_matrices matrices_for(const sb_cs_pass *pass, sb_id operand) {
    return is_wide(pass, operand) ? pass->gpu->halves : pass->gpu->bytes;
}

/* An order serves all of an op's products, so its tiles' rows must suit every encoding. */
static uint32_t routed_tile_rows(const sb_cs_pass *pass, sb_id operand) {
    const uint32_t each = sb_cs_live_rows(pass, operand) / sb_buffer_of(pass->program, operand)->experts;
    return each < SB_CS_LEAST_TILE_ROWS ? SB_CS_LEAST_TILE_ROWS : 2 * SB_CS_LEAST_TILE_ROWS;
}

static uint32_t routed_tiles(const sb_cs_pass *pass, sb_id operand) {
    return sb_cs_routed_tiles(sb_cs_live_rows(pass, operand), sb_buffer_of(pass->program, operand)->experts,
                              routed_tile_rows(pass, operand));
}

static const sb_matrix *matrix_of(const sb_cs_pass *pass, const sb_product *product) {
    return &sb_weight_of(pass->program->weights, product->matrix)->matrix;
}

static sb_cs_rows from_column(sb_cs_rows rows, uint32_t column) {
    const uint64_t address =
        ((uint64_t)rows.high << 32 | rows.low) + (rows.stride ? column * sizeof(float) : 0);
    return (sb_cs_rows){(uint32_t)address, (uint32_t)(address >> 32), rows.stride};
}

/* A part of a matrix gives its own columns of the product. */
static sb_cs_product describe_product(sb_cs_pass *pass, sb_id operand, const sb_product *product,
                                      const sb_cs_part *part) {
    const sb_matrix *matrix = matrix_of(pass, product);
    const uint32_t first = part->first_row;
    const sb_id residual = sb_live_residual(pass->program, product->residual, pass->shape.idle_adapters);
    const sb_cs_product described = {
        .matrix = part->place.address,
        .operand = sb_cs_buffer_place(pass->executable, operand).address,
        .bias = product->bias ? sb_cs_weight_address(pass, product->bias) + first * sizeof(float) : 0,
        .residual = from_column(sb_cs_rows_of(pass, residual), first),
        .result = from_column(sb_cs_rows_of(pass, product->output), first),
        .rows = sb_cs_live_rows(pass, product->output),
        .columns = SB_MIN(part->rows, sb_cs_width_of(pass, product->output) - first),
        .terms = sb_cs_terms(sb_operand_for(matrix->encoding), matrix->columns),
        .activation = product->activation};
    pass->recorder.products += (double)described.rows * described.columns * matrix->columns;
    return described;
}

/* A workgroup with more slabs takes fewer terms at a time, and so holds less of the operand. That pays
 * where a broad matrix leaves enough workgroups. */
static uint32_t choose_slabs(const sb_cs_product *product, uint32_t rows) {
    const bool broad = product->columns >= BROAD_COLUMNS;
    const uint32_t terms = SB_MIN(product->terms, MOST_HELD_TERMS / (broad ? 2 * rows : rows));
    uint32_t slabs = 1;
    while (slabs < MOST_SLABS && 2 * slabs * terms * SB_CS_SLAB_ROWS <= SB_CS_MATMUL_THREADS)
        slabs *= 2;
    return slabs;
}

sb_cs_shader sb_cs_few_rows_shader(const sb_cs_gpu *gpu) {
    return gpu->dot ? sb_cs_shader_few_rows_dot : sb_cs_shader_few_rows;
}

static void record_few_rows(sb_cs_pass *pass, const sb_matmul_op *op, const sb_product *product,
                            const sb_cs_part *part) {
    const sb_layout layout = matrix_of(pass, product)->encoding->layout;
    const sb_cs_few_rows arguments = {describe_product(pass, op->operand, product, part),
                                      sb_cs_rows_of(pass, op->routes),
                                      sb_buffer_of(pass->program, op->operand)->choices};
    const uint32_t live = op->routes ? 1 : arguments.product.rows;
    const uint32_t rows = live == 1 ? 1 : (live <= FEW_ROWS / 2 ? FEW_ROWS / 2 : FEW_ROWS);
    const uint32_t slabs = choose_slabs(&arguments.product, rows);
    const sb_cs_kernel kernel = {sb_cs_few_rows_shader(pass->gpu), .constants = {layout, rows, slabs}};
    SB_CS_LAUNCH(pass, kernel, arguments, SB_DIVIDE_UP(arguments.product.columns, slabs * SB_CS_SLAB_ROWS),
                 SB_DIVIDE_UP(arguments.product.rows, rows));
}

sb_cs_shader sb_cs_tiles_shader(const sb_cs_gpu *gpu, bool wide) {
    if (wide)
        return gpu->halves.m ? sb_cs_shader_tiles_halves : sb_cs_shader_tiles_floats;
    if (gpu->bytes.m)
        return sb_cs_are_shallow(gpu->bytes) ? sb_cs_shader_tiles_few_bytes : sb_cs_shader_tiles_bytes;
    return gpu->dot ? sb_cs_shader_tiles_dot : sb_cs_shader_tiles;
}

/* Counts the bytes of shared memory that a tile's shader takes. */
static uint32_t tile_bytes(tile_size size, sb_layout layout, sb_cs_matrices matrices) {
    if (SB_HAS(layout, SB_WIDE_GROUPS))
        return (size.rows + size.columns) * (SB_CS_WIDE_PITCH + 4);
    const bool fine = layout & (SB_FINE_SCALES | SB_SPLIT_BLOCKS);
    const uint32_t words = 2 * size.rows + (fine ? 6 : 4) * size.columns;
    return 2 * (size.rows * SB_CS_TILE_PITCH(false) +
                size.columns * SB_CS_TILE_PITCH(fine && matrices.k == SB_BLOCK) + 4 * words);
}

static bool fits_device(const sb_cs_gpu *gpu, tile_size size, sb_layout layout, sb_cs_matrices matrices) {
    const uint32_t most = sb_cs_are_shallow(matrices) ? MOST_SHALLOW_MATRICES : MOST_MATRICES;
    const uint32_t most_results =
        matrices.m ? most * matrices.m * matrices.n / matrices.subgroup : MOST_LANE_RESULTS;
    /* Floats leave room for 8 by 8 results in a thread, but gain nothing from 8 by 4. */
    const bool square_floats = SB_HAS(layout, SB_WIDE_GROUPS) && !matrices.m && size.rows == size.columns;
    return (square_floats || size.rows * size.columns <= most_results * SB_CS_MATMUL_THREADS) &&
           tile_bytes(size, layout, matrices) <= gpu->shared_bytes;
}

static tile_size choose_tile(const sb_cs_pass *pass, sb_id operand, sb_layout layout,
                             const sb_cs_product *product) {
    const bool routed = sb_buffer_of(pass->program, operand)->experts;
    const tile_size *size = tile_sizes;
    for (; size->rows > SB_CS_LEAST_TILE_ROWS; size++) {
        const uint64_t tiles =
            (uint64_t)SB_DIVIDE_UP(product->rows, size->rows) * SB_DIVIDE_UP(product->columns, size->columns);
        const bool fits = fits_device(pass->gpu, *size, layout, matrices_for(pass, operand));
        const bool filled =
            2 * product->rows > size->rows && 2 * product->columns > size->columns && tiles >= ENOUGH_TILES;
        if (routed ? size->rows == routed_tile_rows(pass, operand) : fits && filled)
            break;
    }
    return *size;
}

/* Unrolling a term saves small tiles, K-quants and halves a fifth of their time. Larger tiles with block
 * scales would spill, and the others gain nothing. */
static uint32_t unrolled_stages(const sb_cs_gpu *gpu, tile_size size, sb_layout layout,
                                sb_cs_matrices matrices) {
    if (!matrices.m || gpu->style.rolled)
        return 1;
    if (SB_HAS(layout, SB_WIDE_GROUPS))
        return WIDE_STAGES;
    const bool gains = size.rows == SB_CS_LEAST_TILE_ROWS || SB_HAS(layout, SB_SPAN_SCALES);
    return gains && !sb_cs_are_shallow(matrices) ? TERM_STAGES : 1;
}

/* `arguments` has the guide and the taps. */
static void record_tiles(sb_cs_pass *pass, sb_id operand, const sb_product *product, const sb_cs_part *part,
                         sb_cs_tiles arguments) {
    const sb_buffer *shape = sb_buffer_of(pass->program, operand);
    const sb_layout layout = matrix_of(pass, product)->encoding->layout;
    arguments.product = describe_product(pass, operand, product, part);
    arguments.operand_terms = sb_cs_terms(shape->operand, shape->width);
    const tile_size size = choose_tile(pass, operand, layout, &arguments.product);
    const sb_cs_matrices matrices = matrices_for(pass, operand);
    const sb_cs_kernel kernel = {sb_cs_tiles_shader(pass->gpu, is_wide(pass, operand)),
                                 {layout, size.rows, size.columns,
                                  unrolled_stages(pass->gpu, size, layout, matrices),
                                  arguments.taps.count != 0},
                                 matrices};
    uint32_t tiles = SB_DIVIDE_UP(arguments.product.rows, size.rows);
    if (shape->experts)
        tiles = arguments.product.rows = routed_tiles(pass, operand);
    const uint32_t across = SB_DIVIDE_UP(arguments.product.columns, size.columns);
    const uint32_t stacked = SB_MIN(SB_MIN(tiles, STACKED_TILES), SB_MAX(1, SB_CS_LONGEST_AXIS / across));
    if (tiles)
        SB_CS_LAUNCH(pass, kernel, arguments, across * stacked, SB_DIVIDE_UP(tiles, stacked));
}

void sb_cs_record_order(sb_cs_pass *pass, sb_id operand, sb_id routes) {
    if (!routes || has_few_rows(pass, operand))
        return;
    const sb_buffer *shape = sb_buffer_of(pass->program, operand);
    const sb_cs_order arguments = {.order = sb_cs_scratch_address(pass, SB_CS_ORDER),
                                   .routes = sb_cs_rows_of(pass, routes),
                                   .rows = sb_cs_live_rows(pass, operand),
                                   .choices = shape->choices,
                                   .experts = shape->experts,
                                   .tiles = routed_tiles(pass, operand),
                                   .tile_rows = routed_tile_rows(pass, operand)};
    SB_CS_LAUNCH(pass, SB_CS_KERNEL(order), arguments, 1, 1);
}

static void refuse_cut_experts(sb_cs_pass *pass) {
    if (pass->recorder.status == SAMEBITS_OK)
        pass->recorder.status =
            SB_FAIL(pass->recorder.error, MEMORY,
                    "a layer's experts exceed the %.0f MiB that the %s driver allocates at once; "
                    "use a smaller model, or --device cpu",
                    SB_MEBIBYTES(pass->gpu->largest_block), pass->gpu->driver->name);
}

void sb_cs_record_matmul(sb_cs_pass *pass, const sb_matmul_op *op) {
    const sb_cs_tiles guided = {.guide = op->routes ? sb_cs_scratch_address(pass, SB_CS_ORDER) : 0};
    for (const sb_product *product = op->products; product < op->products + op->count; product++) {
        SB_CS_EACH_PART (part, pass->executable->weights, product->matrix) {
            if (op->routes && part->rows < matrix_of(pass, product)->rows)
                refuse_cut_experts(pass);
            else if (has_few_rows(pass, op->operand))
                record_few_rows(pass, op, product, part);
            else
                record_tiles(pass, op->operand, product, part, guided);
        }
    }
}

void sb_cs_record_conv(sb_cs_pass *pass, const sb_conv_op *op) {
    const sb_cs_tiles tapped = {.guide = pass->step, .taps = sb_cs_taps_of(&op->taps)};
    SB_CS_EACH_PART (part, pass->executable->weights, op->product.matrix) {
        record_tiles(pass, op->operand, &op->product, part, tapped);
    }
}
