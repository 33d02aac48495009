#include "model/rope.h"

#include "base/sizes.h"
#include "format/value.h"
#include "num/precise.h"

#define MOST_PAIRS (SB_MAX_HEAD_WIDTH / 2)

typedef struct rotation {
    uint32_t pairs;
    double base;
    uint32_t original_context;
    double amplitude;
    double slowing[MOST_PAIRS]; /* what each pair's frequency is divided by */
} rotation;

static double clamp(double value, double lowest, double highest) {
    return SB_MAX(lowest, SB_MIN(value, highest));
}

double sb_yarn_amplitude(double factor, double strength) {
    return factor > 1 ? 1 + 0.1 * strength * (sb_precise_log2(factor) * SB_LN_2) : 1;
}

/* The pair, as a real number, that makes this many turns within the original context. */
static double pair_with_turns(const rotation *self, double turns) {
    const double wavelength = self->original_context / turns;
    return self->pairs * sb_precise_log2(wavelength / SB_TWO_PI) / sb_precise_log2(self->base);
}

/* Fast pairs keep their frequency, slow ones are stretched by the whole factor, and a ramp joins them. */
static void scale_by_yarn(sb_reader *reader, rotation *self, double factor) {
    const float fast = sb_read_float(reader, "rope.scaling.yarn_beta_fast", SB_OPTIONAL, SB_YARN_FAST_TURNS);
    const float slow = sb_read_float(reader, "rope.scaling.yarn_beta_slow", SB_OPTIONAL, SB_YARN_SLOW_TURNS);
    const float stated = sb_read_float(reader, "rope.scaling.yarn_attn_factor", SB_OPTIONAL, 0);
    sb_require(reader, sb_read_float(reader, "rope.scaling.yarn_log_multiplier", SB_OPTIONAL, 0) == 0,
               SAMEBITS_ERROR_UNSUPPORTED, "YaRN's yarn_log_multiplier is not supported");
    sb_require(reader, sb_read_float(reader, "rope.scaling.yarn_ext_factor", SB_OPTIONAL, 1) == 1,
               SAMEBITS_ERROR_UNSUPPORTED, "a yarn_ext_factor other than 1 is not supported");
    sb_require(reader, slow > 0 && fast >= slow && self->base > 1, SAMEBITS_ERROR_FILE,
               "YaRN needs a base above 1 and 0 < yarn_beta_slow <= yarn_beta_fast");
    if (reader->status != SAMEBITS_OK)
        return;
    const double low = SB_MAX(floor(pair_with_turns(self, fast)), 0);
    const double high = SB_MIN(ceil(pair_with_turns(self, slow)), 2.0 * self->pairs - 1);
    for (uint32_t pair = 0; pair < self->pairs; pair++) {
        const double ramp = clamp((pair - low) / SB_MAX(high - low, 0.001), 0, 1);
        self->slowing[pair] = 1 / (1 - ramp + ramp / factor);
    }
    self->amplitude *= stated > 0 ? stated : sb_yarn_amplitude(factor, 1);
}

static void read_scaling(sb_reader *reader, rotation *self) {
    const sb_text type = sb_read_text(reader, "rope.scaling.type");
    const float older = sb_read_float(reader, "rope.scale_linear", SB_OPTIONAL, 0);
    const float stated = sb_read_float(reader, "rope.scaling.factor", SB_OPTIONAL, older);
    const double factor = stated == 0 || sb_text_equals(type, "none") ? 1 : stated;
    if (sb_text_equals(type, "yarn")) {
        scale_by_yarn(reader, self, factor);
        return;
    }
    sb_require(reader,
               !type.length || sb_text_equals(type, "none") || sb_text_equals(type, "linear") ||
                   sb_text_equals(type, "longrope"),
               SAMEBITS_ERROR_UNSUPPORTED,
               "RoPE scaling '%.*s' is not supported; these are: none, linear, yarn, longrope",
               (int)SB_MIN(type.length, 64), type.bytes);
    for (uint32_t pair = 0; pair < self->pairs; pair++)
        self->slowing[pair] = factor;
}

static void slow_each_pair(rotation *self, const sb_matrix *stored) {
    float factors[MOST_PAIRS];
    if (!stored)
        return;
    sb_matrix_floats(stored, 0, factors);
    for (uint32_t pair = 0; pair < self->pairs; pair++)
        self->slowing[pair] *= factors[pair];
}

/* Other engines switch factors with the length of a sequence or a cache, which would change its bits. */
static const sb_matrix *read_longrope_factors(sb_reader *reader, const rotation *self, uint32_t context) {
    const bool present = sb_source_tensor(reader->source, "rope_factors_long.weight") ||
                         sb_source_tensor(reader->source, "rope_factors_short.weight");
    if (!present)
        return NULL;
    const sb_matrix *far = sb_read_tensor(reader, "rope_factors_long", "weight", SB_REQUIRED, 1, self->pairs);
    const sb_matrix *near =
        sb_read_tensor(reader, "rope_factors_short", "weight", SB_REQUIRED, 1, self->pairs);
    return context > self->original_context ? far : near;
}

static sb_rope finish(sb_reader *reader, const rotation *self, bool split) {
    sb_rope rope = {.pairs = self->pairs, .split = split};
    sb_require(reader, self->amplitude >= 0x1p-10 && self->amplitude <= 0x1p10, SAMEBITS_ERROR_FILE,
               "its RoPE attention factor %g is out of range", self->amplitude);
    if (reader->status == SAMEBITS_OK)
        rope.amplitude = (float)self->amplitude;
    for (uint32_t pair = 0; pair < self->pairs && reader->status == SAMEBITS_OK; pair++) {
        const double unscaled = sb_precise_exp2(-sb_precise_log2(self->base) * pair / self->pairs);
        const double radians = unscaled / self->slowing[pair];
        sb_require(reader, radians > 0 && radians < 6, SAMEBITS_ERROR_FILE,
                   "its RoPE scaling factor %g is out of range", self->slowing[pair]);
        if (reader->status == SAMEBITS_OK)
            rope.frequencies[pair] = (uint64_t)(radians / SB_TWO_PI * 0x1p64);
    }
    return rope;
}

sb_rope sb_read_rope(sb_reader *reader, uint32_t context, bool split, uint32_t head_width) {
    const uint32_t rotated = sb_read_count(reader, "rope.dimension_count", head_width, head_width);
    rotation self = {.pairs = rotated / 2};
    self.base = sb_read_float(reader, "rope.freq_base", SB_OPTIONAL, 10000);
    self.amplitude = sb_read_float(reader, "rope.scaling.attn_factor", SB_OPTIONAL, 1);
    const uint32_t original = sb_read_number(reader, "rope.scaling.original_context_length", 0);
    self.original_context = original ? original : context;
    sb_require(reader, rotated % 2 == 0 && self.base >= 1, SAMEBITS_ERROR_FILE,
               "RoPE needs an even width and a base of at least 1, not %u and %g", rotated, self.base);
    read_scaling(reader, &self);
    slow_each_pair(&self, sb_read_tensor(reader, "rope_freqs", "weight", SB_OPTIONAL, 1, self.pairs));
    slow_each_pair(&self, read_longrope_factors(reader, &self, context));
    return finish(reader, &self, split);
}

sb_rope sb_read_plain_rope(sb_reader *reader, const char *base_key, float usual_base, const sb_rope *like) {
    rotation self = {.pairs = like->pairs, .amplitude = 1};
    self.base = sb_read_float(reader, base_key, SB_OPTIONAL, usual_base);
    sb_require(reader, self.base >= 1, SAMEBITS_ERROR_FILE, "%s.%s is %g; it must be at least 1",
               reader->architecture, base_key, self.base);
    for (uint32_t pair = 0; pair < self.pairs; pair++)
        self.slowing[pair] = 1;
    return finish(reader, &self, like->split);
}
