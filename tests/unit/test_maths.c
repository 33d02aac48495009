/* The project's own functions against libm in double, and the bounds that make wide sums exact. */
#include "base/sizes.h"
#include "num/attention.h"
#include "num/half.h"
#include "quant/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define PI 3.14159265358979323846
#define SAMPLES 400000U
#define EXACT_LIMIT (1 << 24)

typedef struct error_bound {
    const char *name;
    float (*ours)(float);
    double (*exact)(double);
    float from, to; /* of one sign; each float between them is as likely to be tried */
    double relative;
} error_bound;

static double exact_reciprocal(double x) {
    return 1 / x;
}

static double exact_rsqrt(double x) {
    return 1 / sqrt(x);
}

static double exact_silu(double x) {
    return x / (1 + exp(-x));
}

/* 1 + tanh(y) = 2 / (1 + exp(-2 y)), which does not cancel. */
static double exact_gelu_tanh(double x) {
    return x / (1 + exp(-2 * sqrt(2 / PI) * (x + 0.044715 * x * x * x)));
}

static double exact_gelu_erf(double x) {
    return x * erfc(-x / sqrt(2)) / 2;
}

static double exact_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* In the negative tails the rounding of the exponent's argument dominates. */
static const error_bound bounds[] = {
    {"reciprocal", sb_reciprocal, exact_reciprocal, 0x1p-124f, 0x1p124f, 1.2e-7},
    {"rsqrt", sb_rsqrt, exact_rsqrt, 0x1p-126f, 0x1p127f, 1.2e-7},
    {"exp2", sb_exp2, exp2, 0x1p-24f, 125.0f, 1.2e-7},
    {"exp2", sb_exp2, exp2, -0x1p-24f, -125.0f, 1.2e-7},
    {"exp2_coarse", sb_exp2_coarse, exp2, -0x1p-24f, SB_SCORE_FLOOR, 1.1e-4},
    {"silu", sb_silu, exact_silu, SB_TINY, 0x1p100f, 3e-7},
    {"silu", sb_silu, exact_silu, -SB_TINY, -50.0f, 5e-6},
    {"gelu_tanh", sb_gelu_tanh, exact_gelu_tanh, SB_TINY, 0x1p100f, 3e-7},
    {"gelu_tanh", sb_gelu_tanh, exact_gelu_tanh, -SB_TINY, -8.0f, 1e-5},
    {"gelu_erf", sb_gelu_erf, exact_gelu_erf, SB_TINY, 0x1p100f, 5e-7},
    {"gelu_erf", sb_gelu_erf, exact_gelu_erf, -SB_TINY, -3.0f, 3e-5},
    {"sigmoid", sb_sigmoid, exact_sigmoid, SB_TINY, 0x1p100f, 3e-7},
    {"sigmoid", sb_sigmoid, exact_sigmoid, -SB_TINY, -40.0f, 5e-6},
    {"tanh", sb_tanh, tanh, SB_TINY, 0x1p100f, 1e-6},
    {"tanh", sb_tanh, tanh, -SB_TINY, -0x1p100f, 1e-6},
    {"sqrt", sb_sqrt, sqrt, SB_TINY, 0x1p127f, 1.2e-7},
};

static void functions_keep_their_error_bounds(void **state) {
    (void)state;
    for (const error_bound *bound = bounds; bound < bounds + SB_COUNT(bounds); bound++) {
        const uint32_t stride = (sb_bits(bound->to) - sb_bits(bound->from)) / SAMPLES | 1;
        for (uint32_t bits = sb_bits(bound->from); bits <= sb_bits(bound->to); bits += stride) {
            const float x = sb_from_bits(bits);
            const double error = fabs(bound->ours(x) / bound->exact(x) - 1);
            if (!(error <= bound->relative))
                fail_msg("%s(%a) is off by %g", bound->name, x, error);
        }
    }
}

static void activations_vanish_far_below_zero(void **state) {
    (void)state;
    for (int exponent = 6; exponent <= 39; exponent++) {
        assert_true(sb_flush(sb_silu(-ldexpf(1.0f, exponent))) == 0.0f);
        assert_true(sb_flush(sb_gelu_tanh(-ldexpf(1.0f, exponent))) == 0.0f);
        assert_true(sb_flush(sb_gelu_erf(-ldexpf(1.0f, exponent))) == 0.0f);
    }
    for (int step = 0; step < 12000; step++) {
        const float x = (float)step * -0.001f;
        assert_true(fabs(sb_gelu_erf(x) - exact_gelu_erf(x)) < 3e-7);
    }
}

static void sine_and_cosine_are_within_3e_7(void **state) {
    (void)state;
    for (uint64_t phase = 0; phase <= UINT32_MAX; phase += 4099) {
        const double angle = 2 * PI * 0x1p-32 * (double)phase;
        assert_true(fabs(sb_sine((uint32_t)phase) - sin(angle)) < 3e-7);
        assert_true(fabs(sb_cosine((uint32_t)phase) - cos(angle)) < 3e-7);
    }
    for (uint32_t quarter = 0; quarter < 4; quarter++)
        assert_true(fabs(sb_sine(quarter << 30) - sin(quarter * PI / 2)) < 3e-7);
}

static void rounding_takes_ties_to_even(void **state) {
    (void)state;
    for (int eighths = -8 * 16384; eighths <= 8 * 16384; eighths++) {
        const double x = eighths / 8.0;
        const double spacing = fabs(x) < 2048 ? 1 : ldexp(1, ilogb(x) - 10);
        assert_true(sb_round((float)x) == rint(x));
        assert_true(sb_round_wide((float)x) == rint(x / spacing) * spacing);
    }
}

static void halves_convert_exactly(void **state) {
    (void)state;
    for (uint16_t half = 0; half < 0x7c00; half++) {
        const int exponent = half >> 10;
        const float value =
            ldexpf((float)((half & 0x3ff) + (exponent ? 0x400 : 0)), SB_MAX(exponent, 1) - 25);
        const float tie = value + ldexpf(0.5f, SB_MAX(exponent, 1) - 25);
        assert_true(sb_from_half(half) == value);
        assert_true(sb_from_half(half | 0x8000) == -value);
        assert_int_equal(sb_to_half(-value), half | 0x8000);
        assert_int_equal(sb_to_half(tie), half + half % 2);
        assert_int_equal(sb_to_half(nextafterf(tie, 0)), half);
        assert_int_equal(sb_to_half(nextafterf(tie, INFINITY)), half + 1);
    }
    assert_true(isinf(sb_from_half(0x7c00)) && isnan(sb_from_half(sb_to_half(NAN))));
}

static int32_t squared_norm(const float *values, uint32_t count) {
    int16_t codes[SB_WIDE_GROUP];
    int32_t sum = 0;
    sb_encode_wide(values, count, codes);
    for (uint32_t i = 0; i < count; i++) {
        assert_true(sb_from_half(sb_to_half(codes[i])) == (float)codes[i]);
        sum += codes[i] * codes[i];
    }
    return sum;
}

/* The worst groups have equal values that all round down in the estimate of the norm and up as codes,
 * behind leaders with the least mantissa, where the estimate is coarsest. */
static void a_wide_norm_never_passes_4096(void **state) {
    (void)state;
    float values[SB_WIDE_GROUP];
    for (uint32_t leaders = 1; leaders <= 3; leaders++)
        for (int whole = 0; whole < 2048; whole++)
            for (int eighths = 0; eighths < 32; eighths++) {
                for (uint32_t i = 0; i < SB_WIDE_GROUP; i++)
                    values[i] = i < leaders ? 2048.49f + (float)eighths : (float)whole + 0.499f;
                assert_in_range(squared_norm(values, SB_WIDE_GROUP), 4050 * 4050, EXACT_LIMIT);
            }
}

static void random_wide_groups_use_their_range(void **state) {
    (void)state;
    sb_random random = 0;
    float values[SB_WIDE_GROUP];
    for (int round = 0; round < 50000; round++) {
        const uint32_t count = 1 + sb_random_below(&random, SB_WIDE_GROUP);
        const uint32_t spread = 1 + sb_random_below(&random, 14);
        const int exponent = (int)sb_random_below(&random, 110) - 27;
        for (uint32_t i = 0; i < count; i++)
            values[i] = ldexpf(1.0f + fabsf(sb_random_normal(&random)),
                               exponent + (int)sb_random_below(&random, spread));
        assert_in_range(squared_norm(values, count), 4050 * 4050, EXACT_LIMIT);
    }
}

/* Every follower's weight lies near a tie, where rounding adds the most. */
static void attention_weights_keep_their_sums_exact(void **state) {
    (void)state;
    for (int whole = 0; whole < (int)SB_WEIGHT_SUM / SB_BLOCK_KEYS; whole++) {
        const float follower = (float)whole + 0.501f;
        const float leader = SB_WEIGHT_SUM - (SB_BLOCK_KEYS - 1) * follower;
        const float inverse = sb_weight_scale(SB_WEIGHT_SUM).inverse;
        const double sum =
            sb_round_wide(leader * inverse) + (SB_BLOCK_KEYS - 1) * sb_round_wide(follower * inverse);
        assert_true(sum * SB_VALUE_TOP <= EXACT_LIMIT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(functions_keep_their_error_bounds),
                                       cmocka_unit_test(activations_vanish_far_below_zero),
                                       cmocka_unit_test(sine_and_cosine_are_within_3e_7),
                                       cmocka_unit_test(rounding_takes_ties_to_even),
                                       cmocka_unit_test(halves_convert_exactly),
                                       cmocka_unit_test(a_wide_norm_never_passes_4096),
                                       cmocka_unit_test(random_wide_groups_use_their_range),
                                       cmocka_unit_test(attention_weights_keep_their_sums_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
