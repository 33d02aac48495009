/* Reads the input as the .npy file of `image --latents`, by way of FUZZ_FILE. */
#include "cli/latents.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    write_file(setting("FUZZ_FILE"), bytes, length);
    latents_file latents = {0};
    samebits_error error;
    if (!read_latents(setting("FUZZ_FILE"), &latents, &error))
        require_message(error.status, &error);
    free(latents.values);
    return 0;
}
