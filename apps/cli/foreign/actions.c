/* What other programs' flags do, where that is more than to set one flag of samebits. */
#include "cli/foreign/foreign.h"

#include "base/os/file.h"
#include "base/sizes.h"
#include "common/failure.h"
#include "common/json.h"
#include "samebits/hub.h"

#include <ctype.h>
#include <stdio.h>

/* People write 99 for all layers, whatever the model. */
#define ALL_LAYERS 99
#define WHISPER_CPP_MODEL "models/ggml-base.en.bin"

/* ---- The hub ---- */

/* The name gets room for the file that -hff may add. */
bool use_repository(flag_reader *reader, const char *value) {
    reader->repository = keep_text(reader, sb_allocate(PATH_MAX, 1, reader->error));
    if (!reader->repository)
        return false;
    snprintf(reader->repository, PATH_MAX, "%s%s", sb_starts_with(value, "hf:") ? "" : "hf:", value);
    reader->options->hub_flags = SAMEBITS_HUB_USUAL_QUANT;
    return set_flag(reader, "-m", reader->repository);
}

bool use_repository_file(flag_reader *reader, const char *value) {
    reader->repository_file = value;
    return true;
}

/* The file replaces any :QUANT. */
static bool add_repository_file(const flag_reader *reader) {
    char *name = reader->repository;
    if (!name)
        return FAIL(reader->error, ARGUMENT, "--hf-file needs -hf OWNER/NAME");
    const size_t stem = strlen("hf:") + strcspn(name + strlen("hf:"), ":");
    snprintf(name + stem, PATH_MAX - stem, "/%s", reader->repository_file);
    return true;
}

static bool set_variable(const flag_reader *reader, const char *name, const char *value) {
    return setenv(name, value, 1) == 0 || FAIL(reader->error, MEMORY, "out of memory");
}

bool use_token(flag_reader *reader, const char *value) {
    return set_variable(reader, "HF_TOKEN", value) &&
           set_variable(reader, "HF_HUB_DISABLE_IMPLICIT_TOKEN", "0");
}

bool stay_offline(flag_reader *reader, const char *value) {
    (void)value;
    return set_variable(reader, "HF_HUB_OFFLINE", "1");
}

/* ---- Devices ---- */

/* ggml's CUDA1 is cuda:1. Any other name is left for the library to judge. */
static char *append_ggml_device(char *end, sb_text name) {
    static const char *const back_ends[] = {"cuda", "vulkan"};
    for (size_t i = 0; i < SB_COUNT(back_ends); i++) {
        const size_t stem = strlen(back_ends[i]);
        if (sb_text_starts_ignoring_case(name, back_ends[i]) && isdigit((unsigned char)name.bytes[stem]))
            return end + snprintf(end, name.length + 2, "%s:%.*s", back_ends[i], (int)(name.length - stem),
                                  name.bytes + stem);
    }
    memcpy(end, name.bytes, name.length);
    return end + name.length;
}

bool use_ggml_device(flag_reader *reader, const char *value) {
    if (sb_same_ignoring_case(value, "none") || sb_same_ignoring_case(value, "cpu"))
        return set_flag(reader, "--device", "cpu");
    char *names = keep_text(reader, sb_allocate(strlen(value) + 1, 2, reader->error));
    for (char *end = names; end && *value;) {
        const size_t length = strcspn(value, ",");
        end = append_ggml_device(end, (sb_text){value, length});
        value += length;
        if (*value)
            *end++ = *value++;
    }
    return names && set_flag(reader, "--device", names);
}

bool use_gpu_layers(flag_reader *reader, const char *value) {
    const bool is_word = names_include("all, auto", sb_text_of(value));
    char *end;
    const long count = strtol(value, &end, 10);
    if (!is_word && (end == value || *end))
        return FAIL(reader->error, ARGUMENT, "-ngl takes a number, all or auto, not '%.80s'", value);
    reader->wants_cpu = !is_word && count == 0;
    reader->options->gpu_layers = count > 0 && count < ALL_LAYERS ? (uint32_t)count : 0;
    return true;
}

/* ---- Reasoning ---- */

bool use_reasoning(flag_reader *reader, const char *value) {
    reader->sets_reasoning = true;
    reader->reasons = names_include("on, true, enabled, 1", sb_text_of(value));
    return true;
}

/* The value names the model, whose alignment heads are known anyway. */
bool use_word_times(flag_reader *reader, const char *value) {
    (void)value;
    return set_flag(reader, "--word-timestamps", NULL);
}

bool use_full_json(flag_reader *reader, const char *value) {
    return use_word_times(reader, value) && set_flag(reader, "-oj", NULL);
}

bool use_reasoning_effort(flag_reader *reader, const char *value) {
    reader->reasoning_effort = value;
    return sb_utf8_is_valid(sb_text_of(value)) ||
           FAIL(reader->error, ARGUMENT, "--reasoning-effort takes a word, such as low or high");
}

static bool add_template_variables(flag_reader *reader) {
    const cli_flag *flag = find_flag(reader->command, sb_text_of("--chat-template-kwargs"));
    const char **text = flag_value(flag, reader->options), *given = *text ? *text : "{}";
    json_auto_t *variables = NULL;
    if (value_of_json(given, strlen(given), &variables, reader->error) == SAMEBITS_ERROR_MEMORY)
        return false;
    if (!json_is_object(variables))
        return FAIL(reader->error, ARGUMENT, "--chat-template-kwargs takes a JSON object");
    const char *effort = reader->reasoning_effort;
    const bool failed = (reader->sets_reasoning &&
                         json_object_set_new(variables, "enable_thinking", json_boolean(reader->reasons))) ||
                        (effort && json_object_set_new(variables, "reasoning_effort", json_string(effort)));
    *text = failed ? NULL : keep_text(reader, json_of_value(variables, JSON_COMPACT));
    return *text || FAIL(reader->error, MEMORY, "out of memory");
}

/* ---- The rest ---- */

/* It changes only the speed, so one that is too high is lowered. */
bool use_draft_limit(flag_reader *reader, const char *value) {
    char most[8];
    snprintf(most, sizeof most, "%d", SAMEBITS_MOST_DRAFT_TOKENS);
    return set_flag(reader, "--draft", strtol(value, NULL, 10) > SAMEBITS_MOST_DRAFT_TOKENS ? most : value);
}

bool use_cache_type(flag_reader *reader, const char *value) {
    const samebits_cache_type before = reader->options->loading.cache_type;
    return set_flag(reader, "--cache-type", strcmp(value, "q8_0") ? value : "q8") &&
           (!before || before == reader->options->loading.cache_type ||
            FAIL(reader->error, ARGUMENT, "keys and values have one cache type; use --cache-type f16 or q8"));
}

bool allow_origins(flag_reader *reader, const char *value) {
    for (sb_text origin; next_name(&value, &origin);) {
        const char *copy = keep_text(reader, sb_copy_text(origin.bytes, origin.length, reader->error));
        if (!copy || !set_flag(reader, "--allow-origin", copy))
            return false;
    }
    return true;
}

bool list_models_instead(flag_reader *reader, const char *value) {
    (void)value;
    reader->options->instead = "list";
    return true;
}

bool list_devices_instead(flag_reader *reader, const char *value) {
    (void)value;
    reader->options->instead = "devices";
    return true;
}

bool print_version_instead(flag_reader *reader, const char *value) {
    (void)value;
    reader->options->instead = "--version";
    return true;
}

bool foreign_finish(flag_reader *reader) {
    cli_options *options = reader->options;
    if (!options->model && !strcmp(reader->command->name, "transcribe") &&
        sb_path_is_present(WHISPER_CPP_MODEL))
        options->model = WHISPER_CPP_MODEL;
    if (reader->wants_cpu) {
        options->device = "cpu";
        options->split = NULL;
    }
    return (!reader->repository_file || add_repository_file(reader)) &&
           (!(reader->sets_reasoning || reader->reasoning_effort) || add_template_variables(reader));
}
