/* What an op needs of a back end, by name. Each back end states the features that it has, and a program that
 * needs another is refused before it is compiled. */
#ifndef SB_PROGRAM_FEATURES_H
#define SB_PROGRAM_FEATURES_H

#include "program/program.h"

/* Every back end has these today. This list never grows, so that a back end which states it does not claim a
 * feature that it has never heard of. BASE stands for what every use of an op needs. */
/* clang-format off */
#define SB_CORE_FEATURES(X) \
    X(BASE, "ops") X(GATHER, "gather ops") X(QUANTIZE, "quantize ops") X(NORM, "norm ops") \
    X(MATMUL, "matmul ops") X(ATTENTION, "attention ops") X(ROUTE, "route ops") X(MIX, "mix ops") \
    X(POOL, "pool ops") X(ARGMAX, "argmax ops") X(ACTIVATE, "activate ops") X(CONV, "convolutions") \
    X(DEPTHWISE, "depthwise convolutions") X(GROUP_NORM, "group norms") X(PICK, "pick ops") \
    X(RELATIVE, "relative position scores") \
    X(SILU, "SiLU") X(GELU_TANH, "GELU by tanh") X(GELU_ERF, "GELU by erf") X(RELU, "ReLU") \
    X(SIGMOID, "sigmoid") X(TANH, "tanh") X(SQRT, "square roots") X(NEGATE, "negation") \
    X(ABSOLUTE, "absolute values") \
    X(RMS_NORM, "RMS norms") X(LAYER_NORM, "layer norms") X(BIAS, "biases") X(RESIDUAL, "residuals") \
    X(GATE, "gates") X(PIXELS, "several rows for each step row") X(FIXED_ROWS, "fixed rows") \
    X(BY_POSITION, "position tables") X(BY_TOKEN_TYPE, "token type tables") X(GATHER_SCALE, "scaled tables") \
    X(OUTPUTS_ONLY, "picking output rows") X(EXPERTS, "MoE") X(COLUMN_SCALES, "column scales") \
    X(REMAINDER, "quantized remainders") X(UPSAMPLE, "upsampling") X(MEAN_POOLING, "mean pooling") \
    X(FIRST_POOLING, "first-token pooling") X(LAST_POOLING, "last-token pooling") \
    X(CAUSAL, "causal attention") X(BIDIRECTIONAL, "bidirectional attention") X(CROSS, "cross-attention") \
    X(GROUPED_QUERIES, "grouped-query attention") X(WINDOW, "sliding windows") X(HEAD_NORMS, "QK norms") \
    X(SCORES, "added attention scores") X(WIDE_HEADS, "very wide attention heads") X(ROPE, "RoPE") \
    X(SPLIT_ROPE, "RoPE with split pairs") X(PARTIAL_ROPE, "partial RoPE") X(SCALED_ROPE, "scaled RoPE") \
    X(ROPE_AXES, "RoPE with several axes")

#define SB_HYBRID_FEATURES(X) X(DELTA, "Gated DeltaNet") X(ROW_WEIGHTS, "weighted rows without experts")

#define SB_STREAM_FEATURES(X) \
    X(STREAMS, "several residual streams") X(CAUSAL_CONV, "causal convolutions") X(SPARSE, "sparse attention")

#define SB_DECODER_FEATURES(X) \
    X(TWO_SIDED_WINDOW, "windows in bidirectional attention") X(WINDOW_CACHE, "window caches") \
    X(SINKS, "attention sinks") X(BORROWED_KEYS, "attention to another layer's keys") \
    X(WIDE_DECODER_HEADS, "very wide heads that are causal, normalised or rotated") \
    X(LATENT, "latent attention") X(EXPERT_BIAS, "biases in experts") X(FIXED_ROUTES, "routes to every expert") \
    X(OTHER_ROUTING, "routers with a sigmoid, groups or scales") X(CLAMPED_GATE, "clamped gates") \
    X(SOFT_CAP, "soft-capping") X(NARROW_CACHE, "the q8 cache")

#define SB_ENCODER_FEATURES(X) X(DISTANCE_BIASES, "attention biases by distance")

#define SB_VISION_FEATURES(X) \
    X(INTERLEAVED_AXES, "RoPE with interleaved axes") X(INDEX_AXES, "indexers with several axes") \
    X(SEEING_AHEAD, "attention both ways within pictures") X(CLAMPS, "clamps")

/* A new feature goes here, and then into the set of each back end that gains it. No back end has these yet.
 * UNNAMED is what a new enumerator needs until it is given a feature of its own. */
#define SB_FEATURES(X) SB_CORE_FEATURES(X) SB_HYBRID_FEATURES(X) SB_STREAM_FEATURES(X) \
    SB_DECODER_FEATURES(X) SB_ENCODER_FEATURES(X) SB_VISION_FEATURES(X) \
    X(GATED_NORM, "a gate and a norm on one input") X(OTHER_REMAINDER, "remainders of wide or routed rows") \
    X(EXPERT_RESIDUAL, "residuals in experts") X(OTHER_WINDOW, "windows in this kind of attention") \
    X(OTHER_HEAD_NORMS, "QK norms with a mean or a bias") X(UNNAMED, "a setting that has no feature yet")
/* clang-format on */

#define SB_FEATURE_ID(name, text) SB_FEATURE_##name,
typedef enum sb_feature { SB_FEATURES(SB_FEATURE_ID) SB_FEATURE_COUNT } sb_feature;

typedef struct sb_features {
    bool has[SB_FEATURE_COUNT];
} sb_features;

/* Turns a list into a set, as in {{SB_CORE_FEATURES(SB_SUPPORTS) [SB_FEATURE_LATER] = true}}. */
#define SB_SUPPORTS(name, text) [SB_FEATURE_##name] = true,

/* Names the first op that needs more than is `supported`, the feature and the device. */
sb_status sb_check_features(const char *device, const sb_features *supported, const sb_program *program,
                            sb_error *error);

#endif
