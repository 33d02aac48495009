#include "format/json/file.h"

#include "format/wrong_file.h"

#include <stdlib.h>

static sb_status parse(const char *path, sb_text text, unsigned flags, const sb_json_drain *drain,
                       json_t **root, sb_error *error) {
    sb_error problem;
    /* transformers writes a model_max_length of 10^30 as an integer. */
    const sb_status status =
        sb_json_from_drained_text(text, flags | SB_JSON_HUGE_INTEGERS, drain, root, &problem);
    if (status == SAMEBITS_ERROR_MEMORY)
        return SB_FAIL(error, MEMORY, "out of memory reading %s", path);
    if (status != SAMEBITS_OK)
        return SB_FAIL(error, FILE, "%s holds invalid JSON (%s); download it again", path, problem.message);
    if (json_is_object(*root))
        return SAMEBITS_OK;
    json_decref(*root);
    *root = NULL;
    return SB_FAIL(error, FILE, "%s does not hold a JSON object; download it again", path);
}

sb_status sb_json_parse(const char *path, sb_text text, unsigned flags, json_t **root, sb_error *error) {
    return parse(path, text, flags, NULL, root, error);
}

sb_status sb_json_read(const char *folder, const char *name, sb_need need, json_t **root, sb_error *error) {
    *root = NULL;
    if (need == SB_OPTIONAL && !sb_path_is_present(sb_join_path(folder, name).text))
        return SAMEBITS_OK;
    return sb_json_read_drained(folder, name, NULL, root, error);
}

sb_status sb_json_read_drained(const char *folder, const char *name, const sb_json_drain *drain,
                               json_t **root, sb_error *error) {
    const sb_path path = sb_join_path(folder, name);
    *root = NULL;
    char *text;
    size_t length;
    sb_status status = sb_read_text_file(path.text, &text, &length, error);
    if (status == SAMEBITS_OK && text[0] != '{' && (uint8_t)text[0] > ' ')
        status = sb_fail_wrong_kind(path.text, &(sb_mapping){.bytes = (uint8_t *)text, .size = length},
                                    "a JSON object", error);
    if (status == SAMEBITS_OK)
        status = parse(path.text, (sb_text){text, length}, SB_JSON_NUL, drain, root, error);
    free(text);
    return status;
}
