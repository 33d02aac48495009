/* A receipt, read and then replayed whichever model it names. */
#include "task/receipt.h"

#include <stdlib.h>

#define MOST_REPLAYED_TOKENS 8

static samebits_model *tiny_model(void) {
    static samebits_file *file;
    static samebits_device *device;
    static samebits_model *model;
    const samebits_device_options options = {.size = sizeof options, .name = "scalar"};
    if (!model &&
        (samebits_file_synthesize("tiny-llama", "q8_0", 1, &file, NULL) ||
         samebits_device_open(&options, &device, NULL) || samebits_model_load(file, device, &model, NULL)))
        abort();
    return model;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    sb_receipt receipt = {0};
    sb_error error;
    size_t matching = 0;
    if (!sb_receipt_read((sb_text){(const char *)data, size}, &receipt, &error) &&
        receipt.request.token_count + receipt.output_count <= MOST_REPLAYED_TOKENS)
        sb_receipt_replay(&receipt, tiny_model(), &(samebits_verify_options){0}, &matching, &error);
    sb_receipt_free(&receipt);
    return 0;
}
