/* Our JSON reader against Jansson's, on texts that are right and on every small way of spoiling them. */
#include "base/json.h"
#include "base/sizes.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

static const char *const texts[] = {
    "{\"a\": [1, -0, 2.50, -1e-3, 0.1E+2, true, false, null], \"b\": {\"a\": {}, \"\": []}, \"a\": \"\"}",
    " [\"\\\"\\\\\\/\\b\\f\\n\\r\\t\", \"\\u00e9\\uD83D\\ude00\\u0000\\uffff\", \"é€😀\"]\r\n\t",
    "[9223372036854775807, -9223372036854775808, 1.7976931348623157e308, 4.9e-324, 1e-400]",
    "{\"\\u0001\": 0.000000000000000000000000000001234567890123456789012345678901e30}",
    "12",
};

/* An exact copy lets a sanitizer see a read past the end. */
static void compare(const char *text, size_t length) {
    char *copy = memcpy(malloc(SB_MAX(length, 1)), text, length);
    for (unsigned flags = 0; flags <= (SB_JSON_UNIQUE_KEYS | SB_JSON_NUL); flags++) {
        json_t *ours, *theirs = json_loadb(copy, length,
                                           JSON_DECODE_ANY | (flags & SB_JSON_NUL ? JSON_ALLOW_NUL : 0) |
                                               (flags & SB_JSON_UNIQUE_KEYS ? JSON_REJECT_DUPLICATES : 0),
                                           NULL);
        const sb_status status = sb_json_from_text((sb_text){copy, length}, flags, &ours, NULL);
        if (theirs ? !json_equal(ours, theirs) : ours || status != SAMEBITS_ERROR_ARGUMENT)
            fail_msg("the readers differ on %.*s", (int)length, text);
        json_decref(ours);
        json_decref(theirs);
    }
    free(copy);
}

static void agrees_with_jansson(void **state) {
    (void)state;
    char changed[256];
    for (size_t i = 0; i < SB_COUNT(texts); i++) {
        const size_t length = strlen(texts[i]);
        compare(texts[i], length);
        for (size_t at = 0; at < length; at++) {
            compare(texts[i], at);
            memcpy(changed, texts[i], length);
            for (int byte = 1; byte < 256; byte++) {
                changed[at] = (char)byte;
                compare(changed, length);
            }
        }
    }
}

static void reads_huge_integers_on_request(void **state) {
    (void)state;
    json_t *root;
    const char bytes[] = "[1,\n1000000000000000000000000000000]";
    const sb_text text = {bytes, sizeof bytes - 1};
    sb_error error;
    assert_int_equal(sb_json_from_text(text, 0, &root, &error), SAMEBITS_ERROR_ARGUMENT);
    assert_string_equal(error.message, "line 2: an integer is beyond 64 bits");
    assert_int_equal(sb_json_from_text(text, SB_JSON_HUGE_INTEGERS, &root, NULL), SAMEBITS_OK);
    assert_true(json_is_integer(json_array_get(root, 0)));
    assert_true(json_real_value(json_array_get(root, 1)) == 1e30);
    json_decref(root);
}

static void limits_nesting(void **state) {
    (void)state;
    char brackets[2 * SB_JSON_MOST_DEPTH + 2];
    memset(brackets, '[', sizeof brackets / 2);
    memset(brackets + sizeof brackets / 2, ']', sizeof brackets / 2);
    json_t *root;
    assert_int_equal(sb_json_from_text((sb_text){brackets + 1, sizeof brackets - 2}, 0, &root, NULL),
                     SAMEBITS_OK);
    json_decref(root);
    assert_int_equal(sb_json_from_text((sb_text){brackets, sizeof brackets}, 0, &root, NULL),
                     SAMEBITS_ERROR_ARGUMENT);
}

static sb_status add_integer(void *sum, const json_t *item, bool *taken, sb_error *error) {
    (void)error;
    *taken = json_is_integer(item);
    *(json_int_t *)sum += json_integer_value(item);
    return SAMEBITS_OK;
}

static void drains_only_the_named_array(void **state) {
    (void)state;
    const char *text = "{\"k\": [100], \"a\": {\"j\": [200], \"k\": [1, [300], 2]}, \"b\": [[400]],"
                       " \"c\": {\"k\": {\"k\": 500}}}";
    json_int_t sum = 0;
    json_t *root, *left = json_pack("{s[i] s{s[i] s[[i]]} s[[i]] s{s{si}}}", "k", 100, "a", "j", 200, "k",
                                    300, "b", 400, "c", "k", "k", 500);
    const sb_json_drain drain = {"k", 2, add_integer, &sum};
    assert_int_equal(sb_json_from_drained_text(sb_text_of(text), 0, &drain, &root, NULL), SAMEBITS_OK);
    assert_int_equal(sum, 3);
    assert_true(json_equal(root, left));
    json_decref(root);
    json_decref(left);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_jansson), cmocka_unit_test(reads_huge_integers_on_request),
        cmocka_unit_test(limits_nesting), cmocka_unit_test(drains_only_the_named_array)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
