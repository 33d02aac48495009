/* libFuzzer cannot see into Jansson, and most changes to bytes only spoil the syntax. This changes one value
 * of the first JSON object in an input, with the names and strings of the dictionary FUZZ_WORDS. */
#include "harness.h"

#include <jansson.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define LONGEST_STRING 512

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t most, unsigned seed);

static unsigned state;

static size_t draw(size_t choices) {
    return choices ? (size_t)rand_r(&state) % choices : 0;
}

/* A line of the dictionary is a JSON string too. */
static const char *draw_word(void) {
    static json_t *words;
    if (!words) {
        FILE *file = fopen(setting("FUZZ_WORDS"), "r");
        require(file != NULL, "the dictionary opens");
        words = json_array();
        while (
            !json_array_append_new(words, json_loadf(file, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL)))
            ;
        fclose(file);
    }
    return json_string_value(json_array_get(words, draw(json_array_size(words))));
}

static const char *draw_key(json_t *object) {
    void *member = json_object_iter(object);
    for (size_t skipped = draw(json_object_size(object)); skipped; skipped--)
        member = json_object_iter_next(object, member);
    return json_object_iter_key(member);
}

/* Walks down from `value`, and gives an object or an array. */
static json_t *draw_container(json_t *value) {
    json_t *child = json_is_object(value) ? json_object_get(value, draw_key(value))
                                          : json_array_get(value, draw(json_array_size(value)));
    return (json_is_object(child) || json_is_array(child)) && draw(8) ? draw_container(child) : value;
}

/* NULL if the result is not UTF-8. */
static json_t *changed_string(const json_t *old) {
    uint8_t text[LONGEST_STRING];
    const size_t length = json_string_length(old) < sizeof text ? json_string_length(old) : sizeof text;
    memcpy(text, json_string_value(old), length);
    return json_stringn((const char *)text, LLVMFuzzerMutate(text, length, sizeof text));
}

static json_t *draw_value(json_t *root, const json_t *old) {
    static const char *const odd[] = {"null", "true", "false", "[]",   "{}",    "\"\"",   "[[]]", "[{}]",
                                      "0",    "-1",   "0.5",   "-0.0", "1e-45", "3.5e38", "1e308"};
    switch (draw(6)) {
    case 0:
        return json_loads(odd[draw(COUNT(odd))], JSON_DECODE_ANY, NULL);
    case 1:
        return json_integer((json_int_t)((1ULL << draw(draw(2) ? 8 : 64)) - draw(2)));
    case 2:
        return json_deep_copy(draw_container(root));
    case 3:
        return json_string(draw_word());
    default:
        if (json_is_string(old))
            return changed_string(old);
        return json_integer((json_int_t)((uint64_t)json_integer_value(old) + draw(9) - 4));
    }
}

static void change_object(json_t *root, json_t *object) {
    const char *key = json_object_size(object) && draw(3) ? draw_key(object) : draw_word();
    if (draw(6))
        json_object_set_new(object, key, draw_value(root, json_object_get(object, key)));
    else
        json_object_del(object, key);
}

static void change_array(json_t *root, json_t *array) {
    const size_t index = draw(json_array_size(array));
    json_t *value = draw_value(root, json_array_get(array, index));
    if (draw(2))
        json_array_remove(array, index);
    if (draw(4))
        json_array_insert(array, index, value);
    json_decref(value);
}

/* Gives the new length, or 0 if it does not fit. Spaces after the old text give way, or grow, so that a
 * padded header keeps its length. */
static size_t replace(uint8_t *bytes, size_t length, size_t most, size_t start, size_t end,
                      const char *text) {
    const bool padded = end < length && bytes[end] == ' ';
    while (end < length && bytes[end] == ' ')
        end++;
    const size_t needed = strlen(text), room = padded && needed < end - start ? end - start : needed;
    if (length - (end - start) + room > most)
        return 0;
    memmove(bytes + start + room, bytes + end, length - end);
    for (size_t i = 0; i < room; i++)
        bytes[start + i] = i < needed ? (uint8_t)text[i] : ' ';
    return length - (end - start) + room;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t most, unsigned seed) {
    state = seed;
    const uint8_t *brace = memchr(bytes, '{', length);
    const size_t start = brace ? (size_t)(brace - bytes) : length;
    json_error_t read;
    json_t *root = draw(3) ? json_loadb((const char *)bytes + start, length - start,
                                        JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &read)
                           : NULL;
    if (!root)
        return LLVMFuzzerMutate(bytes, length, most);
    json_t *container = draw_container(root);
    (json_is_object(container) ? change_object : change_array)(root, container);
    char *text = json_dumps(root, JSON_COMPACT);
    const size_t changed =
        text ? replace(bytes, length, most, start, start + (size_t)read.position, text) : 0;
    free(text);
    json_decref(root);
    return changed ? changed : LLVMFuzzerMutate(bytes, length, most);
}
