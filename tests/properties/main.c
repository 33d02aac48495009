/* Usage: properties [DEVICE [ROUNDS [SEED [JOB]]]]
 * Round n has the seed SEED + n, so a report's command repeats just that round. */
#include "properties.h"

#include "base/mix.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define USUAL_ROUNDS 20
#define RUNS_ON_THE_DEVICE 3

static const struct {
    const char *name;
    job *work;
    bool has_experts;
} jobs[] = {{"generate", generate_text},       {"embed", embed_texts},  {"whisper", transcribe_whisper},
            {"parakeet", transcribe_parakeet}, {"draw", draw_pictures}, {"linear", multiply_rows},
            {"experts", generate_text, true}};

static bool round_agrees(size_t index, const char *device, uint64_t seed) {
    const uint64_t content = sb_mix(sb_mix(seed, 0), index);
    uint64_t expected = 0;
    for (uint64_t i = 0; i <= RUNS_ON_THE_DEVICE; i++) {
        sb_error error;
        trial run = {.content = content,
                     .arrangement = sb_mix(content, i),
                     .has_experts = jobs[index].has_experts,
                     .plain = i == 0,
                     .error = &error};
        const sb_status status = run_under_conditions(jobs[index].work, device, &run);
        if (run.plain)
            expected = run.hash;
        if (status == SAMEBITS_OK && run.hash == expected && expected)
            continue;
        fprintf(stderr, "properties %s 1 %" PRIu64 " %s: %s\n    %s\n", device, seed, jobs[index].name,
                status     ? error.message
                : expected ? "the bits differ from scalar's"
                           : "there was no result",
                run.story);
        return false;
    }
    return true;
}

static bool read_number(const char *text, uint64_t *number) {
    char *end;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end;
}

int main(int count, char **arguments) {
    const char *device = count > 1 ? arguments[1] : "cpu";
    uint64_t rounds = USUAL_ROUNDS, seed = 0, tried = 0, agreed = 0;
    const bool understood = count <= 5 && (count < 3 || read_number(arguments[2], &rounds)) &&
                            (count < 4 || read_number(arguments[3], &seed));
    for (uint64_t round = 0; understood && round < rounds; round++)
        for (size_t i = 0; i < SB_COUNT(jobs); i++)
            if (count < 5 || strcmp(arguments[4], jobs[i].name) == 0) {
                tried++;
                agreed += round_agrees(i, device, seed + round);
            }
    if (!tried) {
        fputs("usage: properties [DEVICE [ROUNDS [SEED "
              "[generate|embed|whisper|parakeet|draw|linear|experts]]]]\n",
              stderr);
        return 2;
    }
    printf("%" PRIu64 " of %" PRIu64 " jobs gave scalar's bits on %s\n", agreed, tried, device);
    return agreed != tried;
}
