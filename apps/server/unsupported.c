/* Fields that the server knows and cannot honour. Each is refused unless its value asks for nothing. */
#include "fields.h"

#include <string.h>

typedef struct unsupported_field {
    const char *name;
    const char *harmless; /* values, each between spaces. Null, false and an empty text or list always are. */
} unsupported_field;

/* clang-format off */
static const unsupported_field of_completions[] = {
    {"suffix", ""}, {"functions", ""}, {"function_call", " none auto "}, {"audio", ""}, {"modalities", " text "},
    {"web_search_options", ""}, {"moderation", ""}, {"store", ""}, {"verbosity", " medium "},
    {"reasoning_effort", " none medium "},
    /* llama.cpp's */
    {"grammar", ""}, {"json_schema", ""}, {"n_predict", " -1 "}, {"typical_p", " 1 "}, {"mirostat", " 0 "},
    {"dry_multiplier", " 0 "}, {"xtc_probability", " 0 "}, {"dynatemp_range", " 0 "}, {"top_n_sigma", " -1 0 "},
    /* vLLM's */
    {"structured_outputs", ""}, {"guided_json", ""}, {"guided_regex", ""}, {"guided_choice", ""},
    {"guided_grammar", ""}, {"min_tokens", " 0 "}, {"stop_token_ids", ""}, {"use_beam_search", ""},
    {0},
};

static const unsupported_field of_speech[] = {
    {"include", ""}, {"keywords", ""}, {"languages", ""}, {"chunking_strategy", " auto "},
    {"known_speaker_names", ""}, {"known_speaker_references", ""},
    {0},
};

static const unsupported_field of_images[] = {
    {"stream", ""}, {"partial_images", " 0 "}, {"response_format", " b64_json "}, {"output_format", " png "},
    {"output_compression", " 100 "}, {"background", " auto opaque "}, {"quality", " auto standard "},
    {"style", " vivid "}, {"moderation", " auto low "}, {"complexity", ""}, {"frame_count", " 1 "},
    {"frame_duration_ms", ""}, {"svg", ""},
    {0},
};
/* clang-format on */

static bool is_harmless(const json_t *value, const char *harmless) {
    if (json_array_size(value) == 1)
        value = json_array_get(value, 0);
    if (!value || json_is_false(value) || (json_is_array(value) && !json_array_size(value)) ||
        (json_is_string(value) && !json_string_length(value)))
        return true;
    char word[40] = "none of them";
    if (json_is_string(value) && !strchr(json_string_value(value), ' '))
        snprintf(word, sizeof word, " %s ", json_string_value(value));
    else if (json_is_number(value))
        snprintf(word, sizeof word, " %.17g ", json_number_value(value));
    return strstr(harmless, word) != NULL;
}

bool refuse_unsupported(exchange *call, model_kind kind) {
    const unsupported_field *known = kind == KIND_TEXT     ? of_completions
                                     : kind == KIND_SPEECH ? of_speech
                                                           : of_images;
    for (; known->name; known++) {
        const int length = (int)strlen(known->harmless);
        if (!is_harmless(field(call, known->name), known->harmless))
            return REFUSE(call, known->name, "is not supported; leave it out%s%.*s",
                          length ? ", or give one of:" : "", length ? length - 1 : 0, known->harmless);
    }
    return true;
}
