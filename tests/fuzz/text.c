/* Encodes any bytes with the tokenizer of FUZZ_MODEL. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    int32_t *tokens = NULL;
    size_t count = 0;
    samebits_error error;
    const samebits_status status = samebits_tokenizer_encode(shared_tokenizer(), (const char *)bytes, length,
                                                             length % 4, &tokens, &count, &error);
    require_message(status, &error);
    for (size_t i = 0, piece_length; status == SAMEBITS_OK && i < count; i++)
        require(samebits_tokenizer_piece(shared_tokenizer(), tokens[i], &piece_length) != NULL,
                "each token is known");
    samebits_free(tokens);
    return 0;
}
