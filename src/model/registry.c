/* The list of families, and how a model finds its own. */
#include "base/os/file.h"
#include "base/sizes.h"
#include "format/gguf/gguf.h"
#include "format/reader.h"
#include "model/family.h"

/* Each NAME stands for the descriptor sb_family_NAME. Messages list them in this order. */
#define FAMILIES(X)                                                                                          \
    X(llama)                                                                                                 \
    X(mistral)                                                                                               \
    X(mixtral)                                                                                               \
    X(qwen2)                                                                                                 \
    X(qwen3)                                                                                                 \
    X(qwen3_moe)                                                                                             \
    X(qwen3_vl)                                                                                              \
    X(qwen3_vl_moe)                                                                                          \
    X(qwen3_5)                                                                                               \
    X(qwen3_5_moe)                                                                                           \
    X(qwen4)                                                                                                 \
    X(phi3)                                                                                                  \
    X(gemma3)                                                                                                \
    X(gemma4)                                                                                                \
    X(gpt_oss)                                                                                               \
    X(deepseek2)                                                                                             \
    X(kimi)                                                                                                  \
    X(smollm3)                                                                                               \
    X(smolvlm)                                                                                               \
    X(gpt2)                                                                                                  \
    X(bert)                                                                                                  \
    X(mpnet)                                                                                                 \
    X(modern_bert)                                                                                           \
    X(gemma_embedding)                                                                                       \
    X(nomic_bert)                                                                                            \
    X(whisper)                                                                                               \
    X(parakeet)                                                                                              \
    X(gigaam)                                                                                                \
    X(z_image)

#define DECLARE(name) extern const sb_family sb_family_##name;
#define ADDRESS(name) &sb_family_##name,
FAMILIES(DECLARE)
static const sb_family *const families[] = {FAMILIES(ADDRESS)};

const sb_family *sb_family_at(size_t index) {
    return index < SB_COUNT(families) ? families[index] : NULL;
}

const sb_family *sb_family_named(sb_text architecture) {
    for (size_t i = 0; i < SB_COUNT(families); i++)
        if (families[i]->architecture && sb_text_equals(architecture, families[i]->architecture))
            return families[i];
    return NULL;
}

sb_text sb_architecture_of(const sb_source *source) {
    sb_text architecture = sb_text_of("");
    sb_source_text(source, "general.architecture", SB_OPTIONAL, &architecture, NULL);
    return architecture;
}

const sb_family *sb_family_of(const sb_source *source) {
    const sb_family *family = sb_family_named(sb_architecture_of(source));
    for (size_t i = 0; i < SB_COUNT(families) && !family; i++)
        if (families[i]->recognize && families[i]->recognize(source) != SAMEBITS_KIND_UNKNOWN)
            family = families[i];
    return family;
}

sb_status sb_source_read(sb_source *source, sb_error *error) {
    const char *path = sb_source_path(source);
    const bool is_folder = !sb_source_memory(source) && sb_path_is_folder(path);
    sb_mapping file;
    if (!is_folder)
        SB_TRY(sb_source_map(source, path, &file, error));
    for (size_t i = 0; i < SB_COUNT(families); i++)
        if (families[i]->claims && families[i]->claims(source, is_folder ? NULL : &file))
            return families[i]->open(source, error);
    if (is_folder)
        return sb_import_folder(source, error);
    SB_TRY(sb_gguf_read(source, error));
    const sb_family *family = sb_family_of(source);
    return family && family->complete_keys ? family->complete_keys(source, error) : SAMEBITS_OK;
}
