/* MPNet: BERT in which every layer adds one bias to each score, by the distance between query and key.
 * llama.cpp lacks it, so its architecture is this project's own. */
#include "base/sizes.h"
#include "model/blocks/encoder.h"
#include "model/blocks/feed_forward.h"
#include "model/blocks/self_attention.h"
#include "model/family.h"
#include "model/import/encoder.h"

#include <stdlib.h>

#define BUCKETS 32
#define FIRST_POSITION 2
#define MOST_CONTEXT 4096 /* since a step holds a score for each row, head and position */

typedef struct biased_attention {
    sb_block base;
    sb_attention_op heads;
    sb_self_attention weights;
    sb_relative_op distances;
} biased_attention;

/* Past 8 a bucket starts at each power of sqrt(2). A table leaves no logarithm to round on a boundary. */
static uint32_t bucket_of(int32_t distance) {
    static const int32_t starts[BUCKETS / 2 - 1] = {1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91};
    uint32_t bucket = distance > 0 ? BUCKETS / 2 : 0;
    for (size_t i = 0; i < SB_COUNT(starts); i++)
        bucket += abs(distance) >= starts[i];
    return bucket;
}

/* Attention divides these scores by the root of the head's width, as it does the products. */
static sb_relative_op read_distances(sb_reader *reader, const sb_attention_op *heads, uint32_t reach) {
    sb_require(reader, reach <= MOST_CONTEXT, SAMEBITS_ERROR_UNSUPPORTED,
               "its %u positions are not supported; an MPNet may have up to %d", reach, MOST_CONTEXT);
    const sb_matrix *table =
        sb_read_tensor(reader, "attn_rel_b", "weight", SB_REQUIRED, BUCKETS, heads->heads);
    const size_t distances = 2 * (size_t)reach - 1;
    float *biases = sb_read_allocate(reader, (distances + 1) * heads->heads * sizeof *biases);
    const float root = (float)heads->head_width * sb_rsqrt((float)heads->head_width);
    for (size_t i = 0; biases && i < distances; i++) {
        float *of_heads = biases + distances * heads->heads;
        sb_matrix_floats(table, bucket_of((int32_t)(i + 1) - (int32_t)reach), of_heads);
        for (size_t head = 0; head < heads->heads; head++)
            biases[head * distances + i] = sb_flush(of_heads[head]) * root;
    }
    const sb_matrix vector = sb_matrix_of(&sb_encoding_f32, 1, (uint32_t)distances * heads->heads, biases);
    const sb_relative_op op = {
        .biases = sb_keep_vector(reader, &vector), .heads = heads->heads, .reach = reach};
    free(biases);
    return op;
}

static sb_id record(const sb_block *block, sb_builder *builder, sb_id rows) {
    biased_attention self = *(const biased_attention *)block;
    self.heads.scores = sb_distance_scores(builder, self.distances);
    return sb_record_self_attention(builder, self.weights, self.heads, rows);
}

static sb_block *read_attention(sb_reader *reader, const sb_layer_shape *shape, sb_relative_op distances) {
    static const char *const names[] = {"attn_q", "attn_k", "attn_v"};
    biased_attention *self = sb_read_allocate(reader, sizeof *self);
    if (!self)
        return NULL;
    *self = (biased_attention){{"attention", .record = record}, shape->heads, .distances = distances};
    self->base.post_norm = sb_read_layer_norm(reader, shape, "attn_output_norm");
    for (size_t i = 0; i < SB_COUNT(names); i++)
        self->weights.projections[i] = sb_read_linear(reader, names[i], shape->width, shape->width);
    self->weights.output = sb_read_linear(reader, "attn_output", shape->width, shape->width);
    return &self->base;
}

static void read_model(sb_reader *reader, sb_text_model *model) {
    const sb_layer_shape shape = sb_begin_encoder(reader, model, SB_TANH);
    const sb_relative_op distances = read_distances(reader, &shape.heads, model->trained_context);
    model->row_scores = distances.heads * distances.reach;
    for (uint32_t i = 0; i < model->layer_count; i++) {
        reader->scope = sb_name_of("blk.%u.", i);
        model->layers[i].mixer = read_attention(reader, &shape, distances);
        model->layers[i].feed_forward = sb_read_feed_forward(reader, &shape);
    }
}

/* The feed-forwards of the last two layers have large outliers, and would cause most of Q8_0's error. */
static const sb_encoding *choose_encoding(const sb_recipe *recipe, const sb_source *source,
                                          const sb_tensor *tensor) {
    if (recipe->usual != &sb_encoding_q8_0 || !sb_starts_with(tensor->name, "blk.") ||
        !strstr(tensor->name, ".ffn_") || tensor->rank < 2)
        return NULL;
    const unsigned long layer = strtoul(tensor->name + strlen("blk."), NULL, 10);
    return sb_source_tensor(source, sb_name_of("blk.%lu.ffn_up.weight", layer + 2).text) ? NULL
                                                                                         : &sb_encoding_f16;
}

/* ---- Folders ---- */

static const sb_import_setting settings[] = {
    {"hidden_act", {"gelu"}},
    {"relative_attention_num_buckets", {"32"}},
    {0},
};

static const sb_import_tensor tensors[] = {
    {"embeddings.word_embeddings.weight", "token_embd.weight", 0},
    {"embeddings.position_ids", NULL, SB_IMPORT_OPTIONAL},
    {"embeddings.LayerNorm.weight", "token_embd_norm.weight", SB_IMPORT_LAYER_NORM},
    {"encoder.relative_attention_bias.weight", "attn_rel_b.weight", 0},
    {0},
};

static const sb_import_tensor attention_tensors[] = {
    {"attention.attn.q.weight", "attn_q.weight", SB_IMPORT_BIASED},
    {"attention.attn.k.weight", "attn_k.weight", SB_IMPORT_BIASED},
    {"attention.attn.v.weight", "attn_v.weight", SB_IMPORT_BIASED},
    {"attention.attn.o.weight", "attn_output.weight", SB_IMPORT_BIASED},
    {"attention.LayerNorm.weight", "attn_output_norm.weight", SB_IMPORT_LAYER_NORM},
    {0},
};

static sb_status derive(sb_import *import) {
    return sb_import_learned_context(import, FIRST_POSITION);
}

static sb_status finish(const sb_import *import) {
    SB_TRY(sb_import_positions(import, FIRST_POSITION));
    return sb_import_head(import, sb_roberta_head_tensors);
}

static const sb_importer importers[] = {
    {.model_type = "mpnet",
     .architecture = "mpnet",
     .prefix = "mpnet.",
     .layer_prefix = "encoder.layer.",
     .settings = settings,
     .keys = sb_encoder_keys,
     .tensors = tensors,
     .layer_tensors = {attention_tensors, sb_encoder_mlp_tensors},
     .derive = derive,
     .finish_encoder = finish},
    {0},
};

static const sb_shape shapes[] = {
    {"mpnet-base", "mpnet", 12, 768, 3072, 12, 12, 64, 30527, 512, .tied = true},
    {"tiny-mpnet", "mpnet", 2, 256, 512, 4, 4, 64, 515, 200, .tied = true},
    {0},
};

const sb_family sb_family_mpnet = {
    .architecture = "mpnet",
    .importers = importers,
    .shapes = shapes,
    .read = read_model,
    .traits = {.norms = SB_POST_NORM,
               .layer_norms = true,
               .learned_positions = true,
               .ungated = true,
               .activation = SB_GELU_ERF,
               .biases = SB_ALL_BIASES,
               .distance_buckets = BUCKETS},
    .embeds_only = true,
    .encoding = choose_encoding,
};
