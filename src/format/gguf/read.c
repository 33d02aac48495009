/* Reads a GGUF file and its shards, and checks every size and offset in them. */
#include "format/gguf/gguf.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "format/names.h"
#include "format/reader.h"
#include "format/scales.h"
#include "format/value.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHARD_SUFFIX "-%05u-of-%05u.gguf"

typedef struct stored_tensor {
    sb_tensor tensor;
    uint64_t offset;
    uint64_t bytes;
    bool is_side; /* shown as a part of another tensor */
} stored_tensor;

typedef struct reader {
    sb_source *source;
    sb_names stored; /* of all shards, since a split may part a tensor from its side tensor */
    sb_error *error;
    const char *path; /* from here on: of the shard being read */
    sb_mapping file;
    size_t position;
} reader;

/* ---- Fields ---- */

static sb_status expect_room(const reader *in, uint64_t count, size_t size) {
    if (count > (in->file.size - in->position) / size)
        return sb_fail_truncated(in->path, &in->file, "its header", in->error);
    return SAMEBITS_OK;
}

static sb_status take(reader *in, uint64_t count, size_t size, const void **items) {
    SB_TRY(expect_room(in, count, size));
    *items = in->file.bytes + in->position;
    in->position += count * size;
    return SAMEBITS_OK;
}

static sb_status read_number(reader *in, void *number, size_t size) {
    const void *bytes;
    SB_TRY(take(in, 1, size, &bytes));
    memcpy(number, bytes, size);
    return SAMEBITS_OK;
}

static sb_status read_text(reader *in, sb_text *text) {
    uint64_t length;
    const void *bytes;
    SB_TRY(read_number(in, &length, sizeof length));
    SB_TRY(take(in, length, 1, &bytes));
    *text = (sb_text){bytes, length};
    return SAMEBITS_OK;
}

static sb_status read_name(reader *in, const char **name) {
    const size_t start = in->position;
    sb_text text;
    SB_TRY(read_text(in, &text));
    bool readable = text.length > 0 && text.length <= UINT16_MAX;
    for (size_t i = 0; readable && i < text.length; i++)
        readable = (uint8_t)text.bytes[i] >= ' ';
    if (!readable)
        return SB_FAIL(in->error, FILE, "%s is damaged: there is no name at byte %zu; download it again",
                       in->path, start);
    *name = sb_source_copy_text(in->source, text, in->error);
    return *name ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

/* ---- Metadata ---- */

static sb_status read_version(reader *in) {
    const size_t magic_size = sizeof SB_GGUF_MAGIC - 1;
    const void *magic;
    uint32_t version;
    if (memcmp(in->file.bytes, SB_GGUF_MAGIC, SB_MIN(in->file.size, magic_size)) != 0)
        return sb_fail_wrong_kind(in->path, &in->file, "a GGUF file", in->error);
    SB_TRY(take(in, magic_size, 1, &magic));
    SB_TRY(read_number(in, &version, sizeof version));
    if (version && (version & 0xffffffU) == 0)
        return SB_FAIL(in->error, UNSUPPORTED, "%s is a big-endian GGUF file; get the little-endian one",
                       in->path);
    if (version < 2 || version > SB_GGUF_VERSION)
        return SB_FAIL(in->error, UNSUPPORTED, "%s has the unsupported GGUF version %u; supported: 2, 3",
                       in->path, version);
    return SAMEBITS_OK;
}

static sb_status read_items(reader *in, sb_value *value) {
    if (value->type != SB_VALUE_TEXT)
        return take(in, value->count, sb_value_item_size(value->type), &value->items);
    SB_TRY(expect_room(in, value->count, sizeof(uint64_t)));
    sb_text *texts = sb_source_allocate(in->source, value->count * sizeof *texts, in->error);
    SB_TRY_MEMORY(texts);
    value->items = texts;
    for (size_t i = 0; i < value->count; i++)
        SB_TRY(read_text(in, &texts[i]));
    return SAMEBITS_OK;
}

static sb_status check_flags(const reader *in, const sb_value *value) {
    const uint8_t *flags = value->items;
    for (size_t i = 0; value->type == SB_VALUE_BOOL && i < value->count; i++)
        if (flags[i] > 1)
            return SB_FAIL(in->error, FILE,
                           "%s is damaged: the key %s holds %u, which is neither true nor false", in->path,
                           value->key, flags[i]);
    return SAMEBITS_OK;
}

static sb_status read_value(reader *in, sb_source *metadata) {
    sb_value value = {0};
    uint32_t type;
    uint64_t count = 1;
    SB_TRY(read_name(in, &value.key));
    SB_TRY(read_number(in, &type, sizeof type));
    value.is_array = type == SB_GGUF_ARRAY;
    if (value.is_array) {
        SB_TRY(read_number(in, &type, sizeof type));
        SB_TRY(read_number(in, &count, sizeof count));
    }
    if (type == SB_GGUF_ARRAY)
        return SB_FAIL(in->error, UNSUPPORTED, "%s: the key %s holds nested arrays, which are unsupported",
                       in->path, value.key);
    if (!sb_value_item_size(type))
        return SB_FAIL(in->error, FILE, "%s is damaged: the key %s has the unknown type %u", in->path,
                       value.key, type);
    if (sb_source_value(metadata, value.key))
        return SB_FAIL(in->error, FILE, "%s is damaged: the key %s appears twice", in->path, value.key);
    value.type = (sb_value_type)type;
    value.count = (size_t)SB_MIN(count, SIZE_MAX);
    SB_TRY(read_items(in, &value));
    SB_TRY(check_flags(in, &value));
    /* A copy, so that tokenizers and templates stay as they are if the file is written to. */
    return sb_source_set(metadata, &value, in->error);
}

static sb_status check_format_version(const reader *in, const sb_source *metadata) {
    uint32_t version = SB_FORMAT_VERSION;
    SB_TRY(sb_source_u32(metadata, SB_FORMAT_VERSION_KEY, SB_OPTIONAL, &version, in->error));
    if (version > SB_FORMAT_VERSION)
        return SB_FAIL(in->error, UNSUPPORTED,
                       "%s has %s %u, but this library reads up to %d; use a newer samebits", in->path,
                       SB_FORMAT_VERSION_KEY, version, SB_FORMAT_VERSION);
    return SAMEBITS_OK;
}

static sb_status read_alignment(const reader *in, const sb_source *metadata, uint32_t *alignment) {
    *alignment = SB_GGUF_ALIGNMENT;
    SB_TRY(sb_source_u32(metadata, "general.alignment", SB_OPTIONAL, alignment, in->error));
    /* The format asks for a multiple of 8, and llama.cpp for a power of two. */
    if (*alignment == 0 || (*alignment % 8 && *alignment & (*alignment - 1)))
        return SB_FAIL(in->error, FILE, "%s is damaged: general.alignment is %u, not a power of two",
                       in->path, *alignment);
    return SAMEBITS_OK;
}

/* ---- Tensors ---- */

static sb_status read_tensor(reader *in) {
    stored_tensor *stored = sb_source_allocate(in->source, sizeof *stored, in->error);
    SB_TRY_MEMORY(stored);
    sb_tensor *tensor = &stored->tensor;
    SB_TRY(read_name(in, &tensor->name));
    SB_TRY(read_number(in, &tensor->rank, sizeof tensor->rank));
    if (tensor->rank > SB_COUNT(tensor->shape))
        return SB_FAIL(in->error, FILE, "%s is damaged: the tensor %s has %u dimensions", in->path,
                       tensor->name, tensor->rank);
    for (uint32_t i = 0; i < tensor->rank; i++)
        SB_TRY(read_number(in, &tensor->shape[i], sizeof tensor->shape[i]));
    uint32_t type;
    const sb_encoding *encoding;
    SB_TRY(read_number(in, &type, sizeof type));
    SB_TRY(read_number(in, &stored->offset, sizeof stored->offset));
    SB_TRY(sb_gguf_encoding(in->path, tensor->name, type, &encoding, in->error));
    SB_TRY(sb_tensor_lay_out(in->path, tensor, encoding, &stored->bytes, in->error));
    if (sb_names_find(&in->stored, tensor->name))
        return SB_FAIL(in->error, FILE, "%s is damaged: the tensor %s appears twice", in->path, tensor->name);
    return sb_names_add(&in->stored, tensor->name, stored, in->error);
}

static sb_status place_tensor(const reader *in, stored_tensor *stored, uint32_t alignment) {
    const size_t start = SB_MIN(SB_ROUND_UP(in->position, alignment), in->file.size);
    const size_t room = in->file.size - start;
    if (stored->offset % alignment)
        return SB_FAIL(in->error, FILE, "%s is damaged: the tensor %s is not aligned to %u bytes", in->path,
                       stored->tensor.name, alignment);
    if (stored->offset > room || stored->bytes > room - stored->offset)
        return sb_fail_truncated(in->path, &in->file, stored->tensor.name, in->error);
    stored->tensor.matrix.data = in->file.bytes + start + stored->offset;
    return SAMEBITS_OK;
}

static int by_offset(const void *left, const void *right) {
    const uint64_t a = ((const stored_tensor *)left)->offset;
    const uint64_t b = ((const stored_tensor *)right)->offset;
    return SB_COMPARE(a, b);
}

/* GGUF has no checksum, so an overlap is the only sign of a damaged offset, shape or type. */
static sb_status check_overlaps(const reader *in, size_t first) {
    const size_t count = in->stored.count - first;
    stored_tensor *sorted = sb_allocate(count, sizeof *sorted, in->error);
    SB_TRY_MEMORY(sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = *(const stored_tensor *)sb_names_at(&in->stored, first + i);
    qsort(sorted, count, sizeof *sorted, by_offset);
    sb_status status = SAMEBITS_OK;
    for (size_t i = 1; i < count && status == SAMEBITS_OK; i++)
        if (sorted[i - 1].offset + sorted[i - 1].bytes > sorted[i].offset)
            status = SB_FAIL(in->error, FILE, "%s is damaged: the tensors %s and %s overlap", in->path,
                             sorted[i - 1].tensor.name, sorted[i].tensor.name);
    free(sorted);
    return status;
}

static bool fills_file(const reader *in, size_t first, uint32_t alignment) {
    uint64_t end = 0;
    for (size_t i = first; i < in->stored.count; i++) {
        const stored_tensor *stored = sb_names_at(&in->stored, i);
        if (stored->offset % alignment)
            return false;
        end = SB_MAX(end, stored->offset + stored->bytes);
    }
    end += SB_ROUND_UP(in->position, alignment);
    return in->file.size == end || in->file.size == SB_ROUND_UP(end, alignment);
}

static sb_status choose_alignment(const reader *in, const sb_source *metadata, size_t first,
                                  uint32_t *alignment) {
    SB_TRY(read_alignment(in, metadata, alignment));
    if (sb_source_value(metadata, "general.alignment") || fills_file(in, first, *alignment))
        return SAMEBITS_OK;
    /* The gguf package aligns all shards alike but says so only in the first. Their sizes give it away. */
    uint32_t inherited;
    SB_TRY(read_alignment(in, in->source, &inherited));
    if (fills_file(in, first, inherited))
        *alignment = inherited;
    return SAMEBITS_OK;
}

/* Reads the header of the file at the path of `metadata`, which gets its keys. */
static sb_status read_header(reader *in, sb_source *metadata) {
    uint64_t tensor_count;
    uint64_t value_count;
    in->path = sb_source_path(metadata);
    in->position = 0;
    SB_TRY(sb_source_map(in->source, in->path, &in->file, in->error));
    SB_TRY(read_version(in));
    SB_TRY(read_number(in, &tensor_count, sizeof tensor_count));
    SB_TRY(read_number(in, &value_count, sizeof value_count));
    for (uint64_t i = 0; i < value_count; i++)
        SB_TRY(read_value(in, metadata));
    SB_TRY(check_format_version(in, metadata));
    for (uint64_t i = 0; i < tensor_count; i++)
        SB_TRY(read_tensor(in));
    return SAMEBITS_OK;
}

static sb_status read_file(reader *in, sb_source *metadata) {
    uint32_t alignment;
    const size_t first = in->stored.count;
    SB_TRY(read_header(in, metadata));
    SB_TRY(choose_alignment(in, metadata, first, &alignment));
    for (size_t i = first; i < in->stored.count; i++)
        SB_TRY(place_tensor(in, sb_names_at(&in->stored, i), alignment));
    return check_overlaps(in, first);
}

/* Gives NULL if there is no such tensor. */
static stored_tensor *claim_side(const reader *in, const char *tensor, const char *kind) {
    char name[SB_GGUF_MAX_NAME];
    stored_tensor *side = sb_gguf_side_name(tensor, kind, name) ? sb_names_find(&in->stored, name) : NULL;
    if (side)
        side->is_side = true;
    return side;
}

/* Leaves `halves` alone if there is no such tensor. */
static sb_status attach_side(const reader *in, const char *tensor, const char *kind, uint32_t count,
                             const uint8_t **halves) {
    const stored_tensor *side = claim_side(in, tensor, kind);
    if (!side)
        return SAMEBITS_OK;
    if (side->tensor.matrix.encoding != &sb_encoding_f16 || side->bytes != count * sizeof(uint16_t))
        return SB_FAIL(in->error, FILE, "%s is damaged: the tensor %s must hold %u F16 values",
                       sb_source_path(in->source), side->tensor.name, count);
    *halves = side->tensor.matrix.data;
    return SAMEBITS_OK;
}

static sb_status attach_scales(const reader *in, sb_tensor *tensor) {
    sb_matrix *matrix = &tensor->matrix;
    SB_TRY(attach_side(in, tensor->name, SB_GGUF_ROW_SCALE, matrix->rows, &matrix->row_scales));
    SB_TRY(attach_side(in, tensor->name, SB_GGUF_COLUMN_SCALE, matrix->columns, &matrix->column_scales));
    if (!matrix->row_scales)
        return SB_FAIL(
            in->error, UNSUPPORTED,
            "%s: the tensor %s is I8, which is supported only as q8_row or q8_2f, with a row_scale tensor",
            sb_source_path(in->source), tensor->name);
    if (matrix->column_scales)
        matrix->encoding = &sb_encoding_q8_2f;
    return SAMEBITS_OK;
}

/* Activations have our own scales, so those that were calibrated for them go unused. */
static sb_status attach_outer_scales(const reader *in, sb_scale_map **map, sb_tensor *tensor) {
    if (!*map)
        SB_TRY_MEMORY(*map = sb_create_scale_map(in->source, in->stored.count, in->error));
    claim_side(in, tensor->name, "input_scale");
    const stored_tensor *side = claim_side(in, tensor->name, "scale");
    tensor->matrix.scales = *map;
    return side ? sb_attach_scales(in->source, *map, tensor, &side->tensor, in->error) : SAMEBITS_OK;
}

static sb_status present_tensors(const reader *in) {
    sb_scale_map *map = NULL;
    for (size_t i = 0; i < in->stored.count; i++) {
        stored_tensor *stored = sb_names_at(&in->stored, i);
        if (sb_takes_scales(stored->tensor.matrix.encoding))
            SB_TRY(attach_outer_scales(in, &map, &stored->tensor));
        if (SB_HAS(stored->tensor.matrix.encoding->layout, SB_ROW_SCALES))
            SB_TRY(attach_scales(in, &stored->tensor));
    }
    if (map)
        sb_finish_scale_map(map);
    for (size_t i = 0; i < in->stored.count; i++) {
        const stored_tensor *stored = sb_names_at(&in->stored, i);
        if (!stored->is_side)
            SB_TRY(sb_source_add_tensor(in->source, &stored->tensor, in->error));
    }
    return SAMEBITS_OK;
}

/* ---- Shards ---- */

typedef struct shard_id {
    uint32_t index;
    uint32_t count;
} shard_id;

static sb_status read_shard_id(const sb_source *metadata, shard_id *id, sb_error *error) {
    *id = (shard_id){0, 1};
    SB_TRY(sb_source_u32(metadata, "split.no", SB_OPTIONAL, &id->index, error));
    return sb_source_u32(metadata, "split.count", SB_OPTIONAL, &id->count, error);
}

static sb_status name_sibling(const reader *in, shard_id opened, uint32_t index, const char **sibling) {
    const char *path = sb_source_path(in->source);
    const size_t length = strlen(path);
    char suffix[32];
    const size_t suffix_length =
        (size_t)snprintf(suffix, sizeof suffix, SHARD_SUFFIX, opened.index + 1, opened.count);
    if (length < suffix_length || strcmp(path + length - suffix_length, suffix) != 0)
        return SB_FAIL(in->error, FILE, "%s is shard %u of %u, so its name must end in %s to find the others",
                       path, opened.index + 1, opened.count, suffix);
    char *name = sb_source_copy_text(in->source, (sb_text){path, length}, in->error);
    SB_TRY_MEMORY(name);
    snprintf(name + length - suffix_length, suffix_length + 1, SHARD_SUFFIX, index + 1, opened.count);
    *sibling = name;
    return SAMEBITS_OK;
}

static sb_status read_later_shard(reader *in, const char *path, shard_id expected) {
    if (!sb_path_is_present(path))
        return SB_FAIL(in->error, FILE, "the shard %s is missing; put all %u shards in one folder", path,
                       expected.count);
    sb_source *metadata;
    shard_id id;
    SB_TRY(sb_source_create(path, &metadata, in->error));
    sb_status status = read_file(in, metadata);
    if (status == SAMEBITS_OK)
        status = read_shard_id(metadata, &id, in->error);
    sb_source_free(metadata);
    SB_TRY(status);
    if (id.index != expected.index || id.count != expected.count)
        return SB_FAIL(in->error, FILE, "%s holds shard %u of %u, despite its name; download it again", path,
                       id.index + 1, id.count);
    return SAMEBITS_OK;
}

static sb_status read_other_shards(reader *in) {
    shard_id opened;
    const char *path;
    SB_TRY(read_shard_id(in->source, &opened, in->error));
    /* A file that llama.cpp merged from shards keeps the keys, with a count of 0. */
    if (opened.count <= 1)
        return SAMEBITS_OK;
    if (sb_source_memory(in->source))
        return SB_FAIL(in->error, UNSUPPORTED, "%s is shard %u of %u; open the first shard by its path",
                       in->path, opened.index + 1, opened.count);
    if (opened.index != 0) {
        SB_TRY(name_sibling(in, opened, 0, &path));
        return SB_FAIL(in->error, FILE, "%s is not the first shard; pass %s", in->path, path);
    }
    for (uint32_t i = 1; i < opened.count; i++) {
        SB_TRY(name_sibling(in, opened, i, &path));
        SB_TRY(read_later_shard(in, path, (shard_id){i, opened.count}));
    }
    uint32_t expected = (uint32_t)in->stored.count;
    SB_TRY(sb_source_u32(in->source, "split.tensors.count", SB_OPTIONAL, &expected, in->error));
    if (expected != in->stored.count)
        return SB_FAIL(in->error, FILE, "the shards of %s hold %zu tensors, not %u; download them again",
                       sb_source_path(in->source), in->stored.count, expected);
    return SAMEBITS_OK;
}

static sb_status read_all(reader *in) {
    SB_TRY(read_file(in, in->source));
    SB_TRY(read_other_shards(in));
    return present_tensors(in);
}

sb_status sb_gguf_read(sb_source *source, sb_error *error) {
    reader in = {.source = source, .error = error};
    const sb_status status = read_all(&in);
    sb_names_free(&in.stored);
    return status;
}

sb_status sb_gguf_read_keys(sb_source *source, sb_error *error) {
    reader in = {.source = source, .error = error};
    const sb_status status = read_header(&in, source);
    sb_names_free(&in.stored);
    return status;
}
