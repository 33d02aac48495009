#include "format/source.h"

#include "base/memory.h"
#include "base/os/output.h"
#include "base/sizes.h"
#include "format/model_files.h"
#include "format/names.h"
#include "format/reader.h"
#include "format/value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Rows and columns stay below this, so that rounding them up cannot overflow 32 bits. */

typedef struct allocation {
    struct allocation *next;
    max_align_t payload[];
} allocation;

typedef struct mapped_file {
    struct mapped_file *next;
    sb_mapping mapping;
    const char *path;
} mapped_file;

struct samebits_file {
    const char *path;
    bool is_folder;
    sb_mapping memory; /* the caller's bytes, which stand in for the file at `path` */
    uint64_t settings_stamp;
    const char *objection;
    sb_names values;
    sb_names tensors;
    allocation *allocations;
    mapped_file *files;
    sb_source *companion;
};

sb_status sb_source_create(const char *path, sb_source **source, sb_error *error) {
    SB_TRY_MEMORY(*source = sb_allocate(1, sizeof **source, error));
    (*source)->path = sb_source_copy_text(*source, sb_text_of(path), error);
    if ((*source)->path)
        return SAMEBITS_OK;
    sb_source_free(*source);
    *source = NULL;
    return SAMEBITS_ERROR_MEMORY;
}

static void free_one(sb_source *source) {
    if (!source)
        return;
    for (const mapped_file *file = source->files; file; file = file->next)
        sb_unmap_file(&file->mapping);
    while (source->allocations) {
        allocation *next = source->allocations->next;
        free(source->allocations);
        source->allocations = next;
    }
    sb_names_free(&source->values);
    sb_names_free(&source->tensors);
    free(source);
}

void sb_source_free(sb_source *source) {
    free_one(source ? source->companion : NULL);
    free_one(source);
}

sb_status sb_source_add_companion(sb_source *source, sb_source **companion, sb_error *error) {
    SB_TRY(sb_source_create(source->path, &source->companion, error));
    *companion = source->companion;
    return SAMEBITS_OK;
}

sb_source *sb_source_companion(const sb_source *source) {
    return source->companion;
}

const char *sb_source_path(const sb_source *source) {
    return source->path;
}

const char *sb_source_folder(const sb_source *source) {
    return source->is_folder ? source->path : NULL;
}

void sb_source_mark_folder(sb_source *source) {
    source->is_folder = true;
}

void sb_source_borrow(sb_source *source, const void *bytes, size_t size) {
    source->memory = (sb_mapping){.bytes = bytes, .size = size};
}

const sb_mapping *sb_source_memory(const sb_source *source) {
    return source->memory.bytes ? &source->memory : NULL;
}

const char *sb_source_objection(const sb_source *source) {
    return source->objection;
}

sb_status sb_source_object(sb_source *source, const char *message, sb_error *error) {
    source->objection = sb_source_copy_text(source, sb_text_of(message), error);
    return source->objection ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

void *sb_source_allocate(sb_source *source, size_t bytes, sb_error *error) {
    allocation *block = sb_allocate(1, SB_MIN(bytes, SIZE_MAX / 2) + sizeof *block, error);
    if (!block)
        return NULL;
    block->next = source->allocations;
    source->allocations = block;
    return block->payload;
}

static void *copy_bytes(sb_source *source, const void *bytes, size_t size, size_t padding, sb_error *error) {
    void *copy = sb_source_allocate(source, size + padding, error);
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

char *sb_source_copy_text(sb_source *source, sb_text text, sb_error *error) {
    return copy_bytes(source, text.bytes, text.length, 1, error);
}

static const sb_mapping *find_mapping(const sb_source *source, const char *path) {
    for (const mapped_file *file = source->files; file; file = file->next)
        if (strcmp(file->path, path) == 0)
            return &file->mapping;
    return sb_source_memory(source);
}

sb_status sb_source_map(sb_source *source, const char *path, sb_mapping *mapping, sb_error *error) {
    const sb_mapping *known = find_mapping(source, path);
    if (known) {
        *mapping = *known;
        return SAMEBITS_OK;
    }
    mapped_file *file = sb_source_allocate(source, sizeof *file, error);
    const char *name = sb_source_copy_text(source, sb_text_of(path), error);
    SB_TRY_MEMORY(file && name);
    SB_TRY(sb_map_file(path, mapping, error));
    *file = (mapped_file){source->files, *mapping, name};
    source->files = file;
    return SAMEBITS_OK;
}

/* ---- Its files, as others change them ---- */

sb_status sb_source_stamp_settings(sb_source *source, sb_error *error) {
    return sb_stamp_settings(source->path, &source->settings_stamp, error);
}

sb_status sb_source_vouch(const sb_source *source, sb_status status, sb_error *error) {
    for (const mapped_file *file = source->files; file; file = file->next)
        if (sb_mapping_changed(&file->mapping))
            return SB_FAIL(error, FILE,
                           "%s was overwritten, truncated or lost while in use; load the model again, and "
                           "replace a file in use by renaming another over it, as mv does",
                           file->path);
    return status;
}

sb_status sb_source_vouch_with_settings(const sb_source *source, sb_status status, sb_error *error) {
    SB_TRY(sb_source_vouch(source, status, error));
    uint64_t stamp = source->settings_stamp;
    if (source->is_folder)
        SB_TRY(sb_stamp_settings(source->path, &stamp, error));
    if (stamp != source->settings_stamp)
        return SB_FAIL(error, FILE,
                       "the tokenizer or the settings in %s were changed or moved while in use; load the "
                       "model again",
                       source->path);
    return SAMEBITS_OK;
}

sb_status sb_source_refuse_output(const sb_source *source, const char *output, sb_error *error) {
    sb_file_info existing;
    if (!sb_path_info(output, &existing))
        return SAMEBITS_OK;
    for (const mapped_file *file = source->files; file; file = file->next)
        if (sb_mapping_is_of(&file->mapping, &existing))
            return sb_output_fail_as_input(output, source->path, error);
    return source->is_folder ? sb_output_refuse_model(output, source->path, error) : SAMEBITS_OK;
}

/* ---- Values ---- */

sb_status sb_source_adopt(sb_source *source, const sb_value *value, sb_error *error) {
    sb_value *stored = sb_names_find(&source->values, value->key);
    if (stored) {
        *stored = *value;
        return SAMEBITS_OK;
    }
    stored = copy_bytes(source, value, sizeof *value, 0, error);
    return stored ? sb_names_add(&source->values, stored->key, stored, error) : SAMEBITS_ERROR_MEMORY;
}

static sb_text *copy_texts(sb_source *source, const sb_text *texts, size_t count, sb_error *error) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += texts[i].length;
    sb_text *copies = sb_source_allocate(source, count * sizeof *copies + total, error);
    if (!copies)
        return NULL;
    char *bytes = (char *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = (sb_text){bytes, texts[i].length};
        if (texts[i].length)
            memcpy(bytes, texts[i].bytes, texts[i].length);
        bytes += texts[i].length;
    }
    return copies;
}

sb_status sb_source_set(sb_source *source, const sb_value *value, sb_error *error) {
    sb_value copy = *value;
    copy.key = sb_source_copy_text(source, sb_text_of(value->key), error);
    if (value->type == SB_VALUE_TEXT)
        copy.items = copy_texts(source, value->items, value->count, error);
    else
        copy.items =
            copy_bytes(source, value->items, value->count * sb_value_item_size(value->type), 0, error);
    return copy.key && copy.items ? sb_source_adopt(source, &copy, error) : SAMEBITS_ERROR_MEMORY;
}

static sb_status set_one(sb_source *source, const char *key, sb_value_type type, const void *item,
                         sb_error *error) {
    return sb_source_set(source, &(sb_value){.key = key, .type = type, .count = 1, .items = item}, error);
}

sb_status sb_source_set_u32(sb_source *source, const char *key, uint32_t value, sb_error *error) {
    return set_one(source, key, SB_VALUE_U32, &value, error);
}

sb_status sb_source_set_f32(sb_source *source, const char *key, float value, sb_error *error) {
    return set_one(source, key, SB_VALUE_F32, &value, error);
}

sb_status sb_source_set_bool(sb_source *source, const char *key, bool value, sb_error *error) {
    const uint8_t byte = value;
    return set_one(source, key, SB_VALUE_BOOL, &byte, error);
}

sb_status sb_source_set_text(sb_source *source, const char *key, const char *text, sb_error *error) {
    const sb_text item = sb_text_of(text);
    return set_one(source, key, SB_VALUE_TEXT, &item, error);
}

const sb_value *sb_source_value(const sb_source *source, const char *key) {
    return sb_names_find(&source->values, key);
}

const sb_value *sb_source_value_at(const sb_source *source, size_t index) {
    return sb_names_at(&source->values, index);
}

/* ---- Tensors ---- */

sb_status sb_tensor_lay_out(const char *path, sb_tensor *tensor, const sb_encoding *encoding, uint64_t *bytes,
                            sb_error *error) {
    uint64_t rows = 1;
    for (size_t i = 0; i < SB_COUNT(tensor->shape); i++) {
        if (i >= tensor->rank)
            tensor->shape[i] = 1;
        rows *= i ? tensor->shape[i] : 1;
        if (tensor->shape[i] == 0 || tensor->shape[i] > SB_MAX_EXTENT || rows > SB_MAX_EXTENT)
            return SB_FAIL(error, FILE, "%s is damaged: the tensor %s has a dimension of %" PRIu64, path,
                           tensor->name, tensor->shape[i]);
    }
    const uint32_t columns = (uint32_t)tensor->shape[0];
    if (columns % encoding->block_weights)
        return SB_FAIL(error, FILE,
                       "%s is damaged: the tensor %s has rows of %u weights, but %s needs a multiple of %u",
                       path, tensor->name, columns, encoding->name, encoding->block_weights);
    tensor->matrix = sb_matrix_of(encoding, (uint32_t)rows, columns, NULL);
    tensor->matrix.mapped = true;
    *bytes = rows * sb_row_bytes(encoding, columns);
    return SAMEBITS_OK;
}

sb_status sb_source_add_tensor(sb_source *source, const sb_tensor *tensor, sb_error *error) {
    if (sb_source_tensor(source, tensor->name))
        return SB_FAIL(error, FILE, "%s is damaged: the tensor %s appears twice", source->path, tensor->name);
    sb_tensor *copy = copy_bytes(source, tensor, sizeof *tensor, 0, error);
    SB_TRY_MEMORY(copy);
    /* Evicting pages of the caller's memory would erase them. */
    copy->matrix.mapped &= !sb_source_memory(source);
    for (size_t i = tensor->rank; i < SB_COUNT(copy->shape); i++)
        copy->shape[i] = 1;
    copy->matrix.tensor = copy->name = sb_source_copy_text(source, sb_text_of(tensor->name), error);
    return copy->name ? sb_names_add(&source->tensors, copy->name, copy, error) : SAMEBITS_ERROR_MEMORY;
}

const sb_tensor *sb_source_tensor(const sb_source *source, const char *name) {
    return sb_names_find(&source->tensors, name);
}

const sb_tensor *sb_source_tensor_at(const sb_source *source, size_t index) {
    return sb_names_at(&source->tensors, index);
}
