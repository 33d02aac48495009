/* Products at the sizes of real models, which are timed and run at full size. */
#ifndef SB_CHECK_CASES_PRODUCT_H
#define SB_CHECK_CASES_PRODUCT_H

#include "check/case.h"

typedef struct sb_product_shape {
    const char *name;
    uint32_t height, width; /* of one expert */
    uint32_t experts, choices;
    bool has_own_inputs; /* each choice has an input of its own */
} sb_product_shape;

/* The list ends with a shape that has no name. */
extern const sb_product_shape sb_deepseek_v4_products[];

/* So many experts of its size fit any device. */
#define SB_FEW_EXPERTS 32U

/* Records the product `count` times, each with other weights or routes, and keeps the last result. */
sb_id sb_case_products(sb_case *check, const sb_encoding *encoding, sb_product_shape shape, uint32_t count);

#endif
