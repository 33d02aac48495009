/* Shows a folder's vision tower as the mmproj file that llama.cpp's converter would make of it, with some
 * more keys for the settings that such a file loses. */
#ifndef SB_MODEL_VISION_IMPORT_H
#define SB_MODEL_VISION_IMPORT_H

#include "model/import/importer.h"
#include "model/vision/tower.h"

/* The import's config is the tower's, and `processor` has the image processor's settings. */
typedef sb_status sb_tower_importer(const sb_import *import, const json_t *processor);

sb_tower_importer sb_import_idefics3_tower, sb_import_gemma3_tower, sb_import_qwen3_vl_tower,
    sb_import_qwen3_5_tower, sb_import_gemma4_tower, sb_import_gemma4_unified_tower;

sb_status sb_import_tower_keys(const sb_import *import, const sb_tower_kind *kind, const sb_import_key *keys);

/* What a kind of processor takes for the settings that its file leaves out. */
typedef struct sb_usual_colours {
    bool is_normalized;
    float means[3], deviations[3];
} sb_usual_colours;

/* Checks the processor's settings, and takes its filter and its colours. */
sb_status sb_import_processor(const sb_import *import, const json_t *processor, const sb_tower_kind *kind,
                              const sb_import_setting *settings, sb_usual_colours usual);

/* Refuses a processor in which this entry is not the tower's number. */
sb_status sb_check_processor_count(const sb_import *import, const json_t *object, const char *entry,
                                   uint32_t fallback, uint32_t wanted);

sb_status sb_import_axial_rope(const sb_import *import, double usual_base);

/* Adds each layer's tensors. `stem` goes before a layer's number. */
sb_status sb_import_tower_layers(const sb_import *import, const char *stem, const sb_import_tensor *rows);

sb_status sb_import_add(const sb_import *import, const char *name, sb_tensor tensor);

#endif
