/* Gemma 4's tower scales a picture to a budget of tokens, and has layers like those of its text model. The
 * unified model has no layers, and embeds each square as one patch. */
#include "base/sizes.h"
#include "model/vision/parts.h"

#include <float.h>
#include <math.h>

/* llama.cpp's converter leaves these out, and every published model has them. */
#define USUAL_MERGED_SIDE 3
#define USUAL_ROWS 280U
#define USUAL_ROPE_BASE 100
#define UNIFIED_EPSILON 1e-5f

#define MOST_ROWS 4096U
#define MOST_UNIFIED_SIDE 256U

enum { QUERIES, KEYS, VALUES, OUTPUT, GATE, UP, DOWN, PRODUCTS };

/* ---- The E models clamp the input and the output of every product ---- */

static sb_id clamp(sb_builder *builder, sb_id rows, sb_bounds bounds, sb_activation activation) {
    if (bounds.lowest == bounds.highest && !activation)
        return rows;
    return sb_activate_rows(
        builder, (sb_activate_op){rows, activation, .lowest = bounds.lowest, .highest = bounds.highest});
}

static sb_id clamped_linear(sb_builder *builder, sb_id rows, sb_product product, const sb_bounds bounds[2]) {
    const sb_input input = {.rows = clamp(builder, rows, bounds[0], SB_IDENTITY)};
    const sb_id result = sb_linear(builder, input, (sb_product){product.matrix, .bias = product.bias});
    return clamp(builder, result, bounds[1], product.activation);
}

static sb_id record_clamped(const sb_tower_layer *layer, sb_builder *builder, sb_attention_op heads,
                            sb_id rows) {
    const sb_self_attention *attention = &layer->attention;
    const sb_feed_forward *feed = &layer->feed_forward;
    sb_id normed = sb_record_norm(builder, attention->norm, rows);
    heads.queries = clamped_linear(builder, normed, attention->projections[QUERIES], layer->bounds[QUERIES]);
    heads.keys = clamped_linear(builder, normed, attention->projections[KEYS], layer->bounds[KEYS]);
    const sb_id values =
        clamped_linear(builder, normed, attention->projections[VALUES], layer->bounds[VALUES]);
    heads.values =
        sb_normalize_rows(builder, (sb_norm_op){values, attention->value_norm, .streams = heads.key_heads});
    heads.query_norm = attention->query_norm;
    heads.key_norm = attention->key_norm;
    const sb_id attended = sb_attention(builder, heads);
    sb_id result = clamped_linear(builder, attended, attention->output, layer->bounds[OUTPUT]);
    rows = sb_normalize_rows(builder, (sb_norm_op){result, attention->result_norm, .residual = rows});

    normed = sb_record_norm(builder, feed->norm, rows);
    const sb_id gates = clamped_linear(builder, normed, feed->hidden[0], layer->bounds[GATE]);
    const sb_id hidden = clamped_linear(builder, normed, feed->hidden[1], layer->bounds[UP]);
    const sb_id gated = sb_join_streams(builder, (sb_join_op){hidden, gates, .streams = 1});
    result = clamped_linear(builder, gated, feed->down, layer->bounds[DOWN]);
    return sb_normalize_rows(builder, (sb_norm_op){result, feed->result_norm, .residual = rows});
}

static float read_bound(sb_reader *reader, const char *name, const char *suffix, float bound) {
    const sb_matrix *stored = sb_read_tensor(reader, name, suffix, SB_OPTIONAL, 1, 1);
    if (stored)
        sb_matrix_floats(stored, 0, &bound);
    return sb_flush(bound);
}

static sb_bounds read_bounds(sb_reader *reader, const char *name, const char *side) {
    const float lowest = read_bound(reader, name, sb_name_of("%s_min", side).text, -SB_INFINITY),
                highest = read_bound(reader, name, sb_name_of("%s_max", side).text, SB_INFINITY);
    sb_require(reader, lowest < highest, SAMEBITS_ERROR_FILE, "tensor %s%s.%s_min must be below its %s_max",
               reader->scope.text, name, side, side);
    if (lowest <= -FLT_MAX && highest >= FLT_MAX)
        return (sb_bounds){0};
    return (sb_bounds){SB_MAX(lowest, -FLT_MAX), SB_MIN(highest, FLT_MAX)};
}

/* ---- Layers ---- */

/* Each half of a head turns by one axis, and pairs its own halves. Interleaving those makes them neighbours.
 */
static sb_id keep_interleaved(sb_reader *reader, const sb_matrix *stored, uint32_t head_width) {
    if (!stored)
        return SB_NONE;
    sb_matrix matrix = *stored;
    matrix.interleave = head_width / 2;
    return sb_keep_matrix(reader, &matrix, true);
}

static sb_norm read_head_norm(sb_reader *reader, const char *name, float epsilon, uint32_t width) {
    const sb_matrix *stored = sb_read_tensor(reader, name, "weight", SB_REQUIRED, 1, width);
    float weights[SB_MAX_HEAD_WIDTH], interleaved[SB_MAX_HEAD_WIDTH];
    if (!stored)
        return (sb_norm){0};
    sb_matrix_floats(stored, 0, weights);
    for (uint32_t i = 0, half = width / 2; i < width; i++)
        interleaved[i] = weights[i - i % half + i % half / 2 + i % 2 * (half / 2)];
    const sb_matrix vector = sb_matrix_of(&sb_encoding_f32, 1, width, interleaved);
    return (sb_norm){SB_NORM_RMS, epsilon, sb_keep_vector(reader, &vector), SB_NONE};
}

static sb_norm weightless_norm(sb_reader *reader, float epsilon, uint32_t width) {
    return (sb_norm){SB_NORM_RMS, epsilon, sb_keep_scaled_vector(reader, NULL, width, 1), SB_NONE};
}

static void read_layer(sb_reader *reader, const sb_tower *tower, float epsilon, sb_tower_layer *layer) {
    static const char *const names[PRODUCTS] = {"attn_q",   "attn_k", "attn_v",  "attn_out",
                                                "ffn_gate", "ffn_up", "ffn_down"};
    const uint32_t width = tower->width, head = tower->heads.head_width;
    const uint32_t rows[] = {tower->heads.heads * head, tower->heads.key_heads * head};
    sb_self_attention *attention = &layer->attention;
    attention->norm = sb_read_unbiased_norm(reader, "ln1", epsilon, width);
    for (size_t i = QUERIES; i <= KEYS; i++)
        attention->projections[i].matrix = keep_interleaved(
            reader, sb_read_tensor(reader, names[i], "weight", SB_REQUIRED, rows[i], width), head);
    attention->projections[VALUES] = sb_read_linear(reader, names[VALUES], rows[KEYS], width);
    attention->query_norm = read_head_norm(reader, "attn_q_norm", epsilon, head);
    attention->key_norm = read_head_norm(reader, "attn_k_norm", epsilon, head);
    attention->value_norm = weightless_norm(reader, epsilon, rows[KEYS]);
    attention->output = sb_read_linear(reader, names[OUTPUT], width, rows[QUERIES]);
    attention->result_norm = sb_read_unbiased_norm(reader, "attn_post_norm", epsilon, width);

    const sb_tensor *up = sb_find_weight(reader, names[UP]);
    const sb_layer_shape shape = {&(sb_traits){0}, width, .hidden_width = up ? up->matrix.rows : 1};
    sb_feed_forward *feed = &layer->feed_forward;
    *feed = sb_read_feed_forward_products(reader, &shape);
    feed->hidden[0].activation = SB_GELU_TANH;
    feed->norm = sb_read_unbiased_norm(reader, "ln2", epsilon, width);
    feed->result_norm = sb_read_unbiased_norm(reader, "ffn_post_norm", epsilon, width);
    for (size_t i = 0; i < 2 * (size_t)PRODUCTS; i++) {
        const sb_bounds bounds = layer->bounds[i / 2][i % 2] =
            read_bounds(reader, names[i / 2], i % 2 ? "output" : "input");
        layer->record = bounds.lowest != bounds.highest ? record_clamped : layer->record;
    }
}

/* No key gives the heads' width, or the number of key heads. */
static void read_layers(sb_reader *reader, sb_tower *tower, float epsilon) {
    sb_begin_tower_layers(reader, tower);
    sb_attention_op *heads = &tower->heads;
    const sb_tensor *norm = sb_find_weight(reader, "v.blk.0.attn_q_norm"),
                    *keys = sb_find_weight(reader, "v.blk.0.attn_k");
    heads->head_width = norm ? norm->matrix.columns : heads->head_width;
    heads->key_heads = keys ? SB_MAX(keys->matrix.rows / SB_MAX(heads->head_width, 1U), 1U) : 1;
    heads->score_scale = SB_LOG2_E;
    sb_require(
        reader, heads->head_width % 8 == 0 && heads->heads % heads->key_heads == 0,
        SAMEBITS_ERROR_UNSUPPORTED,
        "%u heads of %u with %u key heads are not supported; they need a multiple of 8, and even shares",
        heads->heads, heads->head_width, heads->key_heads);
    sb_read_axial_rope(reader, tower, USUAL_ROPE_BASE, false);
    for (uint32_t i = 0; i < tower->layer_count && reader->status == SAMEBITS_OK; i++) {
        reader->scope = sb_name_of("v.blk.%u.", i);
        read_layer(reader, tower, epsilon, &tower->layers[i]);
    }
    reader->scope = (sb_name){""};
}

/* ---- Both models ---- */

static void read_ends(sb_reader *reader, sb_tower *tower) {
    const uint64_t square = (uint64_t)sb_square_side(tower) * sb_square_side(tower);
    sb_read_pixel_bounds(reader, tower, 1, (uint32_t)SB_MIN(USUAL_ROWS * square, UINT32_MAX));
    sb_require(reader, sb_most_whole_rows(tower) <= MOST_ROWS, SAMEBITS_ERROR_UNSUPPORTED,
               "pictures of over %u tokens are not supported", MOST_ROWS);
    tower->states_sight = sb_read_value(reader, "vision.bidirectional");
    tower->sight =
        sb_read_flag(reader, "vision.bidirectional", true) ? SB_SEEN_WHOLE_IN_WINDOWS : SB_SEEN_IN_ORDER;
    sb_read_patch_embedding(reader, tower);
    tower->positions = sb_read_floats(reader, "v.position_embd", "weight", 0, tower->width);
    tower->most_patches_a_side = tower->position_side = tower->positions ? tower->positions->rows / 2 : 0;
    sb_require(reader, tower->position_side, SAMEBITS_ERROR_FILE,
               "tensor v.position_embd.weight needs a table for each axis");
    tower->projectors[0].norm = weightless_norm(reader, sb_read_tower_epsilon(reader), tower->width);
    tower->projectors[0].output =
        sb_read_linear(reader, "mm.input_projection", tower->output_width, tower->width);
}

static uint32_t read_merged_side(sb_reader *reader) {
    return sb_read_count(reader, "vision.projector.scale_factor", USUAL_MERGED_SIDE, SB_MOST_MERGED_SIDE);
}

static void read_tower(sb_reader *reader, sb_tower *tower) {
    tower->merged_side = read_merged_side(reader);
    sb_read_levels(reader, tower, 2, -1);
    read_ends(reader, tower);
    read_layers(reader, tower, sb_read_tower_epsilon(reader));
    tower->pool_scale = (float)(sqrt(tower->width) / sb_square_patches(tower));
    tower->pool_bias =
        sb_keep_vector(reader, sb_read_tensor(reader, "v.std_bias", "", SB_OPTIONAL, 1, tower->width));
    tower->pool_gain =
        sb_keep_vector(reader, sb_read_tensor(reader, "v.std_scale", "", SB_OPTIONAL, 1, tower->width));
}

static void read_unified(sb_reader *reader, sb_tower *tower) {
    const uint32_t side = tower->patch_side * read_merged_side(reader);
    sb_require(reader, side <= MOST_UNIFIED_SIDE, SAMEBITS_ERROR_UNSUPPORTED,
               "patches of %u pixels a side are not supported", side);
    tower->patch_side = SB_MIN(side, MOST_UNIFIED_SIDE);
    tower->merged_side = 1;
    sb_read_levels(reader, tower, 1, 0);
    read_ends(reader, tower);
    tower->input_norm =
        sb_read_norm(reader, "v.patch_norm.1", SB_NORM_LAYER, UNIFIED_EPSILON, 3 * side * side);
    tower->embedding_norm =
        sb_read_norm(reader, "v.patch_norm.2", SB_NORM_LAYER, UNIFIED_EPSILON, tower->width);
    tower->projectors[0].patch_norm =
        sb_read_norm(reader, "v.patch_norm.3", SB_NORM_LAYER, UNIFIED_EPSILON, tower->width);
}

/* These are the f64 steps of transformers' processor. A side that would vanish gets one row. */
static sb_grid choose_rows(const sb_tower *tower, uint32_t width, uint32_t height) {
    const double side = sb_square_side(tower), most = sb_most_whole_rows(tower);
    const double scale = sqrt(most * side * side / ((double)width * height));
    const uint32_t columns = (uint32_t)(scale * width / side), lines = (uint32_t)(scale * height / side);
    const uint32_t longer = SB_MIN(SB_MAX(width, height) / SB_MIN(width, height), sb_most_whole_rows(tower));
    return !lines ? (sb_grid){longer, 1} : !columns ? (sb_grid){1, longer} : (sb_grid){columns, lines};
}

static void write_position(const sb_tower *tower, sb_grid patches, sb_patch_place place, float *row) {
    (void)patches;
    sb_matrix_floats(tower->positions, place.x, row);
    for (uint32_t first = 0; first < tower->width; first += SB_POSITION_PIECE) {
        const uint32_t count = SB_MIN(SB_POSITION_PIECE, tower->width - first);
        float by_line[SB_POSITION_PIECE];
        sb_matrix_read_floats(tower->positions, tower->position_side + place.y, first, count, by_line);
        for (uint32_t i = 0; i < count; i++)
            row[first + i] = sb_flush(row[first + i] + by_line[i]);
    }
}

#define COMMON                                                                                               \
    .filter = SB_BICUBIC, .template_token = "<|image|>", .row_token = "<|image|>", .before = "<|image>",     \
    .after = "<image|>", .choose_rows = choose_rows, .write_position = write_position, .is_padding = true

const sb_tower_kind sb_gemma4_tower = {"gemma4v", "gemma4",        read_tower,
                                       COMMON,    .x_first = true, .pools = true};
const sb_tower_kind sb_gemma4_unified_tower = {"gemma4uv", "gemma4", read_unified, COMMON};
