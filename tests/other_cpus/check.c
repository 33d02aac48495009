/* Usage: check CAP EXPECTED FILTER...
 * Opens the cpu device with CAP ("best" for none), which must choose EXPECTED, and runs the filters' checks.
 */
#include "samebits.h"

#include <stdio.h>
#include <string.h>

static void count_case(void *cases, const samebits_check_result *result) {
    ++*(size_t *)cases;
    if (result->failure)
        printf("FAILED %s: %s\n", result->name, result->failure);
}

static int check(samebits_device *device, const char *expected, char **filters) {
    const char *description = samebits_device_description(device);
    if (strcspn(description, ",") != strlen(expected) ||
        strncmp(description, expected, strlen(expected)) != 0) {
        fprintf(stderr, "expected %s, but the device is: %s\n", expected, description);
        return 1;
    }
    size_t cases = 0;
    for (; *filters; filters++) {
        const samebits_check_options options = {
            .size = sizeof options, .filter = *filters, .report = count_case, .report_context = &cases};
        samebits_error error;
        if (samebits_device_check(device, &options, &error)) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
    }
    printf("%s: %zu cases match\n", expected, cases);
    return 0;
}

int main(int count, char **arguments) {
    if (count < 4) {
        fputs("usage: check CAP EXPECTED FILTER...\n", stderr);
        return 2;
    }
    const samebits_device_options options = {.size = sizeof options,
                                             .name = "cpu",
                                             .isa = strcmp(arguments[1], "best") == 0 ? NULL : arguments[1]};
    samebits_device *device = NULL;
    samebits_error error;
    if (samebits_device_open(&options, &device, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const int status = check(device, arguments[2], arguments + 3);
    samebits_device_close(device);
    return status;
}
