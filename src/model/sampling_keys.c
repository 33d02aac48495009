#include "model/sampling_keys.h"

#include "base/memory.h"
#include "base/os/file.h"
#include "base/sizes.h"
#include "format/json/file.h"
#include "format/value.h"
#include "model/family.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "general.sampling."
#define CONFIG "generation_config.json"
#define SUPPRESSED_KEY "tokenizer.ggml.suppress_tokens"
#define BANNING_BIAS (-1000.0f)

typedef enum treatment {
    FOLLOWED,
    REFUSED, /* unless it has its idle value */
    DETAIL   /* of one that is refused */
} treatment;

typedef struct setting {
    const char *entry; /* in generation_config.json */
    treatment treatment;
    bool whole;
    double idle;
    const char *key; /* after the prefix; default: the entry */
    uint32_t flag;
    size_t offset;
    double low, high;
} setting;

#define FIELD(flag_name, field, least, most)                                                                 \
    .flag = SAMEBITS_STATES_##flag_name, .offset = offsetof(samebits_sampling, field), .low = (least),       \
    .high = (most)

/* Where two entries have one key, the later wins. */
static const setting settings[] = {
    {"temperature", .key = "temp", FIELD(TEMPERATURE, temperature, -1000, 1000)},
    {"top_k", .whole = true, FIELD(TOP_K, top_k, -1, INT32_MAX)},
    {"top_p", FIELD(TOP_P, top_p, 0, 1)},
    {"min_p", FIELD(MIN_P, min_p, 0, 1)},
    {"penalty_repeat", FIELD(REPEAT_PENALTY, repeat_penalty, 0.001f, 1000)},
    {"repetition_penalty", .key = "penalty_repeat", FIELD(REPEAT_PENALTY, repeat_penalty, 0.001f, 1000)},
    {"penalty_last_n", .whole = true, FIELD(REPEAT_WINDOW, repeat_window, -1, INT32_MAX)},
    {"presence_penalty", .key = "penalty_present", FIELD(PRESENCE_PENALTY, presence_penalty, -100, 100)},
    {"frequency_penalty", .key = "penalty_freq", FIELD(FREQUENCY_PENALTY, frequency_penalty, -100, 100)},

    /* llama.cpp's. */
    {"sequence", REFUSED, .idle = NAN},
    {"xtc_probability", REFUSED, .idle = 0},
    {"xtc_threshold", DETAIL, .whole = false},
    {"mirostat", REFUSED, .whole = true},
    {"mirostat_tau", DETAIL, .whole = false},
    {"mirostat_eta", DETAIL, .whole = false},

    /* transformers'. */
    {"typical_p", REFUSED, .idle = 1},
    {"top_h", REFUSED, .idle = NAN},
    {"epsilon_cutoff", REFUSED, .idle = 0},
    {"eta_cutoff", REFUSED, .idle = 0},
    {"num_beams", REFUSED, .idle = 1},
    {"penalty_alpha", REFUSED, .idle = 0},
    {"dola_layers", REFUSED, .idle = NAN},
    {"guidance_scale", REFUSED, .idle = 1},
    {"no_repeat_ngram_size", REFUSED, .idle = 0},
    {"encoder_no_repeat_ngram_size", REFUSED, .idle = 0},
    {"encoder_repetition_penalty", REFUSED, .idle = 1},
    {"exponential_decay_length_penalty", REFUSED, .idle = NAN},
    {"min_length", REFUSED, .idle = 0},
    {"min_new_tokens", REFUSED, .idle = 0},
    {"bad_words_ids", REFUSED, .idle = NAN},
    {"force_words_ids", REFUSED, .idle = NAN},
    {"sequence_bias", REFUSED, .idle = NAN},
    {"suppress_tokens", REFUSED, .idle = NAN},
    {"begin_suppress_tokens", REFUSED, .idle = NAN},
    {"forced_bos_token_id", REFUSED, .idle = NAN},
    {"forced_eos_token_id", REFUSED, .idle = NAN},
    {"stop_strings", REFUSED, .idle = NAN},
    {"token_healing", REFUSED, .idle = NAN},
    {"watermarking_config", REFUSED, .idle = NAN},
};

static const char *key_of(const setting *row) {
    return row->key ? row->key : row->entry;
}

static uint32_t trained_context(const sb_source *source) {
    const sb_text architecture = sb_architecture_of(source);
    const sb_name key =
        sb_name_of("%.*s.context_length", (int)SB_MIN(architecture.length, 64), architecture.bytes);
    uint32_t context = INT32_MAX;
    sb_source_u32(source, key.text, SB_OPTIONAL, &context, NULL);
    return SB_MIN(context, INT32_MAX);
}

/* ---- From a folder ---- */

static sb_status set_whole(sb_source *keys, const char *key, int32_t number, sb_error *error) {
    return sb_source_set(keys, &(sb_value){key, SB_VALUE_I32, false, 1, &number}, error);
}

static bool is_unset(const json_t *value) {
    return sb_json_is_absent(value) || json_is_false(value) ||
           (json_is_array(value) && !json_array_size(value));
}

/* A value that is not a fitting number is kept as text, so that reading the key refuses it. */
static sb_status import_setting(const json_t *config, const setting *row, sb_source *keys, sb_error *error) {
    const json_t *value = json_object_get(config, row->entry);
    const double number = json_number_value(value);
    const sb_name key = sb_name_of(PREFIX "%s", key_of(row));
    if (is_unset(value) || (row->treatment == REFUSED && json_is_number(value) && number == row->idle))
        return SAMEBITS_OK;
    if (!json_is_number(value) || fabs(number) > INT32_MAX || (row->whole && number != floor(number)))
        return sb_source_set_text(keys, key.text, json_is_string(value) ? json_string_value(value) : "set",
                                  error);
    return row->whole ? set_whole(keys, key.text, (int32_t)number, error)
                      : sb_source_set_f32(keys, key.text, (float)number, error);
}

/* A list of token ids moves to llama.cpp's key. Anything else stays in the config, to be refused. */
static sb_status move_suppressed(json_t *config, sb_source *keys, sb_error *error) {
    const json_t *list = json_object_get(config, "suppress_tokens");
    const size_t count = json_array_size(list);
    if (!count)
        return SAMEBITS_OK;
    int32_t *tokens = sb_source_allocate(keys, count * sizeof *tokens, error);
    SB_TRY_MEMORY(tokens);
    for (size_t i = 0; i < count; i++) {
        const json_t *id = json_array_get(list, i);
        if (!json_is_integer(id) || (uint64_t)json_integer_value(id) > INT32_MAX)
            return SAMEBITS_OK;
        tokens[i] = (int32_t)json_integer_value(id);
    }
    json_object_del(config, "suppress_tokens");
    return sb_source_set(keys, &(sb_value){SUPPRESSED_KEY, SB_VALUE_I32, true, count, tokens}, error);
}

/* As in transformers, an older folder has the settings in its config.json. */
static const char *config_of(const char *folder) {
    return sb_folder_has(folder, CONFIG) ? CONFIG : "config.json";
}

sb_status sb_import_sampling(const sb_source *source, sb_source *keys, sb_error *error) {
    const char *folder = sb_source_folder(source);
    if (!folder || samebits_file_kind(source) != SAMEBITS_KIND_TEXT)
        return SAMEBITS_OK;
    json_auto_t *config = NULL;
    SB_TRY(sb_json_read(folder, config_of(folder), SB_REQUIRED, &config, error));
    SB_TRY(move_suppressed(config, keys, error));
    /* transformers' penalty covers the whole text, and llama.cpp has no number that means so. */
    const json_t *penalty = json_object_get(config, "repetition_penalty");
    if (!is_unset(penalty) && json_number_value(penalty) != 1)
        SB_TRY(set_whole(keys, PREFIX "penalty_last_n", (int32_t)trained_context(source), error));
    for (size_t i = 0; i < SB_COUNT(settings); i++)
        SB_TRY(import_setting(config, &settings[i], keys, error));
    if (json_is_false(json_object_get(config, "do_sample")))
        return sb_source_set_f32(keys, PREFIX "temp", 0, error);
    return SAMEBITS_OK;
}

/* ---- From keys ---- */

/* Gives NaN for a value that is not a single number. */
static double number_of(const sb_value *value) {
    int64_t whole;
    double real;
    if (value->is_array)
        return NAN;
    return sb_value_integer(value, 0, &whole) ? (double)whole : sb_value_real(value, 0, &real) ? real : NAN;
}

/* Says whether the key lists our samplers in our order. Any between them are idle, as no key turns them on.
 */
static bool is_our_sequence(const sb_value *value) {
    static const char *const ours[] = {"penalties", "top_k", "top_p", "min_p", "temperature"};
    if (strcmp(value->key, PREFIX "sequence") != 0 || value->type != SB_VALUE_TEXT || value->count != 1)
        return false;
    const sb_text list = *(const sb_text *)value->items;
    size_t met = 0;
    for (size_t start = 0, end = 0; end <= list.length && met < SB_COUNT(ours); end++) {
        if (end < list.length && list.bytes[end] != ';')
            continue;
        met += sb_text_equals((sb_text){list.bytes + start, end - start}, ours[met]);
        start = end + 1;
    }
    return met == SB_COUNT(ours);
}

static void store(const setting *row, double number, samebits_sampling *sampling) {
    void *field = (char *)sampling + row->offset;
    sampling->stated |= row->flag;
    if (row->whole)
        *(uint32_t *)field = number < 0 ? UINT32_MAX : (uint32_t)number;
    else
        *(float *)field = (float)number;
}

static sb_status read_key(const sb_source *source, const sb_value *value, samebits_sampling *sampling,
                          sb_error *error) {
    const char *name = value->key + strlen(PREFIX), *folder = sb_source_folder(source);
    const setting *row = NULL;
    for (size_t i = 0; i < SB_COUNT(settings); i++)
        row = strcmp(name, key_of(&settings[i])) == 0 ? &settings[i] : row;
    const double number = number_of(value);
    const char *place = folder ? config_of(folder) : "the key",
               *shown = folder && row ? row->entry : value->key;
    if (!row || (row->treatment == REFUSED && number != row->idle && !is_our_sequence(value)))
        return SB_FAIL(error, UNSUPPORTED,
                       "%s: %s%s %.100s asks for sampling that is not supported; remove it, or ignore the "
                       "model's settings (--no-model-sampling, or model_sampling=False in Python)",
                       sb_source_path(source), place, folder ? "'s" : "", shown);
    if (row->treatment != FOLLOWED)
        return SAMEBITS_OK;
    if (!(number >= row->low && number <= row->high) || (row->whole && number != floor(number)))
        return SB_FAIL(error, FILE, "%s: %s%s %s must be a %snumber from %g to %.10g", sb_source_path(source),
                       place, folder ? "'s" : "", shown, row->whole ? "whole " : "", row->low, row->high);
    store(row, number, sampling);
    return SAMEBITS_OK;
}

/* To a request a zero means "off" or the default, and to llama.cpp it means zero. */
static void respell(const sb_source *source, samebits_sampling *stated) {
    stated->temperature = SB_MAX(stated->temperature, 0);
    stated->top_k = stated->top_k == UINT32_MAX ? 0 : stated->top_k;
    stated->top_p = SB_MAX(stated->top_p, FLT_MIN);
    if (stated->repeat_window >= trained_context(source))
        stated->repeat_window = UINT32_MAX;
    if (stated->stated & SAMEBITS_STATES_REPEAT_WINDOW && !stated->repeat_window) {
        stated->stated = (stated->stated ^ SAMEBITS_STATES_REPEAT_WINDOW) | SAMEBITS_STATES_REPEAT_PENALTY;
        stated->repeat_penalty = 1;
    }
}

static sb_status read_keys(const sb_source *source, const sb_source *keys, samebits_sampling *sampling,
                           sb_error *error) {
    samebits_sampling stated = {0};
    const sb_value *value;
    for (size_t i = 0; (value = sb_source_value_at(keys, i)) != NULL; i++)
        if (sb_starts_with(value->key, PREFIX))
            SB_TRY(read_key(source, value, &stated, error));
    respell(source, &stated);
    sampling->stated = stated.stated;
    for (const setting *row = settings; row < settings + SB_COUNT(settings); row++)
        if (stated.stated & row->flag)
            memcpy((char *)sampling + row->offset, (const char *)&stated + row->offset, sizeof(uint32_t));
    return SAMEBITS_OK;
}

sb_status sb_read_sampling(const sb_source *source, samebits_sampling *sampling, sb_error *error) {
    if (samebits_file_kind(source) != SAMEBITS_KIND_TEXT)
        return SAMEBITS_OK;
    if (!sb_source_folder(source))
        return read_keys(source, source, sampling, error);
    sb_source *keys;
    SB_TRY(sb_source_create(sb_source_path(source), &keys, error));
    sb_status status = sb_import_sampling(source, keys, error);
    if (status == SAMEBITS_OK)
        status = read_keys(source, keys, sampling, error);
    sb_source_free(keys);
    return status;
}

/* ---- Suppressed tokens ---- */

/* As in transformers and llama.cpp, an id past the vocabulary is passed over. */
static sb_status list_suppressed(const sb_source *keys, uint32_t vocabulary, sb_logit_biases *suppressed,
                                 sb_error *error) {
    const sb_value *list = sb_source_value(keys, SUPPRESSED_KEY);
    if (!list || !list->count)
        return SAMEBITS_OK;
    SB_TRY_MEMORY(suppressed->items = sb_allocate(list->count, sizeof *suppressed->items, error));
    bool *is_listed = sb_allocate(vocabulary, sizeof *is_listed, error);
    SB_TRY_MEMORY(is_listed);
    for (size_t i = 0; i < list->count; i++) {
        int64_t token;
        if (!sb_value_integer(list, i, &token) || (uint64_t)token >= vocabulary || is_listed[token])
            continue;
        is_listed[token] = true;
        suppressed->items[suppressed->count++] = (samebits_logit_bias){(int32_t)token, BANNING_BIAS};
    }
    free(is_listed);
    return SAMEBITS_OK;
}

sb_status sb_read_suppressed(const sb_source *source, uint32_t vocabulary, sb_logit_biases *suppressed,
                             sb_error *error) {
    if (!sb_source_folder(source))
        return list_suppressed(source, vocabulary, suppressed, error);
    sb_source *keys;
    sb_error cause;
    SB_TRY(sb_source_create(sb_source_path(source), &keys, error));
    sb_status status = sb_import_sampling(source, keys, &cause);
    if (status != SAMEBITS_ERROR_MEMORY)
        status = list_suppressed(keys, vocabulary, suppressed, error);
    else if (error)
        *error = cause;
    sb_source_free(keys);
    return status;
}

sb_status sb_join_biases(sb_logit_biases suppressed, const samebits_request *request, sb_logit_biases *joined,
                         sb_error *error) {
    SB_TRY_MEMORY(joined->items =
                      sb_allocate(request->bias_count + suppressed.count, sizeof *joined->items, error));
    for (; joined->count < request->bias_count; joined->count++)
        joined->items[joined->count] = request->biases[joined->count];
    for (size_t i = 0; i < suppressed.count; i++) {
        size_t own = 0;
        while (own < request->bias_count && request->biases[own].token != suppressed.items[i].token)
            own++;
        if (own == request->bias_count)
            joined->items[joined->count++] = suppressed.items[i];
    }
    return SAMEBITS_OK;
}
