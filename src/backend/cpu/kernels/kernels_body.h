/* Every kernel, written once over the lane vocabulary. No include guard: an instruction set's file includes
 * its lanes_*.h, defines KERNELS as the name of its table, and includes this. */
#include "backend/cpu/kernels.h"
#include "num/norm.h"

#include <float.h>

#define TASK_TOKENS 128
#define TASK_PANELS 4

#include "backend/cpu/kernels/operand_body.h"
#include "backend/cpu/kernels/unpack_body.h"

#include "backend/cpu/kernels/dot_body.h"
#include "backend/cpu/kernels/span_body.h"
#include "backend/cpu/kernels/terms_body.h"

#ifdef SB_QUAD_BIAS
#include "backend/cpu/kernels/core_quads_body.h"
#else
#include "backend/cpu/kernels/core_pairs_body.h"
#endif

#include "backend/cpu/kernels/tile_body.h"

#include "backend/cpu/kernels/epilogue_body.h"

#include "backend/cpu/kernels/matmul_body.h"
#include "backend/cpu/kernels/thin_body.h"

#include "backend/cpu/kernels/encode_body.h"

#include "backend/cpu/kernels/rows_body.h"

#include "backend/cpu/kernels/delta_body.h"
#include "backend/cpu/kernels/pictures_body.h"
#include "backend/cpu/kernels/relative_body.h"
#include "backend/cpu/kernels/streams_body.h"

#include "backend/cpu/kernels/cache_body.h"

#include "backend/cpu/kernels/queries_body.h"

#include "backend/cpu/kernels/attention_panels_body.h"
#include "backend/cpu/kernels/attention_tiles_body.h"

#include "backend/cpu/kernels/attention_body.h"

#include "backend/cpu/kernels/attention_parts_body.h"
#include "backend/cpu/kernels/index_body.h"

/* Compiled with the kernels' own flags, so it sees what the compiler does to them. */
static sb_probe_fault probe(void) {
    const volatile float hidden = SB_PROBE_INPUT;
    const sb_floats input = sb_v_splat(hidden);
    if (sb_v_fma(input, input, sb_v_splat(-0x1.002p0f))[SB_LANES - 1] != 0x1p-24f)
        return SB_PROBE_UNFUSED;
    return sb_probe_floats(hidden);
}

const sb_kernels KERNELS = {
    .panel_form = {PANEL_ROWS, BYTES_AN_ITEM, encode_weights},
    .operand_bytes = operand_bytes,
    .block_bytes = block_bytes,
    .probe = probe,
    .quantize = quantize,
    .quantize_short = quantize_short,
    .normalize = normalize,
    .mix = mix,
    .activate = activate_row,
    .multiplier = {SB_TILE_TOKENS, TASK_TOKENS, TASK_PANELS, multiply},
    .multiply_thin = multiply_thin,
    .convolve = convolve,
    .depthwise = depthwise,
    .sum_chunk = sum_chunk,
    .normalize_pixel = normalize_pixel,
    .relate = relate,
    .prepare_delta = prepare_delta,
    .recur_delta = recur_delta,
    .join = join,
    .add_scaled = add_scaled,
    .dot_rows = dot_rows,
    .causal_conv = causal_conv,
    .store_group = store_group,
    .choose_groups = choose_groups,
    .argmax = argmax,
    .store_keys = store_keys,
    .attend = attend,
    .find_parts = find_parts,
    .fold_parts = fold_parts,
};
