/* A config's RoPE, in the spelling of transformers 4 (rope_theta, rope_scaling) or 5 (rope_parameters). */
#include "model/import/importer.h"

#include "model/blocks/rope.h"
#include "num/precise.h"

#include <float.h>

#define MAX_HEAD_WIDTH 65536
#define ORIGINAL_CONTEXT "original_max_position_embeddings"

enum { ROPE_DEFAULT, ROPE_LINEAR, ROPE_LLAMA3, ROPE_YARN, ROPE_LONG };

typedef struct rope_config {
    const sb_import *import;
    const json_t *entries; /* may be NULL */
    uint32_t pairs;
    uint32_t context;
    uint32_t original_context;
    double theta;
    bool scales_scores;
} rope_config;

static sb_status read_real(const rope_config *rope, const char *entry, double fallback, double *real) {
    return sb_import_real(rope->import, rope->entries, entry, fallback, real);
}

/* Adds a tensor with a factor for each pair, for the caller to fill. */
static sb_status add_factors(const rope_config *rope, const char *name, float **factors) {
    const sb_import *import = rope->import;
    *factors = sb_source_allocate(import->source, rope->pairs * sizeof **factors, import->error);
    SB_TRY_MEMORY(*factors);
    const sb_tensor tensor = {
        name, 1, {rope->pairs}, sb_matrix_of(&sb_encoding_f32, 1, rope->pairs, *factors)};
    return sb_source_add_tensor(import->source, &tensor, import->error);
}

typedef struct llama3_scaling {
    double factor;
    double low_turns;
    double high_turns;
    double original_context;
} llama3_scaling;

/* Pairs that turn often within the original context keep their frequency, and slow ones are stretched. */
static double llama3_divisor(const llama3_scaling *scaling, double frequency) {
    const double turns = scaling->original_context * frequency / SB_TWO_PI;
    if (turns >= scaling->high_turns)
        return 1;
    if (turns <= scaling->low_turns)
        return scaling->factor;
    const double kept = (turns - scaling->low_turns) / (scaling->high_turns - scaling->low_turns);
    return 1 / (kept + (1 - kept) / scaling->factor);
}

static sb_status import_llama3(const rope_config *rope) {
    llama3_scaling scaling = {.original_context = rope->original_context};
    float *divisors;
    SB_TRY(read_real(rope, "factor", 0, &scaling.factor));
    SB_TRY(read_real(rope, "low_freq_factor", 0, &scaling.low_turns));
    SB_TRY(read_real(rope, "high_freq_factor", 0, &scaling.high_turns));
    SB_TRY(add_factors(rope, "rope_freqs.weight", &divisors));
    for (uint32_t i = 0; i < rope->pairs; i++)
        divisors[i] =
            (float)llama3_divisor(&scaling, sb_precise_exp2(-sb_precise_log2(rope->theta) * i / rope->pairs));
    return SAMEBITS_OK;
}

static sb_status import_linear(const rope_config *rope) {
    double factor;
    SB_TRY(read_real(rope, "factor", 0, &factor));
    SB_TRY(sb_import_set_text(rope->import, "rope.scaling.type", "linear"));
    return sb_import_set_real(rope->import, "rope.scaling.factor", factor);
}

static sb_status read_stretch(const rope_config *rope, double *factor) {
    SB_TRY(sb_import_set_count(rope->import, "rope.scaling.original_context_length", rope->original_context));
    return read_real(rope, "factor", (double)rope->context / rope->original_context, factor);
}

static sb_status set_unless_usual(const rope_config *rope, const char *key, double value, double usual) {
    return value == usual ? SAMEBITS_OK : sb_import_set_real(rope->import, key, value);
}

/* GGUF's attn_factor multiplies the usual amplitude, where a config's attention_factor replaces it. */
static sb_status import_yarn_amplitude(const rope_config *rope, double factor) {
    const double usual = sb_yarn_amplitude(factor, 1);
    const double above = json_number_value(json_object_get(rope->entries, "mscale"));
    const double below = json_number_value(json_object_get(rope->entries, "mscale_all_dim"));
    double amplitude = usual;
    if (above != 0 && below != 0)
        amplitude = sb_yarn_amplitude(factor, above) / sb_yarn_amplitude(factor, below);
    SB_TRY(read_real(rope, "attention_factor", amplitude, &amplitude));
    if (!rope->scales_scores || below == 0)
        return set_unless_usual(rope, "rope.scaling.attn_factor", amplitude / usual, 1);
    SB_TRY(sb_import_set_real(rope->import, "rope.scaling.yarn_log_multiplier", 0.1 * below));
    return set_unless_usual(rope, "rope.scaling.attn_factor", amplitude, 1);
}

static sb_status import_yarn(const rope_config *rope) {
    static const sb_import_setting whole_pairs = {"truncate", {"true", "false"}};
    size_t is_exact;
    double factor;
    double fast;
    double slow;
    SB_TRY(sb_import_choose(rope->import, rope->entries, &whole_pairs, &is_exact));
    if (is_exact)
        SB_TRY(sb_import_set_flag(rope->import, "rope.scaling.yarn_truncate", false));
    SB_TRY(read_stretch(rope, &factor));
    SB_TRY(read_real(rope, "beta_fast", SB_YARN_FAST_TURNS, &fast));
    SB_TRY(read_real(rope, "beta_slow", SB_YARN_SLOW_TURNS, &slow));
    SB_TRY(sb_import_set_text(rope->import, "rope.scaling.type", "yarn"));
    SB_TRY(sb_import_set_real(rope->import, "rope.scaling.factor", factor));
    SB_TRY(set_unless_usual(rope, "rope.scaling.yarn_beta_fast", fast, SB_YARN_FAST_TURNS));
    SB_TRY(set_unless_usual(rope, "rope.scaling.yarn_beta_slow", slow, SB_YARN_SLOW_TURNS));
    return import_yarn_amplitude(rope, factor);
}

static sb_status copy_factors(const rope_config *rope, const char *entry, const char *name) {
    const json_t *list = json_object_get(rope->entries, entry);
    float *factors;
    SB_TRY(add_factors(rope, name, &factors));
    for (uint32_t i = 0; i < rope->pairs; i++) {
        const double factor = json_number_value(json_array_get(list, i));
        if (json_array_size(list) != rope->pairs || factor < FLT_MIN || factor > FLT_MAX)
            return SB_FAIL(rope->import->error, FILE, "%s: config.json needs %s to be %u positive numbers",
                           sb_source_path(rope->import->source), entry, rope->pairs);
        factors[i] = (float)factor;
    }
    return SAMEBITS_OK;
}

static sb_status import_longrope(const rope_config *rope) {
    double factor;
    double amplitude = 1;
    SB_TRY(read_stretch(rope, &factor));
    if (factor > 1) {
        const double square = 1 + sb_precise_log2(factor) / sb_precise_log2(rope->original_context);
        amplitude = sb_precise_exp2(sb_precise_log2(square) / 2);
    }
    SB_TRY(read_real(rope, "attention_factor", amplitude, &amplitude));
    SB_TRY(sb_import_set_text(rope->import, "rope.scaling.type", "longrope"));
    SB_TRY(sb_import_set_real(rope->import, "rope.scaling.attn_factor", amplitude));
    SB_TRY(copy_factors(rope, "long_factor", "rope_factors_long.weight"));
    return copy_factors(rope, "short_factor", "rope_factors_short.weight");
}

static sb_status read_type(const rope_config *rope, sb_rope_dialect dialect, size_t *type) {
    const char *entry = sb_json_member(rope->entries, "rope_type") ? "rope_type" : "type";
    const sb_import_setting common = {entry, {"default", "linear", "llama3", "yarn", "longrope"}};
    const sb_import_setting longrope = {entry, {"default", "longrope", "su", "yarn"}};
    SB_TRY(sb_import_choose(rope->import, rope->entries, dialect.only_longrope ? &longrope : &common, type));
    if (dialect.only_longrope && *type != ROPE_DEFAULT)
        *type = ROPE_LONG;
    return SAMEBITS_OK;
}

static sb_status read_pairs(rope_config *rope, sb_rope_dialect dialect) {
    static const sb_import_setting whole = {"partial_rotary_factor", {"1"}};
    const sb_import *import = rope->import;
    double fraction;
    if (!dialect.partial) {
        SB_TRY(sb_import_choose(import, import->config, &whole, NULL));
        SB_TRY(sb_import_choose(import, rope->entries, &whole, NULL));
    }
    SB_TRY(sb_import_real(import, import->config, whole.entry, dialect.fraction > 0 ? dialect.fraction : 1,
                          &fraction));
    SB_TRY(read_real(rope, whole.entry, fraction, &fraction));
    const double rotated = floor(import->head_width * fraction);
    if (fraction > 1 || rotated < 2 || rotated > MAX_HEAD_WIDTH || (uint32_t)rotated % 2)
        return SB_FAIL(import->error, FILE,
                       "%s: RoPE cannot rotate %g values of config.json's heads of width %u",
                       sb_source_path(import->source), rotated, import->head_width);
    rope->pairs = (uint32_t)rotated / 2;
    return sb_import_set_count(import, "rope.dimension_count", 2 * rope->pairs);
}

/* As in transformers, the outer entry wins. */
static sb_status read_original_context(rope_config *rope, sb_rope_dialect dialect) {
    uint32_t usual = dialect.original_context;
    if (!usual)
        SB_TRY(sb_import_count(rope->import, rope->entries, ORIGINAL_CONTEXT, rope->context, &usual));
    return sb_import_count(rope->import, rope->import->config, ORIGINAL_CONTEXT, usual,
                           &rope->original_context);
}

static sb_status find_entries(rope_config *rope, sb_rope_dialect dialect) {
    const sb_import *import = rope->import;
    const json_t *parameters = sb_json_member(import->config, "rope_parameters");
    const json_t *of_full_layers = sb_json_member(parameters, "full_attention");
    const bool by_type = of_full_layers || sb_json_member(parameters, "sliding_attention");
    if (json_object_size(parameters) && by_type != dialect.by_layer_type)
        return SB_FAIL(import->error, UNSUPPORTED, "%s: config.json needs rope_parameters to have %s",
                       sb_source_path(import->source),
                       by_type ? "one set for all layers" : "a set for each layer type");
    SB_TRY(sb_import_real(import, of_full_layers, "rope_theta", rope->theta, &rope->theta));
    const json_t *scaling = sb_json_member(import->config, "rope_scaling");
    rope->entries = scaling ? scaling : by_type ? of_full_layers : parameters;
    if (rope->entries && !json_is_object(rope->entries))
        return SB_FAIL(import->error, FILE, "%s: config.json needs %s to be an object",
                       sb_source_path(import->source), scaling ? "rope_scaling" : "rope_parameters");
    return SAMEBITS_OK;
}

sb_status sb_import_rope(const sb_import *import, sb_rope_dialect dialect, uint32_t context) {
    static sb_status (*const scalings[])(const rope_config *) = {[ROPE_LINEAR] = import_linear,
                                                                 [ROPE_LLAMA3] = import_llama3,
                                                                 [ROPE_YARN] = import_yarn,
                                                                 [ROPE_LONG] = import_longrope};
    rope_config rope = {.import = import, .context = context, .scales_scores = dialect.scales_scores};
    SB_TRY(sb_import_real(import, import->config, "rope_theta", dialect.theta > 0 ? dialect.theta : 10000,
                          &rope.theta));
    SB_TRY(find_entries(&rope, dialect));
    size_t type;
    SB_TRY(read_type(&rope, dialect, &type));
    SB_TRY(read_pairs(&rope, dialect));
    SB_TRY(read_original_context(&rope, dialect));
    SB_TRY(read_real(&rope, "rope_theta", rope.theta, &rope.theta));
    SB_TRY(sb_import_set_real(import, "rope.freq_base", rope.theta));
    return type == ROPE_DEFAULT ? SAMEBITS_OK : scalings[type](&rope);
}

sb_status sb_import_rope_sections(const sb_import *import, const int32_t usual[3]) {
    const json_t *entries = sb_json_member(import->config, "rope_scaling");
    const json_t *given = sb_json_member(
        entries ? entries : sb_json_member(import->config, "rope_parameters"), "mrope_section");
    int32_t sections[4];
    for (size_t i = 0; i < 4; i++)
        sections[i] = given ? (int32_t)json_integer_value(json_array_get(given, i)) : i < 3 ? usual[i] : 0;
    return sb_import_set_list(import, "rope.dimension_sections", SB_VALUE_I32, 4, sections);
}
