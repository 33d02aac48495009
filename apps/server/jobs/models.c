/* Loads each model as the kind that it is. */
#include "server/jobs/service.h"

#include "common/failure.h"
#include "server/jobs/defaults.h"
#include "server/jobs/vectors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_REPEAT_WINDOW 64

static const struct {
    const char *name;
    const job_runner *runner;
} kinds[] = {
    [KIND_TEXT] = {"text", &text_runner},
    [KIND_EMBEDDING] = {"embedding", &vector_runner},
    [KIND_RERANKING] = {"reranking", &vector_runner},
    [KIND_SPEECH] = {"speech", &speech_runner},
    [KIND_IMAGE] = {"image", &picture_runner},
};

const char *kind_name(model_kind kind) {
    return kinds[kind].name;
}

bool sees_pictures(const served_model *model) {
    return model->chat && !samebits_model_check_vision(model->weights, NULL);
}

size_t find_lora(const served_model *model, const char *name) {
    size_t index = 0;
    while (index < model->lora_count &&
           !(name && strcmp(name, model->owner->settings->loras.names[index]) == 0))
        index++;
    return index;
}

float default_lora_scale(const served_model *model, size_t index) {
    const lora_settings *loras = &model->owner->settings->loras;
    return loras->wait ? 0 : loras->items[index].scale;
}

static bool has_loras(const service *self) {
    for (size_t i = 0; i < self->model_count; i++)
        if (self->models[i].lora_count)
            return true;
    return false;
}

/* The first model that asks gets the adapters. */
static size_t take_loras(served_model *model, samebits_lora *taken) {
    const lora_settings *loras = &model->owner->settings->loras;
    model->lora_count = has_loras(model->owner) ? 0 : loras->count;
    for (size_t i = 0; i < model->lora_count; i++)
        taken[i] = (samebits_lora){loras->items[i].path, default_lora_scale(model, i)};
    return model->lora_count;
}

static bool check_loras(const service *self, samebits_error *error) {
    const lora_settings *loras = &self->settings->loras;
    for (const served_model *model = self->models; model < self->models + self->model_count; model++) {
        if (model->diffuser && model->lora_count && (loras->wait || loras->are_by_name))
            return FAIL(error, ARGUMENT,
                        "an image model's LoRA adapters apply to every picture; give them with --lora or "
                        "--lora-scaled");
        for (size_t i = 0; i < loras->count; i++)
            if (strcmp(model->name, loras->names[i]) == 0)
                return FAIL(error, ARGUMENT,
                            "a model and a LoRA adapter are both named %s; give the model an --alias",
                            model->name);
    }
    return !loras->count || has_loras(self) ||
           FAIL(error, ARGUMENT, "a LoRA adapter needs a text or image model");
}

sb_text spelling_of(const served_model *model, int32_t token) {
    sb_text text = {0};
    if (model->tokenizer)
        text.bytes = samebits_tokenizer_spelling(model->tokenizer, token, &text.length);
    return text;
}

/* A model without a tokenizer still takes token ids, and one without a template still completes texts. */
static bool open_chat(served_model *model, samebits_error *error) {
    const samebits_chat_template_options options = {sizeof options, model->owner->settings->chat_template};
    samebits_status status = samebits_tokenizer_open(model->file, &model->tokenizer, &model->lack);
    if (!status)
        status = samebits_chat_template_open(model->tokenizer, &options, &model->chat, &model->lack);
    if (status && (options.text || status == SAMEBITS_ERROR_MEMORY)) {
        *error = model->lack;
        return false;
    }
    restore_names(model->lack.message); /* clients are told it too */
    if (status)
        log_line("samebits: warning: no chat with %s: %s", model->name, model->lack.message);
    return true;
}

static bool open_draft_model(service *self, samebits_error *error) {
    const samebits_model_options options = {.size = sizeof options, .ignore_sampling = true};
    return !samebits_file_open(self->settings->draft_path, &self->draft_file, error) &&
           !samebits_model_load_with(self->draft_file, self->device, &options, &self->draft_model, error);
}

static bool open_text(served_model *model, samebits_error *error) {
    const server_settings *settings = model->owner->settings;
    model->kind = KIND_TEXT;
    const uint32_t cached = settings->cache_tokens ? settings->cache_tokens : UINT32_MAX;
    model->context = settings->context ? settings->context : SB_MIN(model->info.trained_context, cached);
    if (!model->info.context_is_fixed && model->context > model->info.most_context)
        model->context = (uint32_t)model->info.most_context;
    /* Where the model states nothing, the defaults are OpenAI's, and the window is llama.cpp's. */
    model->sampling = (samebits_sampling){
        .size = sizeof model->sampling, .temperature = 1, .top_p = 1, .repeat_window = DEFAULT_REPEAT_WINDOW};
    model->stats.size = sizeof model->stats;
    const bool is_drafted = settings->draft_path && !model->owner->draft_model;
    if (is_drafted && !open_draft_model(model->owner, error))
        return false;
    const samebits_session_options options = {.size = sizeof options,
                                              .context = model->context,
                                              .sequences = model->owner->sequences,
                                              .batch_rows = model->owner->text_rows,
                                              .cache_tokens = settings->cache_tokens,
                                              .keep_cache = !settings->no_prefix_cache,
                                              .draft_tokens = settings->draft_tokens,
                                              .draft_model = is_drafted ? model->owner->draft_model : NULL};
    return !samebits_model_sampling(model->weights, &model->sampling, error) &&
           !samebits_session_create(model->weights, &options, &model->session, error) &&
           open_chat(model, error) && defaults_adopt(model, error);
}

/* Random weights have no tokenizer, and take token ids. */
static bool open_embedder(served_model *model, const model_source *source, samebits_error *error) {
    const server_settings *settings = model->owner->settings;
    const bool ranks = samebits_file_kind(model->file) == SAMEBITS_KIND_RERANKING;
    samebits_embedder_options options = ranks ? (samebits_embedder_options){0} : settings->embedder;
    options.size = sizeof options;
    options.batch_rows = settings->batch_rows;
    const samebits_status status = samebits_tokenizer_open(model->file, &model->tokenizer, &model->lack);
    if (status && !source->shape) {
        *error = model->lack;
        return false;
    }
    if (samebits_embedder_create(model->weights, &options, &model->embedder, error))
        return false;
    model->embedder_info.size = sizeof model->embedder_info;
    samebits_embedder_get_info(model->embedder, &model->embedder_info);
    model->kind = model->embedder_info.scores_pairs ? KIND_RERANKING : KIND_EMBEDDING;
    return vector_batch_create(model, error);
}

static bool open_transcriber(served_model *model, samebits_error *error) {
    model->kind = KIND_SPEECH;
    return !samebits_transcriber_create(model->file, model->owner->device, NULL, &model->transcriber, error);
}

static bool open_diffuser(served_model *model, const model_source *source, samebits_error *error) {
    samebits_lora loras[SAMEBITS_MOST_LORAS];
    const samebits_diffuser_options options = {.size = sizeof options,
                                               .loras = loras,
                                               .lora_count = take_loras(model, loras),
                                               .folder = source->path,
                                               .transformer = source->transformer,
                                               .text_encoder = source->text_encoder,
                                               .vae = source->vae,
                                               .batch_rows = model->owner->settings->batch_rows};
    model->kind = KIND_IMAGE;
    model->takes_bytes = source->shape != NULL;
    samebits_device *device = model->owner->device;
    if (source->shape ? samebits_diffuser_synthesize(device, source->shape, source->type, 1, &options,
                                                     &model->diffuser, error)
                      : samebits_diffuser_open(device, &options, &model->diffuser, error))
        return false;
    model->diffuser_info.size = sizeof model->diffuser_info;
    samebits_diffuser_get_info(model->diffuser, &model->diffuser_info);
    return true;
}

static bool open_model(served_model *model, const model_source *source, samebits_error *error) {
    samebits_device *device = model->owner->device;
    if (source->transformer ||
        (source->shape ? strcasestr(source->shape, "z-image") != NULL : samebits_is_pipeline(source->path)))
        return open_diffuser(model, source, error);
    if (source->path ? samebits_file_open(source->path, &model->file, error)
                     : samebits_file_synthesize(source->shape, source->type, 1, &model->file, error))
        return false;
    const samebits_kind kind = samebits_file_kind(model->file);
    if (kind == SAMEBITS_KIND_IMAGE_TRANSFORMER || kind == SAMEBITS_KIND_IMAGE_VAE)
        return FAIL(error, ARGUMENT, "%s is one part of a pipeline; give --diffusion-model, --llm and --vae",
                    source->name);
    if (kind == SAMEBITS_KIND_SPEECH)
        return open_transcriber(model, error);
    const bool generates = kind == SAMEBITS_KIND_TEXT && !model->owner->settings->embeds_with_text_models;
    samebits_model_options text_options = model->owner->settings->text_options;
    /* The vision tower is that of the first text model. */
    for (const served_model *earlier = model->owner->models; earlier < model; earlier++)
        text_options.mmproj = earlier->kind == KIND_TEXT ? NULL : text_options.mmproj;
    if (source->mmproj && generates)
        text_options.mmproj = source->mmproj;
    samebits_lora loras[SAMEBITS_MOST_LORAS];
    text_options.loras = loras;
    text_options.lora_count = generates ? take_loras(model, loras) : 0;
    const samebits_model_options other_options = {.size = sizeof other_options, .ignore_sampling = true};
    if (samebits_model_load_with(model->file, device,
                                 kind == SAMEBITS_KIND_TEXT ? &text_options : &other_options, &model->weights,
                                 error))
        return false;
    samebits_error lack;
    if (generates && text_options.mmproj && samebits_model_check_vision(model->weights, &lack))
        log_line("samebits: warning: %s", lack.message);
    model->info.size = sizeof model->info;
    samebits_model_get_info(model->weights, &model->info);
    return generates ? open_text(model, error) : open_embedder(model, source, error);
}

/* A GPU needs many rows to be busy. A CPU gains little from more, and every request would wait for them. */
static void suit_device(service *self) {
    const server_settings *settings = self->settings;
    const bool is_gpu = samebits_device_gpu_count(samebits_device_kind(self->device)) > 0;
    self->sequences = settings->sequences ? settings->sequences : is_gpu ? 256 : 32;
    const uint32_t rows = SB_MAX(is_gpu ? 2048 : 256, 2 * self->sequences);
    self->text_rows = settings->batch_rows ? settings->batch_rows : rows;
}

bool models_open(service *self, samebits_error *error) {
    const server_settings *settings = self->settings;
    self->models = sb_allocate(settings->model_count, sizeof *self->models, error);
    if (!self->models || !settings->open_device(settings->device_context, &self->device, error))
        return false;
    suit_device(self);
    for (size_t i = 0; i < settings->model_count; i++) {
        served_model *model = &self->models[self->model_count++];
        *model = (served_model){.owner = self, .name = settings->models[i].name};
        if (!open_model(model, &settings->models[i], error) || !fingerprint_prepare(model, error))
            return false;
        if (model->kind == KIND_TEXT)
            find_infill_markers(model);
        model->runner = kinds[model->kind].runner;
        fprintf(stderr, "loaded the %s model %s on %s\n", kind_name(model->kind), model->name,
                samebits_device_kind(self->device));
    }
    return check_loras(self, error) &&
           (!settings->draft_path || self->draft_model ||
            FAIL(error, ARGUMENT, "--draft-model needs a text model to draft for"));
}

void models_close(service *self) {
    for (size_t i = 0; i < self->model_count; i++) {
        served_model *model = &self->models[i];
        samebits_diffuser_close(model->diffuser);
        samebits_transcriber_free(model->transcriber);
        free(model->batch.inputs);
        free(model->batch.origins);
        free(model->batch.vectors);
        samebits_embedder_free(model->embedder);
        samebits_session_free(model->session);
        samebits_chat_template_close(model->chat);
        samebits_tokenizer_close(model->tokenizer);
        samebits_model_free(model->weights);
        samebits_file_close(model->file);
    }
    samebits_model_free(self->draft_model);
    samebits_file_close(self->draft_file);
    free(self->models);
    samebits_device_close(self->device);
}
