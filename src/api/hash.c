#include "api/hash.h"

#include "base/fpu.h"
#include "format/hash.h"
#include "task/generate/session.h"

/* A folder's source lacks the tokenizer's keys. Leaves NULL where there are no more. */
static sb_status import_more_keys(const sb_source *source, sb_import_scope scope, sb_source **keys,
                                  sb_error *error) {
    const char *folder = sb_source_folder(source);
    return folder && sb_folder_has_tokenizer(folder, scope) ? sb_import_keys(folder, scope, 0, keys, error)
                                                            : SAMEBITS_OK;
}

sb_status sb_file_hash(const sb_source *file, sb_import_scope scope, uint32_t threads, samebits_hash *hash,
                       sb_error *error) {
    sb_source *keys = NULL;
    sb_status status;
    SB_WITH_DEFAULT_FPU(status = import_more_keys(file, scope, &keys, error));
    if (status == SAMEBITS_OK)
        status = sb_source_hash(file, keys, threads, hash, error);
    sb_source_free(keys);
    status = sb_source_vouch_with_settings(file, status, error);
    if (status != SAMEBITS_OK)
        *hash = (samebits_hash){""};
    return status;
}

samebits_status samebits_file_hash(const samebits_file *file, uint32_t threads, samebits_hash *hash,
                                   samebits_error *error) {
    SB_NEED(file && hash, "a file and a place for the result", error);
    return sb_file_hash(file, SB_IMPORT_ALL_FILES, threads, hash, error);
}

samebits_status samebits_model_hash(samebits_model *model, samebits_hash *hash, samebits_error *error) {
    SB_NEED(model && hash, "a model and a place for the result", error);
    if (!model->hash.hex[0])
        SB_TRY(samebits_file_hash(model->source, model->device->threads, &model->hash, error));
    *hash = model->hash;
    return SAMEBITS_OK;
}

samebits_status samebits_model_vision_hash(samebits_model *model, samebits_hash *hash,
                                           samebits_error *error) {
    SB_NEED(model && hash, "a model and a place for the result", error);
    SB_TRY(sb_vision_check(model, error));
    sb_vision *vision = model->vision;
    *hash = vision->hash;
    if (!hash->hex[0])
        SB_TRY(sb_source_vouch(vision->source,
                               sb_source_hash(vision->source, NULL, model->device->threads, hash, error),
                               error));
    vision->hash = *hash;
    return SAMEBITS_OK;
}

bool samebits_model_lora_hash(const samebits_model *model, size_t index, samebits_hash *hash) {
    if (index < model->loras.count)
        *hash = model->loras.items[index].hash;
    return index < model->loras.count;
}

/* The fingerprint is the hash itself, unless the model sees, has adapters, states sampling, has the q8 cache
 * or reads its RoPE differently. */
samebits_status samebits_model_fingerprint(samebits_model *model, samebits_hash *fingerprint,
                                           samebits_error *error) {
    samebits_sampling sampling = {.size = sizeof sampling};
    SB_TRY(samebits_model_sampling(model, &sampling, error));
    SB_TRY(samebits_model_hash(model, fingerprint, error));
    const sb_rope_choice rope = model->text.positions.choice;
    samebits_hash tower = {""};
    if (sb_vision_check(model, NULL) == SAMEBITS_OK)
        SB_TRY(samebits_model_vision_hash(model, &tower, error));
    if (!tower.hex[0] && !model->loras.count && !sampling.stated && !model->suppressed.count &&
        !model->narrow_cache && sb_rope_is_as_first_released(rope))
        return SAMEBITS_OK;
    const size_t first = offsetof(samebits_sampling, stated),
                 end = offsetof(samebits_sampling, frequency_penalty) + sizeof(float);
    sb_sha256 state = sb_sha256_start();
    sb_sha256_add(&state, fingerprint->hex, sizeof fingerprint->hex);
    sb_sha256_add(&state, (const char *)&sampling + first, end - first);
    sb_sha256_add(&state, &rope, sizeof rope);
    sb_sha256_add(&state, tower.hex, strlen(tower.hex));
    sb_hash_loras(&model->loras, &state);
    for (size_t i = 0; i < model->suppressed.count; i++)
        sb_sha256_add(&state, &model->suppressed.items[i].token, sizeof(int32_t));
    if (model->narrow_cache)
        sb_sha256_add(&state, "q8", 2);
    *fingerprint = sb_digest_in_hex(sb_sha256_finish(&state));
    return SAMEBITS_OK;
}
