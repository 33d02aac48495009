#include "cli/lora/loras.h"

#include "base/memory.h"
#include "cli/claims.h"
#include "cli/engine.h"
#include "common/failure.h"
#include "samebits/hub.h"

#include <stdlib.h>

static bool add(lora_list *list, sb_text name, sb_text path, float scale, samebits_error *error) {
    if (list->count == SAMEBITS_MOST_LORAS)
        return FAIL(error, ARGUMENT, "there may be at most %d LoRA adapters", SAMEBITS_MOST_LORAS);
    const size_t index = list->count++;
    char *given = sb_copy_text(path.bytes, path.length, error), *found = NULL;
    list->names[index] = sb_copy_text(name.bytes, name.length, error);
    const bool healthy =
        given && list->names[index] && resolve_model(given, SAMEBITS_HUB_LORA, &found, error);
    list->items[index] = (samebits_lora){found, scale};
    free(given);
    return healthy && claim_input(found, error);
}

static bool add_scaled(lora_list *list, sb_text item, samebits_error *error) {
    size_t start = item.length;
    while (start && item.bytes[start - 1] != ':')
        start--;
    char *end;
    const double scale = strtod(item.bytes + start, &end);
    if (start < 2 || end == item.bytes + start || end != item.bytes + item.length ||
        !(scale >= -SAMEBITS_MOST_LORA_SCALE && scale <= SAMEBITS_MOST_LORA_SCALE))
        return FAIL(error, ARGUMENT, "--lora-scaled takes FILE:SCALE with a scale from -%d to %d, not '%.*s'",
                    SAMEBITS_MOST_LORA_SCALE, SAMEBITS_MOST_LORA_SCALE, (int)item.length, item.bytes);
    const sb_text path = {item.bytes, start - 1};
    return add(list, last_part(path), path, (float)scale, error);
}

/* As in llama.cpp, commas part several adapters. */
static bool add_listed(lora_list *list, const text_list *values, bool has_scales, samebits_error *error) {
    for (size_t i = 0; i < values->count; i++) {
        const char *rest = values->items[i];
        if (!rest[strspn(rest, ", ")])
            return FAIL(error, ARGUMENT, "the name of a LoRA adapter is empty");
        for (sb_text item; next_name(&rest, &item);)
            if (!(has_scales ? add_scaled(list, item, error) : add(list, last_part(item), item, 1, error)))
                return false;
    }
    return true;
}

static bool add_named(lora_list *list, const char *item, samebits_error *error) {
    const sb_text name = flag_name(item);
    if (!name.length || strlen(item) < name.length + 2)
        return FAIL(error, ARGUMENT, "--lora-modules takes NAME=FILE, not '%.80s'", item);
    for (size_t i = 0; i < list->count; i++)
        if (sb_text_equals(name, list->names[i]))
            return FAIL(error, ARGUMENT, "two LoRA adapters are named %s", list->names[i]);
    return add(list, name, sb_text_of(item + name.length + 1), 0, error);
}

bool loras_find(const cli_options *options, lora_list *list, samebits_error *error) {
    bool healthy = add_listed(list, &options->loras, false, error) &&
                   add_listed(list, &options->scaled_loras, true, error);
    for (size_t i = 0; healthy && i < options->named_loras.count; i++)
        healthy = add_named(list, options->named_loras.items[i], error);
    return healthy;
}

void loras_free(lora_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free((void *)list->items[i].path);
        free((void *)list->names[i]);
    }
}
