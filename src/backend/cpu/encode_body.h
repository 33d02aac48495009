/* The group encodings of num/group.h for vectors. Part of kernels_body.h.
 * A group is an even `count` of vectors, filled up with zeros. */

SB_SPECIALISED uint32_t largest_magnitude(const sb_floats *values, size_t count) {
    sb_words largest = sb_v_splat_word(0);
    for (size_t i = 0; i < count; i++)
        largest = sb_v_larger_word(largest, sb_v_bits(sb_v_abs(values[i])));
    return sb_v_largest_word(largest);
}

SB_SPECIALISED sb_group_scale wide_scale(const sb_floats *values, size_t count) {
    const uint32_t largest = largest_magnitude(values, count);
    const uint32_t length = (uint32_t)count * SB_LANES;
    const float prescale = sb_wide_prescale(largest, length);
    sb_words squares = sb_v_splat_word(0);
    for (size_t i = 0; i < count; i++) {
        const sb_words rounded = sb_v_to_integer(values[i] * prescale);
        squares += rounded * rounded;
    }
    return sb_wide_scale(largest, sb_v_sum_words(squares), length);
}

SB_SPECIALISED sb_words code_of(sb_floats value, float inverse, bool wide) {
    return sb_v_to_integer(wide ? sb_v_round_wide(value * inverse) : value * inverse);
}

SB_SPECIALISED void write_codes(const sb_floats *values, size_t count, float inverse, bool wide,
                                int16_t *codes) {
    if (inverse == 0.0f) {
        memset(codes, 0, count * SB_LANES * sizeof *codes);
        return;
    }
    for (size_t i = 0; i < count; i += 2)
        sb_v_store_shorts(codes + i * SB_LANES, code_of(values[i], inverse, wide),
                          code_of(values[i + 1], inverse, wide));
}

static float encode_wide(const sb_floats *values, size_t count, int16_t *codes) {
    const sb_group_scale group = wide_scale(values, count);
    write_codes(values, count, group.inverse, true, codes);
    return group.scale;
}

static float encode_wide_group(const float *group, int16_t *codes) {
    sb_floats values[SB_WIDE_GROUP / SB_LANES];
    memcpy(values, group, sizeof values);
    return encode_wide(values, SB_COUNT(values), codes);
}

/* Several groups at once, since each scale is a long chain of dependent steps. */
SB_SPECIALISED void encode_peaks(const sb_floats *values, size_t groups, size_t count, float top,
                                 int16_t *codes, float *scales) {
    sb_group_scale found[SB_SPAN_BLOCKS];
    for (size_t i = 0; i < groups; i++)
        found[i] = sb_peak_scale(largest_magnitude(values + i * count, count), top);
    for (size_t i = 0; i < groups; i++) {
        write_codes(values + i * count, count, found[i].inverse, false, codes + i * count * SB_LANES);
        scales[i] = found[i].scale;
    }
}
