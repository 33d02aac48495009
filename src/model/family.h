/* A family of text models that share one forward pass. */
#ifndef SB_MODEL_FAMILY_H
#define SB_MODEL_FAMILY_H

#include "model/reader.h"

struct sb_family {
    const char *architecture; /* GGUF's name for it */
    void (*read)(sb_reader *reader, sb_text_model *model);
    /* Returns the logits. NULL in an encoder. */
    sb_id (*record)(const sb_text_model *model, sb_builder *builder);
    /* Returns the last layer's normalised rows, to be pooled. NULL where no model embeds texts. */
    sb_id (*record_states)(const sb_text_model *model, sb_builder *builder);
};

/* The rows that the last layer of a relative of Llama gives, before the last norm. */
sb_id sb_llama_record_layers(const sb_text_model *model, sb_builder *builder);

#define SB_FAMILIES(X) X(llama) X(qwen2) X(qwen3) X(qwen3moe) X(phi3) X(gemma3) X(gpt2) X(bert) X(nomic_bert)

#define SB_DECLARE_FAMILY(name) extern const sb_family sb_family_##name;
SB_FAMILIES(SB_DECLARE_FAMILY)
#undef SB_DECLARE_FAMILY

#endif
