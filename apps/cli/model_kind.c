#include "model_kind.h"

#include "failure.h"
#include "samebits/image.h"
#include "samebits/speech.h"

#include <stdio.h>
#include <string.h>

typedef struct model_kind {
    const char *noun;
    const char *commands; /* that take it, or that have a better reason not to */
    const char *advice;
} model_kind;

/* The other commands take any model. */
static const char choosy_commands[] = " run chat verify logits perplexity embed rerank transcribe image ";

static const model_kind text = {"a text model", " run chat verify logits perplexity embed ",
                                "`samebits run` or `samebits chat`"};
static const model_kind encoder = {"an embedding model, which has no logits", " embed rerank ",
                                   "`samebits embed`"};
static const model_kind cross_encoder = {"a cross-encoder, which scores pairs", " embed rerank ",
                                         "`samebits rerank`"};
static const model_kind speech = {"a speech model", " transcribe ", "`samebits transcribe`"};
static const model_kind pipeline = {"a pipeline for pictures", " image ", "`samebits image -m`"};
static const model_kind transformer = {"the transformer of a pipeline for pictures", "",
                                       "`samebits image --diffusion-model`"};
static const model_kind vae = {"the VAE of a pipeline for pictures", "", "`samebits image --vae`"};

static bool has_tensor(const samebits_file *file, const char *part) {
    samebits_tensor_info tensor = {.size = sizeof tensor};
    for (size_t i = 0; samebits_file_tensor(file, i, &tensor); i++)
        if (strstr(tensor.name, part))
            return true;
    return false;
}

static bool only_embeds(const samebits_file *file) {
    const char *key;
    for (size_t i = 0; (key = samebits_file_key(file, i)) != NULL; i++) {
        char value[32];
        samebits_file_value(file, i, value, sizeof value);
        if (!strcmp(key, "samebits.embedding.no_output") ||
            (!strcmp(key, "general.architecture") && strstr(value, "bert")))
            return true;
    }
    return false;
}

/* NULL if it is none of them. Parts of a pipeline may have no keys, so their tensors tell. */
static const model_kind *kind_of(const samebits_file *file, const char *path) {
    if (samebits_is_pipeline(path))
        return &pipeline;
    if (samebits_file_transcribes(file))
        return &speech;
    if (has_tensor(file, "cap_pad_token"))
        return &transformer;
    if (has_tensor(file, "decoder.conv_in."))
        return &vae;
    if (!has_tensor(file, "token_embd."))
        return NULL;
    if (!only_embeds(file))
        return &text;
    return has_tensor(file, "cls.output.") ? &cross_encoder : &encoder;
}

static bool lists(const char *commands, const char *command) {
    char word[32];
    snprintf(word, sizeof word, " %s ", command);
    return strstr(commands, word) != NULL;
}

bool check_model_kind(const char *command, const samebits_file *file, const char *path,
                      samebits_error *error) {
    const model_kind *kind = lists(choosy_commands, command) ? kind_of(file, path) : NULL;
    return !kind || lists(kind->commands, command) ||
           FAIL(error, ARGUMENT, "%s is %s; use %s", path, kind->noun, kind->advice);
}
