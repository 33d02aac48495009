/* The figures and the JSON that all benchmarks report. */
#include "base/sizes.h"
#include "base/utf8.h"
#include "cli/commands/bench.h"
#include "common/failure.h"
#include "common/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static int ascending(const void *first, const void *second) {
    const double a = *(const double *)first;
    const double b = *(const double *)second;
    return SB_COMPARE(a, b);
}

double median_of(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

int64_t peak_resident_bytes(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return usage.ru_maxrss;
#else
    return (int64_t)usage.ru_maxrss * 1024;
#endif
}

static json_t *text_or_null(const char *text) {
    return text && sb_utf8_is_valid(sb_text_of(text)) ? json_string(text) : json_null();
}

static json_t *number_or_null(double value) {
    if (!isfinite(value))
        return json_null();
    return value == floor(value) && value < 0x1p53 ? json_integer((json_int_t)value) : json_real(value);
}

bool print_bench_json(const cli_engine *engine, const bench_field *fields, size_t count) {
    const cli_options *options = engine->options;
    /* clang-format off */
    json_t *object = json_pack("{s:o, s:o, s:s, s:o, s:I, s:I}",
        "model", text_or_null(options->shape ? options->shape : options->model),
        "type", text_or_null(options->shape ? options->type : NULL),
        "device", samebits_device_kind(engine->device),
        "device_description", text_or_null(samebits_device_description(engine->device)),
        "repetitions", (json_int_t)options->repetitions,
        "peak_resident_bytes", (json_int_t)peak_resident_bytes());
    /* clang-format on */
    int failed = 0;
    for (size_t i = 0; i < count; i++)
        failed |= json_object_set_new(object, fields[i].key, number_or_null(fields[i].value));
    char *line = failed ? NULL : json_of_value(object, JSON_REAL_PRECISION(6));
    json_decref(object);
    if (!line)
        return FAIL(engine->error, MEMORY, "out of memory for the report; use a smaller model");
    puts(line);
    free(line);
    return true;
}
