#include "format/json.h"

#include "format/mapping.h"

#include <errno.h>
#include <stdlib.h>

sb_status sb_json_parse(const char *path, sb_text text, size_t flags, json_t **root, sb_error *error) {
    json_error_t problem = {0};
    errno = 0;
    *root = json_loadb(text.bytes, text.length, flags, &problem);
    /* transformers writes a model_max_length of 10^30 as an integer. */
    if (!*root && json_error_code(&problem) == json_error_numeric_overflow)
        *root = json_loadb(text.bytes, text.length, flags | JSON_DECODE_INT_AS_REAL, &problem);
    if (json_is_object(*root))
        return SAMEBITS_OK;
    if (*root) {
        json_decref(*root);
        *root = NULL;
        return SB_FAIL(error, FILE, "%s does not hold a JSON object; download it again", path);
    }
    /* Jansson reports some failed allocations as bad syntax, and others not at all. */
    if (errno == ENOMEM || !problem.text[0])
        return SB_FAIL(error, MEMORY, "out of memory reading %s", path);
    return SB_FAIL(error, FILE, "%s holds invalid JSON at line %d (%s); download it again", path,
                   problem.line, problem.text);
}

static sb_status read_file(const char *path, json_t **root, sb_error *error) {
    sb_mapping mapping;
    SB_TRY(sb_map_file(path, &mapping, error));
    const sb_text text = {(const char *)mapping.bytes, mapping.size};
    const sb_status status = mapping.bytes[0] == '{' || mapping.bytes[0] <= ' '
                                 ? sb_json_parse(path, text, JSON_ALLOW_NUL, root, error)
                                 : sb_fail_wrong_kind(path, &mapping, "a JSON object", error);
    sb_unmap_file(&mapping);
    return status;
}

sb_status sb_json_read(const char *folder, const char *name, sb_need need, json_t **root, sb_error *error) {
    *root = NULL;
    if (need == SB_OPTIONAL && !sb_folder_has(folder, name))
        return SAMEBITS_OK;
    char *path = sb_join_path(folder, name, error);
    if (!path)
        return SAMEBITS_ERROR_MEMORY;
    const sb_status status = read_file(path, root, error);
    free(path);
    return status;
}
