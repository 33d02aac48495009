/* A config's sliding window, and the layers that have it. */
#include "model/import/importer.h"

#include "model/blocks/window.h"

#include <string.h>

typedef struct layer_flags {
    uint32_t count;
    bool starts_global;
    uint8_t windowed[SB_MAX_LAYERS];
} layer_flags;

static bool includes(const layer_flags *flags, uint32_t period, uint32_t layer) {
    return sb_period_includes(period, flags->starts_global ? layer + period - 1 : layer);
}

static sb_status read_flags(const sb_import *import, sb_import_windows rule, layer_flags *flags) {
    const char *folder = sb_source_path(import->source);
    const json_t *types = rule.by_layer_types ? sb_json_member(import->config, "layer_types") : NULL;
    flags->starts_global = rule.starts_global;
    flags->count = sb_import_known(import, "block_count");
    if (flags->count > SB_MAX_LAYERS)
        return SB_FAIL(import->error, UNSUPPORTED, "%s: config.json has %u layers; supported: up to %d",
                       folder, flags->count, SB_MAX_LAYERS);
    if (types && json_array_size(types) != flags->count)
        return SB_FAIL(import->error, FILE, "%s: config.json needs layer_types to list %u layers", folder,
                       flags->count);
    for (uint32_t i = 0; i < flags->count; i++) {
        flags->windowed[i] = i >= rule.first_layer && includes(flags, rule.period, i);
        if (!types)
            continue;
        const char *type = json_string_value(json_array_get(types, i));
        flags->windowed[i] = type && strcmp(type, "sliding_attention") == 0;
        if (!flags->windowed[i] && !(type && strcmp(type, "full_attention") == 0))
            return SB_FAIL(import->error, UNSUPPORTED,
                           "%s: config.json has the unsupported layer type %s; supported: full_attention, "
                           "sliding_attention",
                           folder, type ? type : "(no text)");
    }
    return SAMEBITS_OK;
}

static bool has_period(const layer_flags *flags, uint32_t period) {
    for (uint32_t i = 0; i < flags->count; i++)
        if (flags->windowed[i] != includes(flags, period, i))
            return false;
    return true;
}

/* More versions of llama.cpp read a period than flags. */
static sb_status set_pattern(const sb_import *import, const layer_flags *flags, sb_import_windows rule) {
    if (!rule.ends_in_full_layer && has_period(flags, rule.file_period))
        return SAMEBITS_OK;
    for (uint32_t period = 0; !rule.ends_in_full_layer && period <= flags->count; period++)
        if (has_period(flags, period))
            return sb_import_set_count(import, SB_WINDOW_PATTERN_KEY, period);
    return sb_import_set_list(import, SB_WINDOW_PATTERN_KEY, SB_VALUE_BOOL, flags->count, flags->windowed);
}

sb_status sb_import_window_pattern(const sb_import *import, sb_import_windows rule) {
    layer_flags flags;
    SB_TRY(read_flags(import, rule, &flags));
    return set_pattern(import, &flags, rule);
}

sb_status sb_import_window(const sb_import *import, sb_import_windows rule) {
    const json_t *entry = json_object_get(import->config, "sliding_window");
    if (entry ? json_is_null(entry) : !rule.usual_window)
        return SAMEBITS_OK;
    uint32_t window;
    layer_flags flags;
    SB_TRY(sb_import_count(import, import->config, "sliding_window", rule.usual_window, &window));
    SB_TRY(read_flags(import, rule, &flags));
    if (rule.ends_in_full_layer)
        flags.windowed[flags.count - 1] = false;
    if (!memchr(flags.windowed, 1, flags.count))
        return SAMEBITS_OK;
    SB_TRY(sb_import_set_count(import, "attention.sliding_window", window));
    return set_pattern(import, &flags, rule);
}

sb_status sb_import_later_windows(const sb_import *import) {
    if (!sb_json_flag(import->config, "use_sliding_window"))
        return SAMEBITS_OK;
    const json_t *first = sb_json_member(import->config, "max_window_layers");
    sb_import_windows windows = {.usual_window = 4096, .by_layer_types = true};
    if (!json_is_integer(first) || json_integer_value(first))
        SB_TRY(sb_import_count(import, import->config, "max_window_layers", 28, &windows.first_layer));
    return sb_import_window(import, windows);
}
