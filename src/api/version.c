#include "num/maths.h"
#include "samebits.h"

const char *samebits_version(void) {
    return SB_VERSION;
}

uint32_t samebits_numerics_version(void) {
    return SB_NUMERICS_VERSION;
}
