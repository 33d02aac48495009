/* What Ollama tells of itself and its models. It has only those for text and for vectors. */
#include "server/protocols/ollama/ollama.h"

#include <inttypes.h>

/* Clients compare this with the releases of Ollama that brought each field. */
#define OLLAMA_VERSION "0.12.11"

#define VALUE_BYTES 64

static bool is_listed(const served_model *model) {
    return model->kind == KIND_TEXT || model->kind == KIND_EMBEDDING;
}

static uint32_t context_of(const served_model *model) {
    return model->kind == KIND_TEXT ? model->context : model->embedder_info.max_tokens;
}

static void put_details(buffer *out, const served_model *model, const weight_facts *weights) {
    char family[VALUE_BYTES] = "";
    find_key(model, "general.architecture", family, sizeof family);
    const bool has_billions = weights->parameters >= 1000000000;
    put(out, "'modified_at':");
    put_date(out, model->owner->started);
    put(out, ",'details':{'parent_model':'','format':'gguf','family':");
    put_string(out, family);
    put(out, ",'families':[");
    put_string(out, family);
    put(out, "],'parameter_size':'%.1f%c','quantization_level':'%s'}",
        (double)weights->parameters / (has_billions ? 1e9 : 1e6), has_billions ? 'B' : 'M',
        weights->encoding);
}

static bool list_models(exchange *call, bool as_running) {
    buffer *out = &call->reply;
    put(out, "{'models':[");
    for (size_t i = 0; i < call->owner->model_count; i++) {
        const served_model *model = &call->owner->models[i];
        if (!is_listed(model))
            continue;
        const weight_facts weights = count_weights(model);
        put_comma(out);
        put(out, "{'name':");
        put_string(out, model->name);
        put(out, ",'model':");
        put_string(out, model->name);
        put(out, ",'size':%" PRIu64 ",'digest':'%s',", weights.bytes, model->hash.hex);
        put_details(out, model, &weights);
        if (as_running) {
            samebits_model_info info = {.size = sizeof info};
            samebits_model_get_info(model->weights, &info);
            put(out, ",'size_vram':%" PRIu64 ",'context_length':%u,'expires_at':",
                (uint64_t)(info.gpu_share * (double)weights.bytes), context_of(model));
            put_date(out, LATEST_TIME);
        }
        put(out, "}");
    }
    put(out, "]}");
    return true;
}

bool serve_ollama_models(exchange *call) {
    return list_models(call, false);
}

bool serve_ollama_running(exchange *call) {
    return list_models(call, true);
}

/* Clients take the context from here, so it is the one that is served. */
static void put_model_info(buffer *out, const served_model *model, const weight_facts *weights) {
    char family[VALUE_BYTES] = "", value[VALUE_BYTES];
    find_key(model, "general.architecture", family, sizeof family);
    put(out, ",'model_info':{'general.architecture':");
    put_string(out, family);
    put(out, ",'general.parameter_count':%" PRIu64, weights->parameters);
    const char *key;
    for (size_t i = 0; (key = samebits_file_key(model->file, i)) != NULL; i++) {
        samebits_file_value(model->file, i, value, sizeof value);
        char *end;
        const long long number = strtoll(value, &end, 10);
        if (!sb_starts_with(key, family) || end == value || *end)
            continue;
        put(out, ",");
        put_string(out, key);
        put(out, ":%lld",
            strcmp(key + strlen(family), ".context_length") ? number : (long long)context_of(model));
    }
    put(out, "}");
}

static bool mentions(sb_text source, const char *word) {
    return source.length && memmem(source.bytes, source.length, word, strlen(word));
}

static void put_abilities(buffer *out, const served_model *model) {
    sb_text source = {0};
    source.bytes = samebits_chat_template_source(model->chat, &source.length);
    put(out, ",'template':");
    put_text(out, source.bytes, source.length);
    const bool thinks =
        mentions(source, "think") || mentions(source, "[THINK]") || mentions(source, "reasoning_");
    put(out, ",'capabilities':['%s'%s%s%s%s]", model->kind == KIND_TEXT ? "completion" : "embedding",
        model->chat ? ",'tools'" : "", can_infill(model) ? ",'insert'" : "", thinks ? ",'thinking'" : "",
        sees_pictures(model) ? ",'vision'" : "");
}

/* Older clients call the field "name". As elsewhere, any name selects the only model. */
static const served_model *find_model(exchange *call) {
    const char *name = "";
    if (!read_string(call, json_string_length(field(call, "model")) ? "model" : "name", &name))
        return NULL;
    const served_model *last = NULL;
    size_t count = 0;
    for (size_t i = 0; i < call->owner->model_count; i++) {
        if (!is_listed(&call->owner->models[i]))
            continue;
        last = &call->owner->models[i];
        if (is_named(last, name))
            return last;
        count++;
    }
    if (count != 1)
        (void)REFUSE_AS(call, 404, "model", "none is named '%.80s'; /api/tags lists them", name);
    return count == 1 ? last : NULL;
}

bool serve_ollama_model(exchange *call) {
    const served_model *model = find_model(call);
    if (!model)
        return false;
    const weight_facts weights = count_weights(model);
    buffer *out = &call->reply;
    /* Continue looks for the context among the parameters, and else takes 8,192. */
    put(out, "{'modelfile':'','parameters':'num_ctx %u',", context_of(model));
    put_details(out, model, &weights);
    put_model_info(out, model, &weights);
    put_abilities(out, model);
    put(out, "}");
    return true;
}

bool serve_ollama_version(exchange *call) {
    put(&call->reply, "{'version':'" OLLAMA_VERSION "','samebits':'%s'}", samebits_version());
    return true;
}
