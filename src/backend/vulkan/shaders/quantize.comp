#version 460
/* The workgroups of a row share out its spans. With a norm, each first measures the whole row. */
#include "common.glsl"
ARGUMENTS(sb_vk_quantize);
#include "row_norm.glsl"

#define WIDE (args.group == SB_WIDE_GROUP)

sb_group_scale scale_group(vec4 values) {
    const uint largest = combine(largest_magnitude(values), args.group / 4, true);
    if (!WIDE)
        return sb_peak_scale(largest, SB_NARROW_TOP);
    const uint squares = wide_squares(values, sb_wide_prescale(largest, SB_WIDE_GROUP));
    return sb_wide_scale(largest, combine(squares, args.group / 4, false), SB_WIDE_GROUP);
}

void store_piece_sums(uint64_t term, ivec4 codes) {
    combine(uint(codes.x + codes.y + codes.z + codes.w), 4, false);
    if (THREAD >= 8)
        return;
    const uint first = THREAD % 4 * 4;
    const ivec4 sums = ivec4(integer_totals[first], integer_totals[first + 1], integer_totals[first + 2],
                             integer_totals[first + 3]);
    Words(term).at[4 * SB_VK_PIECES + THREAD] = pack_bytes(THREAD < 4 ? sums : (sums + 128) >> 8);
}

void store(uint row, uint column, vec4 codes, float scale) {
    const uint term_width = WIDE ? SB_WIDE_GROUP : SB_SPAN, terms = divide_up(args.width, term_width);
    const uint64_t term = args.operand + (uint64_t(row) * terms + column / term_width) * SB_VK_TERM_BYTES;
    if (args.group == SB_SPAN)
        store_piece_sums(term, ivec4(codes));
    if (column / term_width >= terms)
        return;
    if (WIDE)
        WordPairs(term).at[column % term_width / 4] = pack_halves(codes);
    else
        Words(term).at[THREAD] = pack_bytes(ivec4(codes));
    if (column % args.group == 0)
        Floats(term + SB_VK_TERM_SCALES_AT).at[column % term_width / args.group] = scale;
}

void main() {
    const uint row = grid_row();
    if (row >= args.rows)
        return;
    const uint source_row = args.step != 0 ? Step(args.step).at[row].output_row : row / args.copies;
    const uint64_t source = row_address(args.source, source_row);
    row_moments moments;
    if (args.norm.kind != SB_NORM_NONE)
        moments = measure_row(source, args.width, args.norm);
    for (uint first = gl_WorkGroupID.x * SB_SPAN; first < args.width; first += gl_NumWorkGroups.x * SB_SPAN) {
        const uint column = first + 4 * THREAD;
        vec4 values = load_quad(source, column, args.width);
        if (given(args.gate))
            values *= load_quad(row_address(args.gate, source_row), column, args.width);
        if (args.norm.kind != SB_NORM_NONE)
            values = normalize_quad(values, column, args.width, args.norm, moments);
        if (args.column_scales != 0)
            values *= load_quad(args.column_scales, column, args.width);
        sb_group_scale group;
        vec4 codes;
        ROLLED for (uint pass = 0; pass < args.passes; pass++) {
            group = scale_group(values);
            codes = encode(values, group);
            values = fma(-codes, vec4(group.scale), values);
        }
        store(row, column, codes, group.scale);
    }
}
