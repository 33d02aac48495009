/* The products of bytes in lanes.h, by multiplying shorts, for vectors that have no instruction for them. */
#ifndef SB_NUM_LANES_BYTE_PRODUCTS_H
#define SB_NUM_LANES_BYTE_PRODUCTS_H

#include "num/lanes.h"

SB_INLINE sb_words sb_v_dot_bytes(sb_words unsigned_bytes, sb_words signed_bytes) {
    const sb_shorts pairs = (sb_shorts)unsigned_bytes;
    return (sb_words)((pairs & 0xff) * (sb_shorts)sb_v_low_bytes(signed_bytes) +
                      (pairs >> 8) * (sb_shorts)sb_v_high_bytes(signed_bytes));
}

SB_INLINE sb_words sb_v_dot_signed_bytes(sb_words a, sb_words b) {
    return (sb_words)((sb_shorts)sb_v_low_bytes(a) * (sb_shorts)sb_v_low_bytes(b) +
                      (sb_shorts)sb_v_high_bytes(a) * (sb_shorts)sb_v_high_bytes(b));
}

#endif
