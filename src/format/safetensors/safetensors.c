#include "format/safetensors/safetensors.h"

#include "base/memory.h"
#include "base/model_folder.h"
#include "base/sizes.h"
#include "format/json/file.h"
#include "format/pytorch/checkpoint.h"
#include "format/reader.h"
#include "format/safetensors/quantized.h"
#include "format/value.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HEADER_BYTES 100000000 /* the format's own limit */

typedef struct extent {
    uint64_t begin, end;
} extent;

typedef struct reader {
    sb_source *source;
    sb_names *tensors;
    sb_error *error;
    bool is_pickled;  /* the folder has only PyTorch's own files */
    const char *path; /* from here on: of the file being read */
    sb_mapping file;
    size_t data_start;
    extent *extents; /* of the tensors so far */
    size_t extent_count;
} reader;

static sb_status damaged(const reader *in, const char *tensor, const char *part) {
    return SB_FAIL(in->error, FILE, "%s is damaged: the tensor %s has a wrong %s; download it again",
                   in->path, tensor, part);
}

static bool read_size(const json_t *array, size_t index, uint64_t *size) {
    const json_t *item = json_array_get(array, index);
    *size = (uint64_t)json_integer_value(item);
    return json_is_integer(item) && json_integer_value(item) >= 0;
}

/* A 3-D convolution has more dimensions than a tensor here, so the outermost ones are joined. */
static sb_status read_shape(const reader *in, const json_t *shape, sb_tensor *tensor) {
    if (!json_is_array(shape))
        return damaged(in, tensor->name, "shape");
    const size_t rank = json_array_size(shape), last = SB_COUNT(tensor->shape) - 1;
    if (rank > SB_COUNT(tensor->shape) + 1)
        return SB_FAIL(in->error, UNSUPPORTED,
                       "%s: the tensor %s has %zu dimensions; at most %zu are supported", in->path,
                       tensor->name, rank, SB_COUNT(tensor->shape) + 1);
    tensor->rank = (uint32_t)SB_MIN(rank, last + 1);
    for (size_t i = 0; i < rank; i++) {
        uint64_t size;
        if (!read_size(shape, rank - 1 - i, &size) || (i > last && size > UINT64_MAX / tensor->shape[last]))
            return damaged(in, tensor->name, "shape");
        tensor->shape[SB_MIN(i, last)] = i > last ? size * tensor->shape[last] : size;
        if (!size)
            return SB_FAIL(in->error, UNSUPPORTED, "%s: the tensor %s is empty, which is unsupported",
                           in->path, tensor->name);
    }
    return SAMEBITS_OK;
}

static sb_status locate(reader *in, const json_t *entry, sb_safetensor *stored) {
    sb_tensor *tensor = &stored->tensor;
    const json_t *offsets = json_object_get(entry, "data_offsets");
    uint64_t begin;
    uint64_t end;
    if (json_array_size(offsets) != 2 || !read_size(offsets, 0, &begin) || !read_size(offsets, 1, &end) ||
        begin > end)
        return damaged(in, tensor->name, "offset");
    if (end > in->file.size - in->data_start)
        return sb_fail_truncated(in->path, &in->file, tensor->name, in->error);
    in->extents[in->extent_count++] = (extent){begin, end};
    stored->bytes = (sb_text){(const char *)in->file.bytes + in->data_start + begin, end - begin};

    const sb_encoding *encoding = sb_encoding_named(stored->dtype);
    if (!encoding || !encoding->to_floats ||
        (begin == end && encoding == &sb_encoding_f8_e4m3)) /* ComfyUI's mark is empty. */
        return SAMEBITS_OK;
    uint64_t bytes;
    SB_TRY(read_shape(in, json_object_get(entry, "shape"), tensor));
    SB_TRY(sb_tensor_lay_out(in->path, tensor, encoding, &bytes, in->error));
    if (bytes != end - begin)
        return damaged(in, tensor->name, "size");
    tensor->matrix.data = in->file.bytes + in->data_start + begin;
    return SAMEBITS_OK;
}

static sb_status read_entry(reader *in, const char *name, const json_t *entry) {
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    if (!dtype)
        return damaged(in, name, "dtype");
    if (sb_names_find(in->tensors, name))
        return SB_FAIL(in->error, FILE, "%s repeats the tensor %s of another shard", in->path, name);
    sb_safetensor *stored = sb_source_allocate(in->source, sizeof *stored, in->error);
    SB_TRY_MEMORY(stored);
    stored->tensor.name = sb_source_copy_text(in->source, sb_text_of(name), in->error);
    stored->dtype = sb_source_copy_text(in->source, sb_text_of(dtype), in->error);
    SB_TRY_MEMORY(stored->tensor.name && stored->dtype);
    SB_TRY(locate(in, entry, stored));
    return sb_names_add(in->tensors, stored->tensor.name, stored, in->error);
}

static int by_place(const void *left, const void *right) {
    const extent *a = left, *b = right;
    return a->begin != b->begin ? SB_COMPARE(a->begin, b->begin) : SB_COMPARE(a->end, b->end);
}

/* The format allows no gap and no overlap, which also catches a header length that would shift every tensor.
 */
static bool tensors_fill_file(const reader *in) {
    uint64_t end = 0;
    qsort(in->extents, in->extent_count, sizeof *in->extents, by_place);
    for (size_t i = 0; i < in->extent_count; i++) {
        if (in->extents[i].begin != end)
            return false;
        end = in->extents[i].end;
    }
    return end == in->file.size - in->data_start;
}

static sb_status read_entries(reader *in, json_t *header) {
    const char *name;
    json_t *entry;
    in->extent_count = 0;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") != 0)
            SB_TRY(read_entry(in, name, entry));
    }
    const char *config =
        json_string_value(json_object_get(json_object_get(header, "__metadata__"), "lora_adapter_metadata"));
    if (config)
        SB_TRY(sb_source_set_text(in->source, SB_KEY_LORA_METADATA, config, in->error));
    if (!tensors_fill_file(in))
        return SB_FAIL(in->error, FILE,
                       "%s is damaged: its tensors overlap or do not fill it; download it again", in->path);
    return SAMEBITS_OK;
}

static sb_status read_path(reader *in, const char *path) {
    if (in->is_pickled)
        return sb_checkpoint_read(in->source, path, in->tensors, in->error);
    in->path = path;
    SB_TRY(sb_source_map(in->source, path, &in->file, in->error));
    uint64_t length = 0;
    memcpy(&length, in->file.bytes, SB_MIN(sizeof length, in->file.size));
    if (length > MAX_HEADER_BYTES && length < in->file.size)
        return SB_FAIL(in->error, FILE, "%s has a header of %zu bytes; the format allows at most %d",
                       in->path, (size_t)length, MAX_HEADER_BYTES);
    if (length == 0 || length > MAX_HEADER_BYTES)
        return sb_fail_wrong_kind(in->path, &in->file, "a safetensors file", in->error);
    in->data_start = sizeof length + length;
    if (in->data_start > in->file.size)
        return sb_fail_truncated(in->path, &in->file, "its header", in->error);
    json_auto_t *header = NULL;
    const sb_text text = {(const char *)in->file.bytes + sizeof length, length};
    SB_TRY(sb_json_parse(in->path, text, SB_JSON_UNIQUE_KEYS, &header, in->error));
    in->extents = sb_allocate(json_object_size(header), sizeof *in->extents, in->error);
    const sb_status status = in->extents ? read_entries(in, header) : SAMEBITS_ERROR_MEMORY;
    free(in->extents);
    return status;
}

/* A shard is read when the first of its tensors comes up. */
static sb_status read_shards(reader *in, const char *folder, const char *index_name, json_t *weight_map,
                             sb_names *shards) {
    const char *tensor;
    json_t *entry;
    if (!json_object_size(weight_map))
        return SB_FAIL(in->error, FILE, "%s: %s has no weight_map; download it again", folder, index_name);
    json_object_foreach(weight_map, tensor, entry) {
        const char *shard = json_string_value(entry);
        if (!shard || strchr(shard, '/'))
            return SB_FAIL(in->error, FILE, "%s: %s must name a file in this folder for %s", folder,
                           index_name, tensor);
        if (!sb_names_find(shards, shard)) {
            SB_TRY(sb_names_add(shards, shard, entry, in->error));
            SB_TRY(read_path(in, sb_join_path(folder, shard).text));
        }
        if (!sb_names_find(in->tensors, tensor))
            return SB_FAIL(in->error, FILE, "%s: the shard %s lacks the tensor %s; download it again", folder,
                           shard, tensor);
    }
    return SAMEBITS_OK;
}

static sb_status read_folder(reader *in, const char *folder, const char *stem) {
    char whole_name[64], index_name[64];
    snprintf(whole_name, sizeof whole_name, "%s.safetensors", stem);
    snprintf(index_name, sizeof index_name, "%s.safetensors.index.json", stem);
    in->is_pickled = strcmp(stem, "model") == 0 && !sb_folder_has(folder, whole_name) &&
                     !sb_folder_has(folder, index_name) &&
                     (sb_folder_has(folder, SB_PICKLED_WEIGHTS) || sb_folder_has(folder, SB_PICKLED_INDEX));
    if (in->is_pickled) {
        snprintf(whole_name, sizeof whole_name, SB_PICKLED_WEIGHTS);
        snprintf(index_name, sizeof index_name, SB_PICKLED_INDEX);
    }
    if (sb_folder_has(folder, whole_name))
        return read_path(in, sb_join_path(folder, whole_name).text);
    json_auto_t *index = NULL;
    SB_TRY(sb_json_read(folder, index_name, SB_OPTIONAL, &index, in->error));
    if (!index)
        return SB_FAIL(in->error, FILE, "%s has neither %s nor %s; save the weights as safetensors", folder,
                       whole_name, index_name);
    sb_names shards = {0};
    const sb_status status =
        read_shards(in, folder, index_name, json_object_get(index, "weight_map"), &shards);
    sb_names_free(&shards);
    return status;
}

sb_status sb_safetensors_read(sb_source *source, const char *folder, const char *stem, sb_names *tensors,
                              sb_error *error) {
    reader in = {.source = source, .tensors = tensors, .error = error};
    SB_TRY(folder ? read_folder(&in, folder, stem) : read_path(&in, sb_source_path(source)));
    return sb_attach_stored_scales(source, tensors, folder, error);
}

sb_status sb_safetensors_add(sb_source *source, const sb_names *tensors, sb_error *error) {
    for (size_t i = 0; i < tensors->count; i++) {
        const sb_safetensor *stored = sb_names_at(tensors, i);
        if (stored->is_side)
            continue;
        if (!stored->tensor.matrix.encoding)
            return SB_FAIL(
                error, UNSUPPORTED,
                "%s: the tensor %s has the unsupported dtype %s; supported: F32, F16, BF16, F8_E4M3",
                sb_source_path(source), stored->tensor.name, stored->dtype);
        SB_TRY(sb_source_add_tensor(source, &stored->tensor, error));
    }
    return SAMEBITS_OK;
}
