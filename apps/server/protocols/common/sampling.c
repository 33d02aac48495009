/* Reads the fields of sampling, under the names that most servers give them. */
#include "server/protocols/common/generation.h"

#include <math.h>
#include <stdlib.h>

#define MOST_STOP_BYTES 256
#define BANNING_BIAS (-1000.0f)

typedef struct field_name {
    char text[48];
} field_name;

static field_name name_in(const char *prefix, const char *name) {
    field_name whole;
    snprintf(whole.text, sizeof whole.text, "%s%s", prefix, name);
    return whole;
}

/* The name lasts until the end of the statement. */
#define IN(name) name_in(prefix, name).text

const char *const efforts[] = {"none", "minimal", "low", "medium", "high", "xhigh", "max", NULL};

bool read_reasoning_effort(exchange *call, const char *name, generation_request *request) {
    size_t effort = EFFORT_COUNT;
    if (!read_word(call, name, efforts, &effort))
        return false;
    request->skips_reasoning = !effort;
    request->reasoning_effort = effort ? efforts[effort] : NULL;
    return true;
}

bool read_stops(exchange *call, const char *name, generation_request *request) {
    const json_t *stops = field(call, name);
    const size_t count = json_is_array(stops) ? json_array_size(stops) : stops != NULL;
    if (count > MOST_STOPS)
        return REFUSE(call, name, "may have at most %d strings", MOST_STOPS);
    for (size_t i = 0; i < count; i++) {
        const sb_text stop = text_of_json(json_is_array(stops) ? json_array_get(stops, i) : stops);
        if (!stop.bytes || stop.length > MOST_STOP_BYTES)
            return REFUSE(call, name, "must be a string of at most %d bytes, or a list of them",
                          MOST_STOP_BYTES);
        request->stops[request->stop_count] = stop.bytes;
        request->stop_lengths[request->stop_count] = stop.length;
        request->stop_count += stop.length > 0;
    }
    return true;
}

/* llama-server's biases are pairs, in which false bans a token. */
static bool read_bias_pairs(exchange *call, const char *name, const json_t *pairs,
                            samebits_request *request) {
    samebits_logit_bias *biases = allocate_for(call, json_array_size(pairs), sizeof *biases);
    request->biases = biases;
    for (size_t i = 0; biases && i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i), *bias = json_array_get(pair, 1);
        if (json_array_size(pair) != 2 || !json_is_number(json_array_get(pair, 0)) ||
            !(json_is_false(bias) || (json_is_number(bias) && fabs(json_number_value(bias)) <= 100)))
            return REFUSE(call, name,
                          "item %zu must be a token id, and then false or a number from -100 to 100", i);
        if (!read_token(call, name, pair, 0, call->model->info.vocabulary, &biases[i].token))
            return false;
        biases[request->bias_count++].bias =
            json_is_false(bias) ? BANNING_BIAS : (float)json_number_value(bias);
    }
    return biases != NULL;
}

/* An id has just one spelling, so none can come twice. */
static bool read_biases(exchange *call, const char *prefix, samebits_request *request) {
    const uint32_t vocabulary = call->model->info.vocabulary;
    json_t *given = field(call, IN("logit_bias")), *value;
    if (json_is_array(given))
        return read_bias_pairs(call, IN("logit_bias"), given, request);
    if (!read_typed(call, IN("logit_bias"), JSON_OBJECT, &given))
        return false;
    samebits_logit_bias *biases = allocate_for(call, json_object_size(given), sizeof *biases);
    if (!(request->biases = biases))
        return false;
    const char *key;
    json_object_foreach(given, key, value) {
        const unsigned long id = strtoul(key, NULL, 10);
        char spelled[24];
        snprintf(spelled, sizeof spelled, "%lu", id);
        if (strcmp(key, spelled) != 0 || id >= vocabulary)
            return REFUSE(call, IN("logit_bias"), "'%.40s' is no token id; use 0 to %u", key, vocabulary - 1);
        const double bias = json_number_value(value);
        if (!json_is_number(value) || bias < -100 || bias > 100)
            return REFUSE(call, IN("logit_bias"), "the bias of %s must be a number from -100 to 100", key);
        biases[request->bias_count++] = (samebits_logit_bias){(int32_t)id, (float)bias};
    }
    return true;
}

static bool read_allowed(exchange *call, const char *prefix, samebits_request *request) {
    const field_name whole = name_in(prefix, "allowed_token_ids");
    const char *name = whole.text;
    json_t *list = NULL;
    int32_t *allowed = NULL;
    const uint32_t vocabulary = call->model->info.vocabulary;
    if (!read_typed(call, name, JSON_ARRAY, &list))
        return false;
    /* Each token of each choice goes through the list. */
    if (json_array_size(list) > vocabulary)
        return REFUSE(call, name, "may have at most %u ids, as the model does; give each once", vocabulary);
    const bool read = !list || read_tokens(call, name, list, vocabulary, &allowed, &request->allowed_count);
    request->allowed_tokens = allowed;
    return read && (!list || request->allowed_count ||
                    REFUSE(call, name, "is empty; give some ids, or leave it out"));
}

static bool read_filters(exchange *call, const char *prefix, samebits_request *request) {
    int64_t top_k = request->top_k;
    if (!read_real(call, IN("temperature"), 0, 1000, &request->temperature) ||
        !read_integer(call, IN("top_k"), -1, INT32_MAX, &top_k) ||
        !read_real(call, IN("top_p"), 0, 1, &request->top_p) ||
        !read_real(call, IN("min_p"), 0, 1, &request->min_p))
        return false;
    request->top_k = top_k > 0 ? (uint32_t)top_k : 0;
    const bool has_seed = request->temperature == 0 || call->owner->settings->defaults.has_seed;
    return (has_seed && !field(call, IN("seed"))) || read_seed(call, IN("seed"), &request->seed);
}

/* llama.cpp's penalty has a window, and transformers' looks at all tokens. */
static bool read_penalties(exchange *call, const char *prefix, samebits_request *request) {
    const bool covers_all = field(call, IN("repetition_penalty")) != NULL;
    int64_t window = covers_all ? UINT32_MAX : request->repeat_window;
    if (!read_real(call, IN("presence_penalty"), -2, 2, &request->presence_penalty) ||
        !read_real(call, IN("frequency_penalty"), -2, 2, &request->frequency_penalty) ||
        !read_real(call, IN(covers_all ? "repetition_penalty" : "repeat_penalty"), 0.001, 1000,
                   &request->repeat_penalty) ||
        !read_integer(call, IN("repeat_last_n"), -1, INT32_MAX, &window))
        return false;
    request->repeat_window = (uint32_t)window;
    return true;
}

/* llama-server's list gives some adapters a scale, and the others 0. */
static bool read_lora_list(exchange *call, const json_t *list, float *scales) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i), *id = json_object_get(item, "id"),
                     *scale = json_object_get(item, "scale");
        const double index = json_number_value(id);
        if (!json_is_number(id) || index < 0 || index >= (double)call->model->lora_count ||
            index != floor(index))
            return REFUSE(
                call, "lora",
                "item %zu needs the id of one of this model's %zu adapters; /lora-adapters lists them", i,
                call->model->lora_count);
        if (!json_is_number(scale) || fabs(json_number_value(scale)) > SAMEBITS_MOST_LORA_SCALE ||
            json_object_size(item) != 2)
            return REFUSE(call, "lora", "item %zu needs just an id, and a scale from -%d to %d", i,
                          SAMEBITS_MOST_LORA_SCALE, SAMEBITS_MOST_LORA_SCALE);
        scales[(size_t)index] = (float)json_number_value(scale);
    }
    return true;
}

/* As in vLLM, a request may also give an adapter's name as its model. */
static bool read_loras(exchange *call, generation_request *request) {
    const served_model *model = call->model;
    const size_t named = find_lora(model, json_string_value(json_object_get(call->fields, "model")));
    json_t *list = NULL;
    if (!read_typed(call, "lora", JSON_ARRAY, &list))
        return false;
    if (named < model->lora_count && json_array_size(list))
        return REFUSE(call, "lora", "cannot go with an adapter's name as the model; give one of them");
    if (named < model->lora_count) {
        const float scale = call->owner->settings->loras.items[named].scale;
        request->lora_scales[named] = scale != 0 ? scale : 1;
    }
    request->sampling.lora_scales = request->lora_scales;
    request->sampling.lora_scale_count =
        named < model->lora_count || json_array_size(list) ? model->lora_count : 0;
    return read_lora_list(call, list, request->lora_scales);
}

bool read_sampling_in(exchange *call, const char *prefix, generation_request *request) {
    samebits_request *sampling = &request->sampling;
    bool uses_cache = true;
    if (!read_switch(call, IN("receipt"), &sampling->receipt) ||
        !read_switch(call, IN("ignore_eos"), &request->ignores_end) ||
        !read_filters(call, prefix, sampling) || !read_penalties(call, prefix, sampling) ||
        !read_biases(call, prefix, sampling) || !read_allowed(call, prefix, sampling) ||
        !read_loras(call, request) || !read_string(call, IN("cache_salt"), &sampling->cache_salt) ||
        !read_switch(call, IN("cache_prompt"), &uses_cache))
        return false;
    sampling->no_shared_cache = !uses_cache;
    return true;
}

bool read_sampling(exchange *call, generation_request *request) {
    return read_sampling_in(call, "", request);
}
