/* Finds the synthetic models by name, and writes the keys and tensors of those that are text models. */
#include "model/vision/synthetic.h"
#include "base/fpu.h"
#include "base/sizes.h"
#include "model/blocks/ngrams.h"
#include "model/embedding.h"
#include "model/family.h"
#include "model/synthetic/text.h"
#include "num/delta.h"

/* "mixed" takes the first so many in turn, so that a new encoding changes no golden hash. */
#define MIXED_ENCODINGS 18U

typedef sb_synthesis synthesis;

static bool is_encoder(const synthesis *model) {
    return model->family->embeds_only;
}

static const sb_encoding *choose_encoding(synthesis *model, const char *stem, uint32_t columns) {
    if (strcmp(stem, "position_embd") == 0 || strcmp(stem, "token_types") == 0 ||
        sb_starts_with(stem, "ffn_gate_inp"))
        return &sb_encoding_f32;
    const sb_encoding *wanted = model->uniform;
    if (model->mix == SB_MIX_RECIPE) {
        const bool is_tied_table = model->shape->tied && strcmp(stem, "token_embd") == 0;
        const sb_matrix_role role = {is_tied_table ? "output" : stem, model->layer, model->shape->layers,
                                     model->shape->experts, is_encoder(model)};
        wanted = sb_recipe_encoding(model->recipe, role);
    }
    if (model->mix == SB_MIX_EVERY_ENCODING)
        wanted = sb_encoding_at(model->matrices++ % MIXED_ENCODINGS);
    return sb_encoding_that_fits(wanted, strcmp(stem, "nextn.eh_proj") == 0 ? columns / 2 : columns);
}

void sb_synthetic_stack(synthesis *model, const char *stem, uint32_t count, uint32_t rows, uint32_t columns) {
    const sb_matrix matrix =
        sb_pooled_matrix(&model->writer, choose_encoding(model, stem, columns), count * rows, columns);
    const uint32_t rank = count > 1 ? 3 : rows > 1 ? 2 : 1;
    sb_write_tensor(&model->writer, stem, ".weight",
                    (sb_tensor){NULL, rank, {columns, rows, count, 1}, matrix});
}

void sb_synthetic_matrix(synthesis *model, const char *stem, uint32_t rows, uint32_t columns) {
    sb_synthetic_stack(model, stem, 1, rows, columns);
}

void sb_synthetic_room(synthesis *model, uint32_t rows, uint32_t columns) {
    model->writer.pool_rows = SB_MAX(model->writer.pool_rows, rows);
    model->writer.pool_columns = SB_MAX(model->writer.pool_columns, columns);
}

static void add_linear(synthesis *model, const char *stem, uint32_t rows, uint32_t columns) {
    sb_synthetic_matrix(model, stem, rows, columns);
    if (model->traits.biases == SB_ALL_BIASES)
        sb_write_vector(&model->writer, stem, ".bias", rows, 0.0f);
}

/* A model with streams has a mixer in place of each norm. */
static void add_stream_mixer(synthesis *model, const char *norm, float gain) {
    const uint32_t streams = model->shape->streams.count, width = streams * model->shape->width,
                   rank = model->shape->streams.rank;
    const bool is_head = sb_starts_with(norm, "nextn"), writes = !is_head && !sb_starts_with(norm, "output");
    const char *stem = is_head                        ? norm
                       : !writes                      ? "output_hc"
                       : sb_starts_with(norm, "attn") ? "hc_attn"
                                                      : "hc_ffn";
    sb_write_vector(&model->writer, stem, "_norm.weight", width, 2 * gain);
    sb_synthetic_matrix(model, sb_name_of("%s_down", stem).text, rank, width);
    sb_synthetic_matrix(model, sb_name_of("%s_up", stem).text, width, rank);
    if (writes)
        sb_synthetic_matrix(model, sb_name_of("%s_inject", stem).text, streams, width);
}

static void add_norm(synthesis *model, const char *stem, float gain) {
    if (model->traits.streams) {
        add_stream_mixer(model, stem, gain);
        return;
    }
    sb_write_vector(&model->writer, stem, ".weight", model->shape->width, gain);
    if (model->traits.biases == SB_ALL_BIASES)
        sb_write_vector(&model->writer, stem, ".bias", model->shape->width, 0.0f);
}

static void add_projections(synthesis *model) {
    static const char *const stems[] = {"attn_q", "attn_k", "attn_v"};
    const uint32_t query_width = model->shape->heads * model->shape->head_width;
    const uint32_t key_width = model->shape->key_heads * model->shape->head_width;
    if (model->traits.fused_projections)
        add_linear(model, "attn_qkv", query_width + 2 * key_width, model->shape->width);
    for (size_t i = 0; i < SB_COUNT(stems) && !model->traits.fused_projections; i++) {
        add_linear(model, stems[i], i ? key_width : query_width * (1 + model->traits.gated_attention),
                   model->shape->width);
        if (model->traits.biases == SB_QKV_BIASES)
            sb_write_vector(&model->writer, stems[i], ".bias", i ? key_width : query_width, 0.0f);
    }
}

static void add_indexer(synthesis *model) {
    const uint32_t width = model->shape->index.head_width;
    sb_synthetic_matrix(model, "indexer.q_proj", model->shape->index.heads * width, model->shape->width);
    sb_synthetic_matrix(model, "indexer.k_proj", width, model->shape->width);
    sb_write_vector(&model->writer, "indexer.q_norm", ".weight", width, 1.0f);
    sb_write_vector(&model->writer, "indexer.k_norm", ".weight", width, 1.0f);
}

static void add_attention(synthesis *model) {
    const sb_shape *shape = model->shape;
    /* Attention at full strength makes a random model's rows alike, and they would choose alike. */
    add_norm(model, model->traits.norms == SB_POST_NORM ? "attn_output_norm" : "attn_norm",
             shape->experts ? 0.0f : 1.0f);
    add_projections(model);
    if (shape->index.heads)
        add_indexer(model);
    if (model->traits.head_norms) {
        sb_write_vector(&model->writer, "attn_q_norm", ".weight", shape->head_width, 1.0f);
        sb_write_vector(&model->writer, "attn_k_norm", ".weight", shape->head_width, 1.0f);
    }
    add_linear(model, "attn_output", shape->width, shape->heads * shape->head_width);
}

/* The rates and biases give each head a memory of some tens of tokens. */
static void add_delta_net(synthesis *model) {
    const sb_shape *shape = model->shape;
    sb_writer *writer = &model->writer;
    const uint32_t heads = shape->delta.heads, values = heads * SB_DELTA_WIDTH;
    const uint32_t channels = values + 2 * shape->delta.key_heads * SB_DELTA_WIDTH;
    add_norm(model, "attn_norm", 1.0f);
    sb_synthetic_matrix(model, "attn_qkv", channels, shape->width);
    sb_synthetic_matrix(model, "attn_gate", values, shape->width);
    sb_synthetic_matrix(model, "ssm_beta", heads, shape->width);
    sb_synthetic_matrix(model, "ssm_alpha", heads, shape->width);
    const sb_matrix taps = sb_random_floats(writer, channels, SB_DELTA_TAPS, 0.0f, 0.5f);
    sb_write_tensor(writer, "ssm_conv1d", ".weight",
                    (sb_tensor){NULL, 2, {SB_DELTA_TAPS, channels, 1, 1}, taps});
    sb_write_vector(writer, "ssm_dt", ".bias", heads, -4.0f);
    sb_write_vector(writer, "ssm_a", "", heads, -1.0f);
    sb_write_vector(writer, "ssm_norm", ".weight", SB_DELTA_WIDTH, 1.0f);
    sb_synthetic_matrix(model, "ssm_out", shape->width, values);
}

/* An expert whose scores spread wider is chosen more often. The last quarter gets most of the choices. */
static void add_skewed_router(synthesis *model, uint32_t experts, uint32_t width) {
    const sb_matrix router = sb_random_floats(&model->writer, experts, width, 0.0f, model->writer.deviation);
    for (uint32_t i = 0; router.data && i < experts * width; i++) {
        const uint32_t rank = experts - 1 - i / width;
        ((float *)router.data)[i] *= (float)experts / (float)(experts + 4 * rank);
    }
    sb_write_tensor(&model->writer, "ffn_gate_inp", ".weight",
                    (sb_tensor){NULL, 2, {width, experts, 1, 1}, router});
}

static void add_experts(synthesis *model) {
    const uint32_t experts = model->shape->experts, width = model->shape->width,
                   hidden = model->shape->feed_forward;
    if (model->shape->is_skewed)
        add_skewed_router(model, experts, width);
    else
        sb_synthetic_matrix(model, "ffn_gate_inp", experts, width);
    sb_synthetic_stack(model, "ffn_gate_exps", experts, hidden, width);
    sb_synthetic_stack(model, "ffn_up_exps", experts, hidden, width);
    sb_synthetic_stack(model, "ffn_down_exps", experts, width, hidden);
    if (!model->traits.shared_expert)
        return;
    sb_synthetic_matrix(model, "ffn_gate_inp_shexp", 1, width);
    sb_synthetic_matrix(model, "ffn_gate_shexp", hidden, width);
    sb_synthetic_matrix(model, "ffn_up_shexp", hidden, width);
    sb_synthetic_matrix(model, "ffn_down_shexp", width, hidden);
}

static void add_feed_forward(synthesis *model) {
    const uint32_t width = model->shape->width, hidden = model->shape->feed_forward;
    if (!model->traits.ungated && !model->traits.fused_gate)
        add_linear(model, "ffn_gate", hidden, width);
    add_linear(model, "ffn_up", model->traits.fused_gate ? 2 * hidden : hidden, width);
    add_linear(model, "ffn_down", width, hidden);
}

static void add_layer(synthesis *model) {
    model->writer.scope = sb_name_of("blk.%u.", model->layer);
    const uint32_t interval = model->shape->delta.interval;
    (interval && model->layer < model->shape->layers && (model->layer + 1) % interval ? add_delta_net
                                                                                      : add_attention)(model);
    if (model->traits.norms == SB_SANDWICH_NORM) {
        add_norm(model, "post_attention_norm", 1.0f);
        add_norm(model, "post_ffw_norm", 1.0f);
    }
    const char *usual = model->traits.norms == SB_POST_NORM ? "layer_output_norm" : "ffn_norm";
    add_norm(model, model->traits.ffn_norm ? model->traits.ffn_norm : usual, 1.0f);
    (model->shape->experts ? add_experts : add_feed_forward)(model);
}

/* The place of its norms tells BERT's kind from ModernBERT's and EmbeddingGemma's. */
static void add_encoder_ends(synthesis *model) {
    const sb_shape *shape = model->shape;
    const sb_traits *traits = &model->traits;
    if (traits->distance_buckets) {
        const sb_matrix biases =
            sb_random_floats(&model->writer, traits->distance_buckets, shape->heads, 0.0f, 1.0f);
        sb_write_tensor(&model->writer, "attn_rel_b", ".weight",
                        (sb_tensor){NULL, 2, {biases.columns, biases.rows, 1, 1}, biases});
    } else if (traits->norms == SB_POST_NORM) {
        sb_synthetic_matrix(model, "token_types", 2, shape->width);
    }
    if (traits->norms == SB_SANDWICH_NORM) {
        sb_synthetic_matrix(model, "dense_2", shape->feed_forward, shape->width);
        sb_synthetic_matrix(model, "dense_3", shape->width, shape->feed_forward);
    } else {
        add_norm(model, "token_embd_norm", 1.0f);
    }
    if (traits->norms != SB_POST_NORM)
        add_norm(model, "output_norm", 1.0f);
}

void sb_synthetic_ends(synthesis *model) {
    const sb_shape *shape = model->shape;
    const float logit_deviation = 2.5f;
    sb_synthetic_matrix(model, "token_embd", shape->vocabulary, shape->width);
    if (model->traits.learned_positions)
        sb_synthetic_matrix(model, "position_embd", shape->context, shape->width);
    if (is_encoder(model))
        add_encoder_ends(model);
    else
        add_norm(model, "output_norm", logit_deviation);
    if (!shape->tied)
        sb_synthetic_matrix(model, "output", shape->vocabulary, shape->width);
}

static void add_tensors(synthesis *model) {
    const sb_shape *shape = model->shape;
    sb_synthetic_ends(model);
    for (; model->layer < shape->layers; model->layer++)
        add_layer(model);
    if (!shape->has_mtp)
        return;
    add_layer(model);
    sb_write_vector(&model->writer, "nextn.enorm", ".weight", shape->width, 1.0f);
    sb_write_vector(&model->writer, "nextn.hnorm", ".weight", SB_MAX(shape->streams.count, 1) * shape->width,
                    1.0f);
    if (model->traits.streams)
        add_stream_mixer(model, "nextn.hc_head", 1.0f);
    sb_synthetic_matrix(model, "nextn.eh_proj", shape->width, 2 * shape->width);
}

void sb_synthetic_key(synthesis *model, const char *key, sb_value_type type, const void *item) {
    sb_write_key(&model->writer, sb_name_of("%s.%s", model->shape->architecture, key).text, type, item);
}

void sb_synthetic_list(synthesis *model, const char *key, sb_value_type type, size_t count,
                       const void *items) {
    sb_write_value(&model->writer, &(sb_value){sb_name_of("%s.%s", model->shape->architecture, key).text,
                                               type, true, count, items});
}

static uint32_t ngram_heads(const sb_shape *shape) {
    return shape->ngrams.heads * (shape->ngrams.longest - 1);
}

static void add_ngrams(synthesis *model) {
    const sb_shape *shape = model->shape;
    sb_writer *writer = &model->writer;
    const uint32_t heads = ngram_heads(shape), width = shape->streams.count * shape->width;
    sb_ngram_table table;
    for (uint32_t i = 0; i < shape->ngrams.longest; i++)
        table.multipliers[i] = sb_random_next(&writer->random) % ((uint64_t)INT64_MAX / shape->vocabulary);
    for (uint32_t i = 0; i < heads; i++) {
        table.offsets[i] = (uint64_t)i * shape->ngrams.rows;
        table.sizes[i] = shape->ngrams.rows - i % shape->ngrams.rows;
    }
    sb_synthetic_list(model, "ple.layers", SB_VALUE_I32, 1, &shape->ngrams.layer);
    sb_synthetic_list(model, "ple.layer_multipliers", SB_VALUE_U64, shape->ngrams.longest, table.multipliers);
    sb_synthetic_list(model, "ple.head_offsets", SB_VALUE_U64, heads, table.offsets);
    sb_synthetic_list(model, "ple.head_vocab_sizes", SB_VALUE_U64, heads, table.sizes);
    sb_synthetic_key(model, "ple.eos_token_id", SB_VALUE_U32, &(uint32_t){shape->vocabulary - 1});
    writer->scope = (sb_name){""};
    sb_synthetic_matrix(model, SB_NGRAM_TABLE, heads * shape->ngrams.rows, shape->ngrams.columns);
    writer->scope = sb_name_of("blk.%u.", shape->ngrams.layer);
    sb_synthetic_matrix(model, "ple_key", width, heads * shape->ngrams.columns);
    sb_synthetic_matrix(model, "ple_value", shape->width, heads * shape->ngrams.columns);
    sb_write_vector(writer, "ple_norm_key", ".weight", width, 1.0f);
    sb_write_vector(writer, "ple_norm_query", ".weight", width, 1.0f);
    sb_write_vector(writer, "ple_norm_conv", ".weight", width, 0.0f);
    const sb_matrix taps = sb_random_floats(writer, width, SB_CAUSAL_TAPS, 0.0f, 0.5f);
    sb_write_tensor(writer, "ple_conv1d", ".weight",
                    (sb_tensor){NULL, 2, {SB_CAUSAL_TAPS, width, 1, 1}, taps});
}

static void add_rope_scaling(synthesis *model) {
    const sb_shape *shape = model->shape;
    const sb_text type = sb_text_of(model->traits.rope_scaling ? model->traits.rope_scaling : "yarn");
    sb_synthetic_key(model, "rope.scaling.original_context_length", SB_VALUE_U32, &shape->original_context);
    if (sb_text_equals(type, "longrope")) {
        sb_write_vector(&model->writer, "rope_factors_long", ".weight", shape->head_width / 2, 3.0f);
        sb_write_vector(&model->writer, "rope_factors_short", ".weight", shape->head_width / 2, 1.0f);
        sb_synthetic_key(model, "rope.scaling.attn_factor", SB_VALUE_F32, &(float){1.1f});
    } else {
        const float factor = (float)shape->context / (float)shape->original_context;
        sb_synthetic_key(model, "rope.scaling.type", SB_VALUE_TEXT, &type);
        sb_synthetic_key(model, "rope.scaling.factor", SB_VALUE_F32, &factor);
    }
}

static void add_keys(synthesis *model) {
    const sb_shape *shape = model->shape;
    const struct {
        const char *name;
        uint32_t value;
    } counts[] = {
        {"block_count", shape->layers + shape->has_mtp},
        {"nextn_predict_layers", shape->has_mtp},
        {"context_length", shape->context},
        {"embedding_length", shape->width},
        {"feed_forward_length", shape->feed_forward},
        {"attention.head_count", shape->heads},
        {"attention.head_count_kv", shape->key_heads},
        {"attention.key_length", shape->head_width},
        {"attention.sliding_window", shape->window},
        {"attention.sliding_window_pattern", shape->window_period},
        {"expert_count", shape->experts},
        {"expert_used_count", shape->choices},
        {"expert_shared_feed_forward_length", model->traits.shared_expert ? shape->feed_forward : 0},
        {"rope.dimension_count", shape->rotated},
        {"full_attention_interval", shape->delta.interval},
        {"ssm.conv_kernel", shape->delta.heads ? SB_DELTA_TAPS : 0},
        {"ssm.state_size", shape->delta.heads ? SB_DELTA_WIDTH : 0},
        {"ssm.inner_size", shape->delta.heads * SB_DELTA_WIDTH},
        {"ssm.time_step_rank", shape->delta.heads},
        {"ssm.group_count", shape->delta.key_heads},
        {"hyper_connection.count", shape->streams.count},
        {"hyper_connection.low_rank", shape->streams.rank},
        {"attention.indexer.head_count", shape->index.heads},
        {"attention.indexer.key_length", shape->index.head_width},
        {"attention.indexer.top_k", shape->index.budget},
        {"attention.compress_ratios", shape->index.heads ? SB_GROUP_KEYS : 0},
        {"ple.ngram_size", shape->ngrams.longest},
        {"ple.heads_per_ngram", shape->ngrams.heads},
        {"ple.conv_kernel", shape->ngrams.heads ? SB_CAUSAL_TAPS : 0},
        {"embedding_length_per_layer_input", shape->ngrams.columns},
        {SB_KEY_POOLING, is_encoder(model) ? SB_GGUF_POOL_MEAN : SB_GGUF_POOL_NONE}};
    const sb_text architecture = sb_text_of(shape->architecture);
    sb_write_key(&model->writer, "general.architecture", SB_VALUE_TEXT, &architecture);
    for (size_t i = 0; i < SB_COUNT(counts); i++)
        if (counts[i].value)
            sb_synthetic_key(model, counts[i].name, SB_VALUE_U32, &counts[i].value);
    if (!model->traits.learned_positions)
        sb_synthetic_key(model, "rope.freq_base", SB_VALUE_F32, &shape->rope_base);
    sb_synthetic_key(model,
                     model->traits.layer_norms ? "attention.layer_norm_epsilon"
                                               : "attention.layer_norm_rms_epsilon",
                     SB_VALUE_F32, &(float){1e-5f});
    if (shape->original_context)
        add_rope_scaling(model);
}

static sb_status choose_mix(synthesis *model, const char *type) {
    char known[256] = "q4_k_m, q5_k_m, mixed";
    model->uniform = sb_encoding_named(type);
    if (model->uniform == &sb_encoding_q8_2f) /* timed as the mix that meets its accuracy gate */
        model->uniform = NULL;
    model->mix = model->uniform                         ? SB_MIX_UNIFORM
                 : sb_same_ignoring_case(type, "mixed") ? SB_MIX_EVERY_ENCODING
                                                        : SB_MIX_RECIPE;
    if (model->mix != SB_MIX_RECIPE || sb_recipe_named(type, &model->recipe, NULL) == SAMEBITS_OK)
        return SAMEBITS_OK;
    for (size_t i = 0; sb_encoding_at(i); i++)
        sb_list_append(known, sizeof known, sb_encoding_at(i)->name);
    return SB_FAIL(model->writer.error, ARGUMENT, "there is no type '%s'; these are: %s", type, known);
}

/* Only a type that is one encoding applies to the tower, which is otherwise F16 as in most mmproj files. */
static void add_tower(synthesis *model) {
    const sb_shape *shape = model->shape;
    const int32_t pairs = (int32_t)(shape->rotated ? shape->rotated : shape->head_width) / 2;
    const int32_t sections[] = {pairs - pairs * 5 / 16 * 2, pairs * 5 / 16, pairs * 5 / 16, 0};
    const sb_name key = sb_name_of("%s.rope.dimension_sections", shape->architecture);
    if (shape->tower->kind->has_axes)
        sb_write_value(&model->writer,
                       &(sb_value){key.text, SB_VALUE_I32, true, SB_COUNT(sections), sections});
    sb_synthesize_tower(&model->writer, shape->tower, shape->width,
                        model->uniform ? model->uniform : &sb_encoding_f16);
}

static sb_status synthesize(synthesis *model, const char *type) {
    const sb_shape *shape = model->shape;
    sb_writer *writer = &model->writer;
    SB_TRY(choose_mix(model, type));
    if (!shape->architecture)
        return SB_FAIL(writer->error, ARGUMENT,
                       "the shape '%s' is a pipeline; use samebits_diffuser_synthesize", shape->name);
    SB_TRY(sb_source_create(sb_name_of("synthetic %s %s", shape->name, type).text, &writer->source,
                            writer->error));
    model->family = sb_family_named(sb_text_of(shape->architecture));
    model->traits = model->family->traits;
    if (model->family->synthesize) {
        const sb_encoding *uniform = model->uniform ? model->uniform : &sb_encoding_q8_0;
        return model->family->synthesize(writer->source, shape->sizes,
                                         model->recipe ? model->recipe->usual : uniform, writer->random,
                                         writer->error);
    }
    const uint32_t positions = model->traits.learned_positions ? shape->context : 0;
    writer->pool_columns =
        SB_MAX(SB_MAX(shape->feed_forward, shape->width), shape->heads * shape->head_width);
    writer->pool_columns = SB_MAX(writer->pool_columns, shape->delta.heads * SB_DELTA_WIDTH);
    writer->pool_columns = SB_MAX(writer->pool_columns, shape->has_mtp ? 2 * shape->width : 0);
    writer->pool_rows =
        SB_MAX(SB_MAX(shape->vocabulary, positions), SB_MAX(shape->experts, 3) * writer->pool_columns);
    if (model->traits.streams) {
        const uint32_t widths[] = {shape->streams.count * shape->width, shape->streams.rank,
                                   shape->index.heads * shape->index.head_width,
                                   ngram_heads(shape) * shape->ngrams.columns};
        for (size_t i = 0; i < SB_COUNT(widths); i++)
            writer->pool_columns = SB_MAX(writer->pool_columns, widths[i]);
        writer->pool_rows =
            SB_MAX(SB_MAX(writer->pool_rows, writer->pool_columns), ngram_heads(shape) * shape->ngrams.rows);
    }
    writer->deviation = sb_rsqrt((float)shape->width);
    add_keys(model);
    (model->family->synthesize_text ? model->family->synthesize_text : add_tensors)(model);
    if (shape->ngrams.heads)
        add_ngrams(model);
    if (shape->tower)
        add_tower(model);
    return writer->status;
}

sb_status sb_synthesize_shape(const sb_shape *shape, const char *type, uint64_t seed, samebits_file **file,
                              sb_error *error) {
    synthesis model = {.shape = shape, .writer = {.random = seed, .error = error}};
    sb_status status;
    SB_WITH_DEFAULT_FPU(status = synthesize(&model, type));
    if (status != SAMEBITS_OK)
        sb_source_free(model.writer.source);
    *file = status == SAMEBITS_OK ? model.writer.source : NULL;
    return status;
}

sb_status sb_shape_named(const char *name, const sb_shape **shape, sb_error *error) {
    char known[1024] = "";
    for (size_t i = 0; sb_family_at(i); i++) {
        for (*shape = sb_family_at(i)->shapes; *shape && (*shape)->name; ++*shape) {
            if (sb_same_ignoring_case(name, (*shape)->name))
                return SAMEBITS_OK;
            sb_list_append(known, sizeof known, (*shape)->name);
        }
    }
    return SB_FAIL(error, ARGUMENT, "there is no shape '%s'; these are: %s", name, known);
}

samebits_status samebits_file_synthesize(const char *shape, const char *type, uint64_t seed,
                                         samebits_file **file, samebits_error *error) {
    const sb_shape *named = NULL;
    *file = NULL;
    SB_TRY(sb_shape_named(shape ? shape : "", &named, error));
    return sb_synthesize_shape(named, type ? type : "", seed, file, error);
}
