/* What a program may need beyond the ops of text models, so that a back end can refuse it by name. */
#ifndef SB_PROGRAM_FEATURES_H
#define SB_PROGRAM_FEATURES_H

#include "program/program.h"

typedef enum sb_feature {
    SB_FEATURE_PER_ROW = 1 << 0, /* buffers with `per_row` above 1, or SB_FIXED */
    SB_FEATURE_REMAINDER = 1 << 1,
    SB_FEATURE_ACTIVATE = 1 << 2,
    SB_FEATURE_CONV = 1 << 3,
    SB_FEATURE_DEPTHWISE = 1 << 4,
    SB_FEATURE_GROUP_NORM = 1 << 5,
    SB_FEATURE_PICK = 1 << 6,
    SB_FEATURE_RELATIVE = 1 << 7, /* the op, and attention that adds its scores */
    SB_FEATURE_CACHES = 1 << 8,   /* that are shared, or have their own count of pages */
    SB_FEATURE_CROSS = 1 << 9,    /* attention that only stores or only attends */
    SB_FEATURE_AXES = 1 << 10,
    SB_FEATURE_PLAIN_HEADS = 1 << 11 /* wider than SB_MAX_HEAD_WIDTH */
} sb_feature;

uint32_t sb_program_features(const sb_program *program);

/* Fails if the program needs a feature that is not among `offered`. */
sb_status sb_require_features(const sb_program *program, uint32_t offered, const char *device,
                              sb_error *error);

#endif
