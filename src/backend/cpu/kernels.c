#include "backend/cpu/kernels.h"

#include "backend/cpu/cpu.h"
#include "backend/cpu/features.h"

/* Slowest first. */
static const sb_instruction_set sets[] = {
    {"generic", NULL, &sb_kernels_generic, NULL},
#if defined(__x86_64__)
    {"avx2", sb_has_avx2, &sb_kernels_avx2, NULL},
    {"avx_vnni", sb_has_avx_vnni, &sb_kernels_avx_vnni, NULL},
    {"avx512", sb_has_avx512, &sb_kernels_avx512, NULL},
    {"amx", sb_request_amx, &sb_kernels_avx512, &sb_multiplier_amx},
#elif defined(__aarch64__)
    {"neon", NULL, &sb_kernels_neon, NULL},
    {"dotprod", sb_has_dotprod, &sb_kernels_dotprod, NULL},
    {"i8mm", sb_has_i8mm, &sb_kernels_i8mm, NULL},
#endif
};

static sb_status find_cap(const char *cap, const sb_instruction_set **set, sb_error *error) {
    char names[128] = "";
    for (size_t i = 0; i < SB_COUNT(sets); i++) {
        *set = &sets[i];
        if (cap && strcmp(cap, sets[i].name) == 0)
            return SAMEBITS_OK;
        sb_list_append(names, sizeof names, sets[i].name);
    }
    if (!cap)
        return SAMEBITS_OK;
    return SB_FAIL(error, UNSUPPORTED, "this build has no instruction set '%s' for --isa; it has %s", cap,
                   names);
}

sb_status sb_cpu_check_cap(const char *cap, sb_error *error) {
    const sb_instruction_set *set;
    return find_cap(cap, &set, error);
}

sb_status sb_choose_instruction_set(const char *cap, const sb_instruction_set **chosen, sb_error *error) {
    const sb_instruction_set *set;
    SB_TRY(find_cap(cap, &set, error));
    while (set->usable && !set->usable())
        set--;
    *chosen = set;
    return SAMEBITS_OK;
}
