/* Stands in for libFuzzer: runs a harness once on each file that is named. */
#include "harness.h"

#define MOST_BYTES (1 << 20)

int main(int count, char **paths) {
    static uint8_t bytes[MOST_BYTES];
    for (int i = 1; i < count; i++) {
        FILE *file = fopen(paths[i], "rb");
        require(file != NULL, paths[i]);
        const size_t length = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        LLVMFuzzerTestOneInput(bytes, length);
        puts(paths[i]);
        fflush(stdout);
    }
    return 0;
}
