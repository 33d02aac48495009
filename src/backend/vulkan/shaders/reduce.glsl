/* Sums and maxima across a workgroup, through shared memory. Every thread takes part and gets the result. */
layout(local_size_x = SB_VK_ROW_THREADS) in;

const uint PASS_COLUMNS = 4 * SB_VK_ROW_THREADS; /* a thread takes four adjacent ones */
const uint LANE_QUADS = SB_NORM_LANES / PASS_COLUMNS;

shared vec4 tree_leaves[SB_VK_ROW_THREADS], tree_branches[8];
shared uint integer_totals[SB_VK_ROW_THREADS];

#define TREE_OF_8(values, i, apart)                                                                          \
    (((values[i] + values[i + 4 * apart]) + (values[i + 2 * apart] + values[i + 6 * apart])) +               \
     ((values[i + apart] + values[i + 5 * apart]) + (values[i + 3 * apart] + values[i + 7 * apart])))

/* sb_tree_sum of 256 lanes. */
float tree_sum(vec4 lanes) {
    tree_leaves[THREAD] = lanes;
    barrier();
    if (THREAD < 8)
        tree_branches[THREAD] = TREE_OF_8(tree_leaves, THREAD, 8);
    barrier();
    const vec4 last = TREE_OF_8(tree_branches, 0, 1);
    return (last.x + last.z) + (last.y + last.w);
}

/* sb_tree_sum of SB_NORM_LANES lanes. */
float tree_sum(vec4 lanes[LANE_QUADS]) {
    return tree_sum((lanes[0] + lanes[2]) + (lanes[1] + lanes[3]));
}

/* The sum or the maximum over each run of `threads` threads. */
uint combine(uint value, uint threads, bool maximum) {
    barrier();
    integer_totals[THREAD] = 0;
    barrier();
    if (maximum)
        atomicMax(integer_totals[THREAD / threads], value);
    else
        atomicAdd(integer_totals[THREAD / threads], value);
    barrier();
    return integer_totals[THREAD / threads];
}

#define EACH(function, values)                                                                               \
    vec4(function(values.x), function(values.y), function(values.z), function(values.w))

uint largest_magnitude(vec4 values) {
    return max(max(sb_magnitude(values.x), sb_magnitude(values.y)),
               max(sb_magnitude(values.z), sb_magnitude(values.w)));
}

uint wide_squares(vec4 values, float prescale) {
    return sb_wide_square(values.x, prescale) + sb_wide_square(values.y, prescale) +
           sb_wide_square(values.z, prescale) + sb_wide_square(values.w, prescale);
}

/* For the codes of a peak group, which are under 2048, sb_round_wide is sb_round. */
vec4 encode(vec4 values, sb_group_scale group) {
    const vec4 scaled = values * group.inverse;
    return group.inverse == 0 ? vec4(0) : EACH(sb_round_wide, scaled);
}
