/* config.json as GGUF keys. */
#include "model/import/importer.h"

#include "base/sizes.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

static sb_status wrong_entry(const sb_import *import, const char *entry, const char *expected) {
    return SB_FAIL(import->error, FILE, "%s: config.json needs %s to be %s", sb_source_path(import->source),
                   entry, expected);
}

sb_status sb_import_count(const sb_import *import, const json_t *object, const char *entry, uint32_t fallback,
                          uint32_t *count) {
    const json_t *value = sb_json_member(object, entry);
    const double number = value ? json_number_value(value) : fallback;
    if (number < 1 || number > INT32_MAX || number != (uint32_t)number)
        return wrong_entry(import, entry, "a positive integer");
    *count = (uint32_t)number;
    return SAMEBITS_OK;
}

sb_status sb_import_real(const sb_import *import, const json_t *object, const char *entry, double fallback,
                         double *real) {
    const json_t *value = sb_json_member(object, entry);
    *real = value ? json_number_value(value) : fallback;
    if (*real < FLT_MIN || *real > FLT_MAX)
        return wrong_entry(import, entry, "a positive number");
    return SAMEBITS_OK;
}

static void spell(const json_t *value, char *text, size_t capacity) {
    if (json_is_string(value))
        snprintf(text, capacity, "%s", json_string_value(value));
    else if (json_is_number(value))
        snprintf(text, capacity, "%g", json_number_value(value));
    else if (json_is_boolean(value))
        snprintf(text, capacity, "%s", json_is_true(value) ? "true" : "false");
    else if (json_is_array(value))
        snprintf(text, capacity, "[%s]", json_array_size(value) ? "..." : "");
    else
        snprintf(text, capacity, "{%s}", json_object_size(value) ? "..." : "");
}

static sb_status choose_in(const sb_import *import, const char *file, const json_t *object,
                           const sb_import_setting *setting, size_t *choice) {
    const json_t *value = sb_json_member(object, setting->entry);
    char found[80] = "";
    char supported[128] = "";
    if (value)
        spell(value, found, sizeof found);
    for (size_t i = 0; i < SB_COUNT(setting->supported) && setting->supported[i]; i++) {
        if (!value || strcmp(found, setting->supported[i]) == 0) {
            if (choice)
                *choice = i;
            return SAMEBITS_OK;
        }
        sb_list_append(supported, sizeof supported, setting->supported[i]);
    }
    return SB_FAIL(import->error, UNSUPPORTED, "%s: %s has the unsupported %s %s; supported: %s",
                   sb_source_path(import->source), file, setting->entry, found, supported);
}

sb_status sb_import_choose(const sb_import *import, const json_t *object, const sb_import_setting *setting,
                           size_t *choice) {
    return choose_in(import, "config.json", object, setting, choice);
}

sb_status sb_import_check_file(const sb_import *import, const char *file, const json_t *object,
                               const sb_import_setting *settings) {
    for (; settings && settings->entry; settings++)
        SB_TRY(choose_in(import, file, object, settings, NULL));
    return SAMEBITS_OK;
}

static sb_name key_name(const sb_import *import, const char *key) {
    return sb_name_of("%s.%s", import->importer->architecture, key);
}

const sb_value *sb_import_value(const sb_import *import, const char *key) {
    return sb_source_value(import->source, key_name(import, key).text);
}

sb_status sb_import_set_count(const sb_import *import, const char *key, uint32_t count) {
    return sb_source_set_u32(import->source, key_name(import, key).text, count, import->error);
}

sb_status sb_import_set_real(const sb_import *import, const char *key, double real) {
    return sb_source_set_f32(import->source, key_name(import, key).text, (float)real, import->error);
}

sb_status sb_import_set_flag(const sb_import *import, const char *key, bool flag) {
    return sb_source_set_bool(import->source, key_name(import, key).text, flag, import->error);
}

sb_status sb_import_set_text(const sb_import *import, const char *key, const char *text) {
    return sb_source_set_text(import->source, key_name(import, key).text, text, import->error);
}

sb_status sb_import_set_list(const sb_import *import, const char *key, sb_value_type type, size_t count,
                             const void *items) {
    const sb_name name = key_name(import, key);
    return sb_source_set(import->source, &(sb_value){name.text, type, true, count, items}, import->error);
}

sb_status sb_import_copy_count(const sb_import *import, const json_t *object, const char *entry,
                               uint32_t fallback, const char *key) {
    uint32_t count;
    SB_TRY(sb_import_count(import, object, entry, fallback, &count));
    return sb_import_set_count(import, key, count);
}

sb_status sb_import_number(const sb_import *import, const char *entry, uint32_t usual, const char *key) {
    const json_t *value = json_object_get(import->config, entry);
    uint32_t number = 0;
    if (value ? !json_is_null(value) && (!json_is_number(value) || json_number_value(value) != 0) : usual)
        SB_TRY(sb_import_count(import, import->config, entry, usual, &number));
    return sb_import_set_count(import, key, number);
}

uint32_t sb_import_known(const sb_import *import, const char *key) {
    uint32_t count = 0;
    sb_source_u32(import->source, key_name(import, key).text, SB_OPTIONAL, &count, NULL);
    return count;
}

static sb_status copy_key(const sb_import *import, const sb_import_key *row) {
    if (row->type == SB_VALUE_F32) {
        double real;
        SB_TRY(sb_import_real(import, import->config, row->entry, row->fallback, &real));
        return sb_import_set_real(import, row->key, real);
    }
    return sb_import_copy_count(import, import->config, row->entry, (uint32_t)row->fallback, row->key);
}

sb_status sb_import_copy_keys(const sb_import *import, const sb_import_key *rows) {
    for (; rows && rows->entry; rows++)
        SB_TRY(copy_key(import, rows));
    return SAMEBITS_OK;
}

sb_status sb_import_config(sb_import *import) {
    const sb_importer *importer = import->importer;
    SB_TRY(sb_import_check_quantization(import, import->whole_config));
    import->config = importer->multimodal && !importer->multimodal->has_flat_config
                         ? sb_json_member(import->whole_config, "text_config")
                         : import->whole_config;
    if (!json_is_object(import->config))
        return wrong_entry(import, "text_config", "an object");
    SB_TRY(sb_import_check_file(import, "config.json", import->config, importer->settings));
    SB_TRY(sb_source_set_text(import->source, "general.architecture", importer->architecture, import->error));
    SB_TRY(sb_import_copy_keys(import, importer->keys));
    return importer->derive(import);
}
