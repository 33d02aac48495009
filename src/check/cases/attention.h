/* Records attention for the checks and the timings. */
#ifndef SB_CHECK_CASES_ATTENTION_H
#define SB_CHECK_CASES_ATTENTION_H

#include "check/case.h"

typedef enum sb_rope_kind { SB_ROPE_NONE, SB_ROPE_ADJACENT, SB_ROPE_SPLIT, SB_ROPE_PARTIAL } sb_rope_kind;

typedef struct sb_attention_shape {
    uint32_t heads;
    uint32_t key_heads;
    uint32_t head_width;
    sb_rope_kind rope;
    uint32_t window;
    bool bidirectional;
    bool normed; /* with head norms, and an amplitude */
    bool sinks;
    bool latent;   /* with one key head of SB_LATENT_WIDTH */
    bool borrowed; /* a second op reads the keys */
    bool frees_pages;
    bool interleaved; /* three axes take turns */
    bool sees_ahead;
    bool narrow;
} sb_attention_shape;

/* Adds inputs of these kinds, and returns an op that reads them. */
sb_attention_op sb_case_attention(sb_case *check, sb_attention_shape shape, sb_row_kind queries,
                                  sb_row_kind keys, sb_row_kind values);

#endif
