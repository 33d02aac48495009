/* One view of a model's metadata and tensors, in GGUF's terms, whatever files they came from. */
#ifndef SB_FORMAT_SOURCE_H
#define SB_FORMAT_SOURCE_H

#include "base/text.h"
#include "quant/matrix.h"
#include "samebits/file.h"

/* The numbers are those of GGUF. */
typedef enum sb_value_type {
    SB_VALUE_U8 = 0,
    SB_VALUE_I8 = 1,
    SB_VALUE_U16 = 2,
    SB_VALUE_I16 = 3,
    SB_VALUE_U32 = 4,
    SB_VALUE_I32 = 5,
    SB_VALUE_F32 = 6,
    SB_VALUE_BOOL = 7,
    SB_VALUE_TEXT = 8,
    SB_VALUE_U64 = 10,
    SB_VALUE_I64 = 11,
    SB_VALUE_F64 = 12
} sb_value_type;

typedef struct sb_value {
    const char *key;
    sb_value_type type;
    bool is_array;
    size_t count;      /* 1 unless an array */
    const void *items; /* sb_text for texts; else numbers, perhaps unaligned */
} sb_value;

#define SB_MAX_EXTENT (UINT64_C(1) << 30) /* of a tensor's rows, and of its columns */

typedef struct sb_tensor {
    const char *name;
    uint32_t rank;
    uint64_t shape[4]; /* the length of a row first */
    sb_matrix matrix;  /* all outer dimensions as rows */
} sb_tensor;

/* This is the public samebits_file. */
typedef struct samebits_file sb_source;

/* `path` is what messages call it. */
sb_status sb_source_create(const char *path, sb_source **source, sb_error *error);
void sb_source_free(sb_source *source);
const char *sb_source_path(const sb_source *source);

/* Gives the Hugging Face folder that the source was read from, or NULL. */
const char *sb_source_folder(const sb_source *source);

/* Gives the vision tower that a synthetic model owns, or NULL. */
sb_source *sb_source_companion(const sb_source *source);

/* Gives `status`, the outcome of work that read the tensors, unless one of their files has been written to
 * since it was opened. Call it after such work, and before any result is given out. */
sb_status sb_source_vouch(const sb_source *source, sb_status status, sb_error *error);

/* Vouches likewise for work that read a folder's settings again, by comparing them with the stamp that
 * sb_source_stamp_settings took. */
sb_status sb_source_vouch_with_settings(const sb_source *source, sb_status status, sb_error *error);
sb_status sb_source_stamp_settings(sb_source *source, sb_error *error);

/* Fails if writing to that path would destroy one of the model's files. */
sb_status sb_source_refuse_output(const sb_source *source, const char *output, sb_error *error);

/* Gives the reason why the folder must not start new work, or NULL; see model/unapplied.h. */
const char *sb_source_objection(const sb_source *source);

/* Gives zeroed memory that lives as long as the source. */
void *sb_source_allocate(sb_source *source, size_t bytes, sb_error *error);

/* These copy the key, the items and the name, but not a tensor's data. A value replaces one of its key. */
sb_status sb_source_set(sb_source *source, const sb_value *value, sb_error *error);
sb_status sb_source_set_u32(sb_source *source, const char *key, uint32_t value, sb_error *error);
sb_status sb_source_set_f32(sb_source *source, const char *key, float value, sb_error *error);
sb_status sb_source_set_bool(sb_source *source, const char *key, bool value, sb_error *error);
sb_status sb_source_set_text(sb_source *source, const char *key, const char *text, sb_error *error);
sb_status sb_source_add_tensor(sb_source *source, const sb_tensor *tensor, sb_error *error);

/* These give NULL where there is none. */
const sb_value *sb_source_value(const sb_source *source, const char *key);
const sb_value *sb_source_value_at(const sb_source *source, size_t index);
const sb_tensor *sb_source_tensor(const sb_source *source, const char *name);
const sb_tensor *sb_source_tensor_at(const sb_source *source, size_t index);

typedef enum sb_need { SB_OPTIONAL, SB_REQUIRED } sb_need;

/* A missing optional key leaves the result as it was. A wrong type or range is an error that names it. */
sb_status sb_source_u32(const sb_source *source, const char *key, sb_need need, uint32_t *result,
                        sb_error *error);
sb_status sb_source_f32(const sb_source *source, const char *key, sb_need need, float *result,
                        sb_error *error);
sb_status sb_source_bool(const sb_source *source, const char *key, sb_need need, bool *result,
                         sb_error *error);
sb_status sb_source_text(const sb_source *source, const char *key, sb_need need, sb_text *result,
                         sb_error *error);

#endif
