/* The config entries and the tensor names that transformers gives to Llama and to most decoders since. */
#ifndef SB_MODEL_IMPORT_DECODER_H
#define SB_MODEL_IMPORT_DECODER_H

#include "model/import/importer.h"

/* What transformers takes for entries that a config leaves out. */
typedef struct sb_decoder_defaults {
    uint32_t context;
    double epsilon;
    uint32_t key_heads;  /* 0: as many as heads */
    uint32_t head_width; /* 0: the width divided by the heads */
    sb_rope_dialect rope;
} sb_decoder_defaults;

/* Sets the keys of the context, the norms, the heads and RoPE. */
sb_status sb_import_decoder(sb_import *import, sb_decoder_defaults usual);

/* Does so for Qwen3-VL's text model, and adds the keys that its pictures need. */
sb_status sb_import_qwen3_vl(sb_import *import, sb_decoder_defaults usual);
extern const sb_import_multimodal sb_qwen3_vl_parts;

extern const sb_import_setting sb_decoder_settings[];
extern const sb_import_key sb_decoder_keys[];
extern const sb_import_tensor sb_decoder_tensors[];
extern const sb_import_tensor sb_less_one_decoder_tensors[]; /* whose norm is stored with one taken off */

/* These start an sb_importer, which then needs its names, its layers' tensors and `derive`. */
#define SB_DECODER_TABLES                                                                                    \
    .prefix = "model.", .layer_prefix = "layers.", .settings = sb_decoder_settings, .keys = sb_decoder_keys, \
    .tensors = sb_decoder_tensors

/* The parts of a layer, for `layer_tensors`. */
extern const sb_import_tensor sb_norm_tensors[], sb_attention_tensors[], sb_head_norm_tensors[],
    sb_mlp_tensors[];

#endif
