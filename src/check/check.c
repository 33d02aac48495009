#include "check/check.h"

#include <stdio.h>

bool sb_check_wanted(const sb_checker *checker, const char *name) {
    return !checker->options.filter || strcasestr(name, checker->options.filter);
}

void sb_check_report(sb_checker *checker, const samebits_check_result *result) {
    checker->cases++;
    if (result->failure && checker->failures++ == 0)
        snprintf(checker->first_failure, sizeof checker->first_failure, "%s", result->name);
    if (checker->options.report)
        checker->options.report(checker->options.report_context, result);
}

uint64_t sb_check_hash(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3U;
    return hash;
}
