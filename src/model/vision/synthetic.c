#include "model/vision/synthetic.h"

#include "base/sizes.h"
#include "format/reader.h"
#include "model/recipe.h"

/* Gemma 4's scores have no scale, so the norms of queries and keys make up for it. */
#define HEAD_GAIN 0.4f

typedef struct synthesis {
    sb_writer writer;
    const sb_tower_shape *shape;
    const sb_encoding *encoding;
} synthesis;

static bool is_gemma4(const synthesis *self) {
    return self->shape->kind == &sb_gemma4_tower;
}

static void add_matrix(synthesis *self, const char *stem, const sb_encoding *encoding, uint32_t rows,
                       uint32_t columns) {
    const sb_matrix matrix =
        sb_pooled_matrix(&self->writer, sb_encoding_that_fits(encoding, columns), rows, columns);
    sb_write_tensor(&self->writer, stem, ".weight", (sb_tensor){NULL, 2, {columns, rows, 1, 1}, matrix});
}

static void add_linear(synthesis *self, const char *stem, uint32_t rows, uint32_t columns) {
    static const char *const bounds[] = {".input_min", ".input_max", ".output_min", ".output_max"};
    add_matrix(self, stem, self->encoding, rows, columns);
    if (!is_gemma4(self))
        sb_write_vector(&self->writer, stem, ".bias", rows, 0.0f);
    for (size_t i = 0; self->shape->has_clamps && self->writer.scope.text[0] && i < SB_COUNT(bounds); i++)
        sb_write_vector(&self->writer, stem, bounds[i], 1, i % 2 ? 2.0f : -2.0f);
}

static void add_norm(synthesis *self, const char *stem, uint32_t width) {
    sb_write_vector(&self->writer, stem, ".weight", width, 1.0f);
    if (!is_gemma4(self))
        sb_write_vector(&self->writer, stem, ".bias", width, 0.0f);
}

static void add_layer(synthesis *self) {
    static const char *const squares[] = {"attn_q", "attn_k", "attn_v", "attn_out"};
    const uint32_t width = self->shape->width, hidden = self->shape->feed_forward;
    add_norm(self, "ln1", width);
    add_norm(self, "ln2", width);
    for (size_t i = 0; i < SB_COUNT(squares); i++)
        add_linear(self, squares[i], width, width);
    add_linear(self, "ffn_up", hidden, width);
    add_linear(self, "ffn_down", width, hidden);
    if (!is_gemma4(self))
        return;
    add_linear(self, "ffn_gate", hidden, width);
    add_norm(self, "attn_post_norm", width);
    add_norm(self, "ffn_post_norm", width);
    sb_write_vector(&self->writer, "attn_q_norm", ".weight", width / self->shape->heads, HEAD_GAIN);
    sb_write_vector(&self->writer, "attn_k_norm", ".weight", width / self->shape->heads, HEAD_GAIN);
}

static void add_qwen_projectors(synthesis *self, uint32_t output_width) {
    const sb_tower_shape *shape = self->shape;
    const uint32_t joined = shape->width * shape->merged_side * shape->merged_side;
    add_linear(self, "mm.0", joined, joined);
    add_linear(self, "mm.2", output_width, joined);
    for (uint32_t i = shape->deepstack_interval; i && i < shape->layers; i += shape->deepstack_interval) {
        self->writer.scope = sb_name_of("v.deepstack.%u.", i);
        add_norm(self, "norm", joined);
        add_linear(self, "fc1", joined, joined);
        add_linear(self, "fc2", output_width, joined);
    }
}

static void add_tensors(synthesis *self, uint32_t output_width) {
    const sb_tower_shape *shape = self->shape;
    add_linear(self, "v.patch_embd", shape->width, 3 * shape->patch_side * shape->patch_side);
    add_matrix(self, "v.position_embd", &sb_encoding_f32,
               shape->position_side * (is_gemma4(self) ? 2 : shape->position_side), shape->width);
    for (uint32_t i = 0; i < shape->layers; i++) {
        self->writer.scope = sb_name_of("v.blk.%u.", i);
        add_layer(self);
    }
    self->writer.scope = (sb_name){""};
    if (is_gemma4(self)) {
        sb_write_vector(&self->writer, "v.std_bias", "", shape->width, 0.0f);
        sb_write_vector(&self->writer, "v.std_scale", "", shape->width, 1.0f);
        add_linear(self, "mm.input_projection", output_width, shape->width);
        return;
    }
    add_norm(self, "v.post_ln", shape->width);
    if (shape->kind == &sb_qwen3_tower) {
        add_qwen_projectors(self, output_width);
        return;
    }
    sb_write_vector(&self->writer, "mm.soft_emb_norm", ".weight", shape->width, 1.0f);
    add_matrix(self, "mm.input_projection", &sb_encoding_f32, shape->width, output_width);
}

static void add_keys(sb_writer *writer, const sb_tower_shape *shape, uint32_t output_width) {
    static const float halves[] = {0.5f, 0.5f, 0.5f};
    const struct {
        const char *name;
        uint32_t value;
    } counts[] = {{"block_count", shape->layers},
                  {"embedding_length", shape->width},
                  {"attention.head_count", shape->heads},
                  {"patch_size", shape->patch_side},
                  {shape->kind == &sb_qwen3_tower ? "spatial_merge_size" : "projector.scale_factor",
                   shape->merged_side},
                  {"image_size", shape->position_side * shape->patch_side},
                  {"image_min_pixels", shape->least_pixels},
                  {"image_max_pixels", shape->most_pixels},
                  {"projection_dim", output_width}};
    for (size_t i = 0; i < SB_COUNT(counts); i++)
        if (counts[i].value)
            sb_write_key(writer, sb_name_of("clip.vision.%s", counts[i].name).text, SB_VALUE_U32,
                         &counts[i].value);
    const sb_text architecture = sb_text_of(SB_TOWER_ARCHITECTURE),
                  projector = sb_text_of(shape->kind->projector);
    sb_write_key(writer, "general.architecture", SB_VALUE_TEXT, &architecture);
    sb_write_key(writer, SB_KEY_PROJECTOR, SB_VALUE_TEXT, &projector);
    sb_write_key(writer, "clip.use_gelu", SB_VALUE_BOOL, &(uint8_t){true});
    sb_write_key(writer, "clip.vision.attention.layer_norm_epsilon", SB_VALUE_F32, &(float){1e-6f});
    sb_write_value(writer, &(sb_value){"clip.vision.image_mean", SB_VALUE_F32, true, 3, halves});
    sb_write_value(writer, &(sb_value){"clip.vision.image_std", SB_VALUE_F32, true, 3, halves});
}

void sb_synthesize_tower(sb_writer *text, const sb_tower_shape *shape, uint32_t output_width,
                         const sb_encoding *encoding) {
    const uint32_t sizes[] = {shape->width * shape->merged_side * shape->merged_side, shape->feed_forward,
                              output_width, 3 * shape->patch_side * shape->patch_side,
                              shape->position_side * SB_MAX(shape->position_side, 2U)};
    synthesis self = {
        {.random = text->random, .deviation = sb_rsqrt((float)shape->width), .error = text->error},
        shape,
        encoding};
    for (size_t i = 0; i < SB_COUNT(sizes); i++)
        self.writer.pool_rows = self.writer.pool_columns = SB_MAX(self.writer.pool_rows, sizes[i]);
    if (text->status == SAMEBITS_OK)
        text->status = sb_source_add_companion(text->source, &self.writer.source, text->error);
    if (text->status != SAMEBITS_OK)
        return;
    add_keys(&self.writer, shape, output_width);
    add_tensors(&self, output_width);
    text->status = self.writer.status;
}
