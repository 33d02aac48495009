/* Golden jobs at real widths and step sizes, whose hashes the CPU made. A race in a pipelined kernel shows
 * only when its blocks have many tiles and the GPU is busy, which the small cases never bring about. */
#include "check/golden.h"

#include "base/sizes.h"
#include "runtime/placement/list.h"

#include <stdio.h>

/* A GPU launches a step the first time, captures it the second, and replays it from then on. */
#define GPU_RUNS 3

void sb_check_coverage(sb_checker *checker) {
    sb_kernel_use use;
    for (size_t i = 0; checker->device->backend->kernel_use(checker->device, i, &use); i++) {
        char name[sizeof use.name + 16];
        snprintf(name, sizeof name, "coverage of %s", use.name);
        const char *const failures[] = {[SB_NEVER_LAUNCHED] = "no full-size job launched it",
                                        [SB_LAUNCHED_LIGHTLY] =
                                            "no full-size job gave its blocks several tiles each",
                                        [SB_LAUNCHED_FULLY] = NULL};
        if (use.applies)
            sb_check_report(checker, &(samebits_check_result){.name = name, .failure = failures[use.load]});
    }
}

void sb_check_full_size(sb_checker *checker) {
    static const sb_golden_job *const jobs[] = {&sb_full_size_generation, &sb_full_size_embedding,
                                                &sb_full_size_speech, &sb_full_size_pictures,
                                                &sb_full_size_vision};
    for (size_t i = 0; i < SB_COUNT(jobs); i++)
        sb_check_golden_job(checker, jobs[i], "full-size",
                            checker->device->traits.replays_steps ? GPU_RUNS : 1);
    /* It repeats its steps itself, with the weights loaded once. */
    sb_check_golden_job(checker, &sb_full_size_products, "full-size", 1);
    const sb_device_list *list = checker->device->list;
    const bool is_cut = list && (list->all_shares || list->cpu_moe_layers || list->memory);
    if (checker->device->traits.is_gpu && !checker->options.filter && checker->options.shards <= 1 && !is_cut)
        sb_check_coverage(checker);
}
