/* A JSON schema, and outputs that follow it. */
#include "base/memory.h"
#include "grammar_walk.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *schema = sb_copy_text((const char *)data, size, NULL);
    sb_grammar grammar = {0};
    const char *fault = NULL;
    if (!sb_grammar_open(&grammar, walk_tokens(), &(samebits_grammar_options){.schema = schema}, NULL))
        fault = walk_grammar(&grammar, size, 24);
    if (fault) {
        puts(fault);
        abort();
    }
    sb_grammar_close(&grammar);
    free(schema);
    return 0;
}
