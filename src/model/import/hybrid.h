/* What the folders of Qwen's hybrids have in common: DeltaNet, gated attention and a shared expert. */
#ifndef SB_MODEL_IMPORT_HYBRID_H
#define SB_MODEL_IMPORT_HYBRID_H

#include "model/import/importer.h"

extern const sb_import_key sb_hybrid_keys[];
extern const sb_import_tensor sb_shared_expert_tensors[];
extern const sb_import_experts sb_hybrid_experts;

/* A folder may have the tensors of a multimodal one, with its whole config or only the text model's. */
extern const sb_import_multimodal sb_hybrid_whole, sb_hybrid_text;

typedef struct sb_hybrid_defaults {
    uint32_t key_heads;
    uint32_t experts, choices;  /* both 0 in a dense model */
    const char *attention_name; /* optional: layer_types may have it for full_attention */
} sb_hybrid_defaults;

/* Sets the keys that sb_hybrid_keys cannot. */
sb_status sb_import_hybrid(sb_import *import, sb_hybrid_defaults usual);

/* Adds the tensors of a layer's DeltaNet or attention. */
sb_status sb_import_hybrid_mixer(const sb_import *import, uint32_t layer, const char *stored_stem,
                                 const char *stem);

/* Returns the prefix of an MTP head that has this tensor, or NULL. Fine-tunes often drop the head, whatever
 * their config says. */
const char *sb_find_mtp(const sb_import *import, const char *tensor);

/* Adds the head as one more block after so many layers, with the tensors that are its family's `own`. */
sb_status sb_import_mtp(const sb_import *import, const char *prefix, uint32_t layers,
                        const sb_import_tensor *own);

#endif
