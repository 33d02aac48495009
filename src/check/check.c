#include "check/check.h"

#include <stdio.h>

/* A GPU's driver compiles a kernel for each encoding, which takes longer than its cases. So one process has
 * them all. */
static uint32_t turn_of(const char *name, uint32_t index) {
    for (const char *word = strchr(name, ' '); word; word = strchr(word + 1, ' '))
        for (uint32_t i = 0; sb_encoding_at(i); i++)
            if (strncasecmp(word + 1, sb_encoding_at(i)->name, strlen(sb_encoding_at(i)->name)) == 0)
                return i;
    return index;
}

static bool is_wanted(sb_checker *checker, const char *name, bool by_encoding) {
    const samebits_check_options *options = &checker->options;
    if (options->filter && !strcasestr(name, options->filter))
        return false;
    const uint32_t index = checker->matched++;
    const uint32_t turn = by_encoding ? turn_of(name, index) : index;
    return options->shards <= 1 || turn % options->shards == options->shard;
}

/* Filtered cases are dealt out in turn, so that one shard is an even sample of them. */
bool sb_check_wanted(sb_checker *checker, const char *name) {
    return is_wanted(checker, name, !checker->options.filter);
}

bool sb_check_job_wanted(sb_checker *checker, const char *name) {
    return is_wanted(checker, name, true);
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
