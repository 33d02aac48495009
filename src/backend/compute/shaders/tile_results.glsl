/* The epilogue of a tile. The includer's `cells` must hold a band of floats. */

/* The epilogue takes four columns of a row. What it needs from memory is fetched early. */
struct column_values {
    vec4 scales;
    vec4 biases;
};

column_values fetch_columns(uint expert, uint column) {
    const slab_row place = find_weights(expert, column, 0);
    const uint64_t factors = place.slab + SB_CS_SLAB_ROWS * SB_CS_FACTOR_AT(LAYOUT);
    return column_values(SB_SCALES_ROWS(LAYOUT) ? FloatQuads(factors).at[place.row / 4] : vec4(1),
                         quad_or_zero(args.product.bias, expert * args.product.columns + column));
}

vec4 activate_sums(vec4 sums, column_values columns) {
    if (SB_SCALES_ROWS(LAYOUT))
        sums *= columns.scales;
    return activate(args.product.activation, flush_quad(flush_quad(sums) + columns.biases));
}

void store_result(uint row, uint column, vec4 values, vec4 residuals) {
    store_quad(row_address(args.product.result, row), column, args.product.columns,
               flush_quad(values + residuals));
}

void store_band(uint down, uint pitch) {
    EACH_ACROSS(STORE_VALUES(results[down][across], cells, ROW_OF(0) * pitch + 4 * COLUMN_OF(across), pitch))
}

/* A band of rows at a time goes through shared memory, so that a thread gets four adjacent columns. */
void finish_tile() {
    const uint pitch = 4 * COLUMNS + PIECE, apart = 4 * THREADS / COLUMNS;
    const uint EACH_BAND = BAND_ROWS * COLUMNS / (4 * THREADS);
    const uint own_column = 4 * THREAD % COLUMNS, own_row = 4 * THREAD / COLUMNS;
    const uint column = tile.first_column + own_column;
    const uint safe_column = column < args.product.columns ? column : 0;
    const column_values columns = fetch_columns(tile.expert, safe_column);
    ROLLED for (uint band = 0; band * BAND_ROWS < tile.rows; band++) {
        uint rows[EACH_BAND];
        vec4 residuals[EACH_BAND];
        UNROLLED for (uint i = 0; i < EACH_BAND; i++) {
            rows[i] = row_in_place(band * BAND_ROWS + own_row + i * apart);
            residuals[i] = quad_or_zero(args.product.residual, rows[i], safe_column);
        }
        barrier();
        EACH_DOWN([[dont_flatten]] if (down == band) store_band(down, pitch))
        barrier();
        /* The activations take much code, so this loop has a bound that no compiler can unroll. */
        const uint band_rows = min(BAND_ROWS, tile.rows - band * BAND_ROWS);
#define QUAD_AT(row) ((row)*pitch + 4 * own_column)
#define GET_QUAD(row) uintBitsToFloat(GET_PIECE(cells, QUAD_AT(row)))
        for (uint row = own_row; row < band_rows; row += apart) {
            const vec4 values = activate_sums(GET_QUAD(row), columns);
            SET_PIECE(cells, QUAD_AT(row), floatBitsToUint(values));
        }
        UNROLLED for (uint i = 0; i < EACH_BAND; i++)
            if (own_row + i * apart < band_rows)
                store_result(rows[i], column, GET_QUAD(own_row + i * apart), residuals[i]);
    }
}
