/* Finds a folder's kind of tower, and has what the importers share. */
#include "model/vision/import.h"

#include "base/sizes.h"
#include "format/gguf/gguf.h"
#include "format/reader.h"

#define PROCESSOR_FILE "preprocessor_config.json"

static const sb_importer importer = {.architecture = SB_TOWER_ARCHITECTURE, .prefix = ""};

static const struct {
    const char *model_type;
    sb_tower_importer *import;
} types[] = {{"idefics3", sb_import_idefics3_tower}, {"smolvlm", sb_import_idefics3_tower},
             {"qwen3_vl", sb_import_qwen3_vl_tower}, {"qwen3_vl_moe", sb_import_qwen3_vl_tower},
             {"qwen3_5", sb_import_qwen3_5_tower},   {"qwen3_5_moe", sb_import_qwen3_5_tower},
             {"qwen4", sb_import_qwen3_5_tower},     {"qwen4_moe", sb_import_qwen3_5_tower},
             {"qwen4_exp", sb_import_qwen3_5_tower}, {"gemma3", sb_import_gemma3_tower},
             {"gemma4", sb_import_gemma4_tower},     {"gemma4_unified", sb_import_gemma4_unified_tower}};

sb_status sb_import_tower_keys(const sb_import *import, const sb_tower_kind *kind,
                               const sb_import_key *keys) {
    SB_TRY(sb_source_set_text(import->source, "general.architecture", SB_TOWER_ARCHITECTURE, import->error));
    SB_TRY(sb_source_set_text(import->source, SB_KEY_PROJECTOR, kind->projector, import->error));
    SB_TRY(sb_source_set_bool(import->source, "clip.use_gelu", true, import->error));
    SB_TRY(sb_import_copy_count(import, sb_json_member(import->whole_config, "text_config"), "hidden_size",
                                4096, "vision.projection_dim"));
    return sb_import_copy_keys(import, keys);
}

static sb_status copy_colours(const sb_import *import, const json_t *processor, const char *entry,
                              const float *usual) {
    const json_t *given = sb_json_member(processor, entry);
    float values[3];
    for (size_t i = 0; i < 3; i++)
        values[i] = given ? (float)json_number_value(json_is_array(given) ? json_array_get(given, i) : given)
                          : usual[i];
    const sb_name key = sb_name_of("clip.vision.%s", entry);
    return sb_source_set(import->source, &(sb_value){key.text, SB_VALUE_F32, true, 3, values}, import->error);
}

sb_status sb_import_processor(const sb_import *import, const json_t *processor, const sb_tower_kind *kind,
                              const sb_import_setting *settings, sb_usual_colours usual) {
    static const sb_import_setting common[] = {{"resample", {"1", "2", "3"}},
                                               {"do_resize", {"true"}},
                                               {"rescale_factor", {"0.00392157"}},
                                               {"do_rescale", {"true"}},
                                               {0}};
    static const sb_usual_colours unchanged = {.deviations = {1, 1, 1}};
    SB_TRY(sb_import_check_file(import, PROCESSOR_FILE, processor, settings));
    SB_TRY(sb_import_check_file(import, PROCESSOR_FILE, processor, common));
    uint32_t filter;
    SB_TRY(sb_import_count(import, processor, "resample", kind->filter, &filter));
    if (filter != kind->filter)
        SB_TRY(sb_import_set_count(import, "vision.resample", filter));
    const json_t *stated = sb_json_member(processor, "do_normalize");
    if (stated ? !json_is_true(stated) : !usual.is_normalized) {
        processor = NULL;
        usual = unchanged;
    }
    SB_TRY(copy_colours(import, processor, "image_mean", usual.means));
    return copy_colours(import, processor, "image_std", usual.deviations);
}

sb_status sb_check_processor_count(const sb_import *import, const json_t *object, const char *entry,
                                   uint32_t fallback, uint32_t wanted) {
    uint32_t count;
    SB_TRY(sb_import_count(import, object, entry, fallback, &count));
    return count == wanted
               ? SAMEBITS_OK
               : SB_FAIL(import->error, UNSUPPORTED, "%s: the processor's %s of %u is not the tower's %u",
                         sb_source_path(import->source), entry, count, wanted);
}

sb_status sb_import_axial_rope(const sb_import *import, double usual_base) {
    static const sb_import_setting type = {"rope_type", {"axial", "default"}};
    const json_t *entries = sb_json_member(import->config, "rope_parameters");
    double base;
    SB_TRY(sb_import_choose(import, entries, &type, NULL));
    SB_TRY(sb_import_real(import, entries, "rope_theta", usual_base, &base));
    return sb_import_set_real(import, "vision.rope.freq_base", base);
}

sb_status sb_import_tower_layers(const sb_import *import, const char *stem, const sb_import_tensor *rows) {
    for (uint32_t layer = 0; layer < sb_import_known(import, "vision.block_count"); layer++)
        SB_TRY(sb_import_tensors(import, sb_name_of("%s%u.", stem, layer).text,
                                 sb_name_of("v.blk.%u.", layer).text, rows));
    return SAMEBITS_OK;
}

sb_status sb_import_add(const sb_import *import, const char *name, sb_tensor tensor) {
    tensor.name = name;
    return sb_source_add_tensor(import->source, &tensor, import->error);
}

/* transformers 5 saves these settings inside those of the whole processor, and reads them there first. */
static sb_status import_with_processor(sb_import *import, sb_tower_importer *import_tower) {
    const char *folder = sb_source_path(import->source);
    json_t *whole = NULL, *own = NULL;
    sb_status status = sb_json_read(folder, "processor_config.json", SB_OPTIONAL, &whole, import->error);
    const json_t *nested = sb_json_member(whole, "image_processor");
    if (status == SAMEBITS_OK && !nested)
        status = sb_json_read(folder, PROCESSOR_FILE, SB_REQUIRED, &own, import->error);
    if (status == SAMEBITS_OK)
        status = sb_safetensors_read(import->source, folder, "model", &import->stored, import->error);
    if (status == SAMEBITS_OK)
        status = import_tower(import, nested ? nested : own);
    json_decref(whole);
    json_decref(own);
    return status;
}

static sb_status import_tower(sb_import *import) {
    const char *folder = sb_source_path(import->source);
    const char *named = json_string_value(json_object_get(import->whole_config, "model_type"));
    if (!(import->config = sb_json_member(import->whole_config, "vision_config")))
        return SB_FAIL(import->error, ARGUMENT, "%s has no vision tower", folder);
    for (size_t i = 0; named && i < SB_COUNT(types); i++)
        if (strcmp(named, types[i].model_type) == 0)
            return import_with_processor(import, types[i].import);
    return SB_FAIL(import->error, UNSUPPORTED, "%s: the vision tower of '%.64s' is not supported", folder,
                   named ? named : "");
}

sb_status sb_tower_source_read(sb_source *source, sb_error *error) {
    const char *path = sb_source_path(source);
    if (!sb_path_is_folder(path))
        return sb_gguf_read(source, error);
    sb_import import = {.source = source, .importer = &importer, .error = error};
    SB_TRY(sb_json_read(path, "config.json", SB_REQUIRED, &import.whole_config, error));
    const sb_status status = import_tower(&import);
    sb_names_free(&import.stored);
    json_decref(import.whole_config);
    return status;
}
