/* Verifies the input as a receipt of FUZZ_MODEL. */
#include "harness.h"

static samebits_model *shared_model(void) {
    static samebits_file *file;
    static samebits_device *device;
    static samebits_model *model;
    const samebits_device_options options = {.size = sizeof options, .name = "cpu", .threads = 1};
    if (!model &&
        (samebits_file_open(setting("FUZZ_MODEL"), &file, NULL) ||
         samebits_device_open(&options, &device, NULL) || samebits_model_load(file, device, &model, NULL)))
        abort();
    return model;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    samebits_verdict verdict = {.size = sizeof verdict};
    samebits_error error;
    const samebits_status status =
        samebits_receipt_verify(shared_model(), (const char *)bytes, length, NULL, &verdict, &error);
    require_message(status, &error);
    require(status || verdict.matching_tokens == verdict.output_tokens, "every verified token matches");
    return 0;
}
