#include "model/blocks/latent_attention.h"

#include "model/blocks/rope.h"

#include <stdlib.h>

/* transformers gives the latents' norms this, whatever the config says. */
#define LATENT_EPSILON 1e-6f
#define MOST_HEADS 256

typedef struct latent_block {
    sb_block base;
    sb_attention_op heads;
    sb_norm norm, query_norm;
    sb_product keys[2];      /* the latent and the rotated part */
    sb_product query_latent; /* optional */
    sb_product queries[2];   /* the plain parts and the rotated ones */
    sb_product absorb, expand, output;
} latent_block;

/* Files from before llama.cpp absorbed the products have no keys that end in _mla. */
sb_latent_shape sb_read_latent_shape(sb_reader *reader, uint32_t context, sb_layer_shape *shape) {
    const bool is_split = sb_read_value(reader, "attention.key_length_mla");
    const uint32_t key_width = sb_read_count(
        reader, is_split ? "attention.key_length_mla" : "attention.key_length", 0, SB_LATENT_WIDTH);
    const uint32_t latent = sb_read_count(reader, "attention.kv_lora_rank", 0, SB_MAX_WIDTH);
    const uint32_t rotated = sb_read_count(reader, "rope.dimension_count", 0, SB_MAX_WIDTH);
    sb_latent_shape sizes = {.plain_width = key_width - SB_ROTATED_WIDTH};
    sizes.value_width = sb_read_count(
        reader, is_split ? "attention.value_length_mla" : "attention.value_length", 0, SB_LATENT_WIDTH);
    if (sb_read_number(reader, "attention.q_lora_rank", 0))
        sizes.query_rank = sb_read_count(reader, "attention.q_lora_rank", 0, SB_MAX_WIDTH);
    sb_require(reader, latent == SB_LATENT_WIDTH && rotated == SB_ROTATED_WIDTH, SAMEBITS_ERROR_UNSUPPORTED,
               "a latent of %u with %u rotated values is not supported; only %d with %d is", latent, rotated,
               SB_LATENT_WIDTH, SB_ROTATED_WIDTH);
    sb_require(
        reader, key_width > SB_ROTATED_WIDTH && key_width % 32 == 0 && sizes.value_width % 32 == 0,
        SAMEBITS_ERROR_UNSUPPORTED,
        "keys of %u and values of %u are not supported; both must be multiples of 32, and keys wider than %d",
        key_width, sizes.value_width, SB_ROTATED_WIDTH);
    shape->heads = (sb_attention_op){.heads = sb_read_count(reader, "attention.head_count", 0, MOST_HEADS),
                                     .key_heads = 1,
                                     .head_width = SB_LATENT_WIDTH};
    shape->heads.rope = sb_read_rope(reader, context, shape);
    const double amplitude = reader->positions->score_amplitude;
    shape->heads.score_scale = SB_LOG2_E * sb_rsqrt((float)key_width);
    if (amplitude != 0)
        shape->heads.score_scale *= (float)(amplitude * amplitude);
    return reader->status == SAMEBITS_OK ? sizes : (sb_latent_shape){0, 32, 32};
}

void sb_transpose_key_heads(const sb_matrix *both, sb_latent_shape sizes, float *transposed) {
    const uint32_t height = sizes.plain_width + sizes.value_width;
    for (uint32_t head = 0; head < both->rows / height; head++) {
        for (uint32_t row = 0; row < sizes.plain_width; row++) {
            float values[SB_LATENT_WIDTH];
            sb_matrix_floats(both, head * height + row, values);
            for (size_t i = 0; i < SB_LATENT_WIDTH; i++)
                transposed[((size_t)head * SB_LATENT_WIDTH + i) * sizes.plain_width + row] = values[i];
        }
    }
}

/* Views so many rows of each head, from its row `first` on. */
static sb_matrix part_of_heads(const sb_matrix *all, uint32_t height, uint32_t first, uint32_t rows) {
    const uint32_t heads = all->rows / height;
    sb_matrix part = sb_matrix_slice(all, first, heads * rows);
    part.row_runs = (sb_runs){rows, height, heads};
    return part;
}

sb_matrix sb_value_heads(const sb_matrix *both, sb_latent_shape sizes) {
    return part_of_heads(both, sizes.plain_width + sizes.value_width, sizes.plain_width, sizes.value_width);
}

static void read_queries(sb_reader *reader, uint32_t width, sb_latent_shape sizes, latent_block *self) {
    const uint32_t rank = sizes.query_rank, height = sizes.plain_width + SB_ROTATED_WIDTH;
    if (rank) {
        self->query_latent = sb_read_linear(reader, "attn_q_a", rank, width);
        self->query_norm = sb_read_unbiased_norm(reader, "attn_q_a_norm", LATENT_EPSILON, rank);
    }
    const sb_matrix *all = sb_read_tensor(reader, rank ? "attn_q_b" : "attn_q", "weight", SB_REQUIRED,
                                          self->heads.heads * height, rank ? rank : width);
    if (!all)
        return;
    const sb_matrix plain = part_of_heads(all, height, 0, sizes.plain_width);
    const sb_matrix rotated = part_of_heads(all, height, sizes.plain_width, SB_ROTATED_WIDTH);
    self->queries[0].matrix = sb_keep_matrix(reader, &plain, true);
    self->queries[1].matrix = sb_keep_matrix(reader, &rotated, true);
}

static void split_old_heads(sb_reader *reader, sb_latent_shape sizes, latent_block *self) {
    const uint32_t heads = self->heads.heads;
    const sb_matrix *both = sb_read_tensor(reader, "attn_kv_b", "weight", SB_REQUIRED,
                                           heads * (sizes.plain_width + sizes.value_width), SB_LATENT_WIDTH);
    float *transposed = sb_read_allocate(reader, sizeof(float) * heads * SB_LATENT_WIDTH * sizes.plain_width);
    if (!transposed)
        return;
    sb_transpose_key_heads(both, sizes, transposed);
    const sb_matrix values = sb_value_heads(both, sizes);
    self->absorb.matrix =
        sb_keep_floats(reader, transposed, heads * SB_LATENT_WIDTH, sizes.plain_width, true);
    self->expand.matrix = sb_keep_matrix(reader, &values, true);
}

/* The heads are experts that every row chooses. */
static sb_id multiply_heads(sb_builder *builder, sb_id rows, sb_id routes, uint32_t heads, sb_product stack) {
    const sb_input input = {.rows = sb_view_as_choices(builder, rows, heads), .routes = routes};
    return sb_view_as_rows(builder, sb_linear(builder, input, stack));
}

static sb_id record(const sb_block *block, sb_builder *builder, sb_id rows) {
    const latent_block *self = (const latent_block *)block;
    const bool has_rank = self->query_latent.matrix;
    sb_product products[] = {self->keys[0], self->keys[1], has_rank ? self->query_latent : self->queries[0],
                             self->queries[1]};
    sb_linears(builder, (sb_input){.rows = rows, .norm = self->norm}, products, has_rank ? 3 : 4);
    if (has_rank) {
        const sb_input latent = {.rows = products[2].output, .norm = self->query_norm};
        products[2] = self->queries[0];
        sb_linears(builder, latent, products + 2, 2);
    }
    sb_attention_op heads = self->heads;
    const sb_id routes = sb_route(builder, SB_NONE, heads.heads);
    heads.keys = heads.values = products[0].output;
    heads.rotated_keys = products[1].output;
    heads.queries = multiply_heads(builder, products[2].output, routes, heads.heads, self->absorb);
    heads.rotated_queries = products[3].output;
    const sb_id values =
        multiply_heads(builder, sb_attention(builder, heads), routes, heads.heads, self->expand);
    return sb_add_linear(builder, (sb_input){.rows = values}, self->output, (sb_norm){0}, rows);
}

sb_block *sb_read_latent_attention(sb_reader *reader, const sb_layer_shape *shape, sb_latent_shape sizes) {
    latent_block *self = sb_read_allocate(reader, sizeof *self);
    if (!self)
        return NULL;
    *self = (latent_block){{"attention", .record = record}, .heads = shape->heads};
    const uint32_t heads = shape->heads.heads;
    self->norm = sb_read_layer_norm(reader, shape, "attn_norm");
    sb_read_fused_linears(reader, "attn_kv_a_mqa", (const uint32_t[]){SB_LATENT_WIDTH, SB_ROTATED_WIDTH},
                          shape->width, self->keys, 2);
    self->heads.key_norm = sb_read_unbiased_norm(reader, "attn_kv_a_norm", LATENT_EPSILON, SB_LATENT_WIDTH);
    read_queries(reader, shape->width, sizes, self);
    if (sb_find_weight(reader, "attn_k_b")) {
        self->absorb = sb_read_stack(reader, "attn_k_b", heads, SB_LATENT_WIDTH, sizes.plain_width);
        self->expand = sb_read_stack(reader, "attn_v_b", heads, sizes.value_width, SB_LATENT_WIDTH);
        sb_skip_tensors(reader, sb_name_of("%sattn_kv_b.", reader->scope.text).text);
    } else {
        split_old_heads(reader, sizes, self);
    }
    self->output = sb_read_linear(reader, "attn_output", shape->width, heads * sizes.value_width);
    return &self->base;
}
