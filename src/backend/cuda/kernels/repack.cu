// Turns experts from the CPU's panels (quant/panels.h) into slabs, so that the host needs only its own form
// of them. A block takes a tile of rows, and a thread one word of each of a slab's planes.
#include "backend/cuda/kernels/primitives.cuh"
#include "backend/cuda/pack.h"
#include "quant/panels.h"

namespace {

constexpr uint32_t THREADS = SB_SLAB_ROWS * SB_STEP_WORDS;

// Reads one row's items, each of which is stored for all rows of the panel before the next.
struct Items {
    const uint8_t *first;
    uint32_t row, rows;

    template <class T = uint32_t>
    SB_DEVICE T at(uint32_t index) const {
        return load_as<T>(first + (index * rows + row) * sizeof(T));
    }
    SB_DEVICE Items after(uint32_t bytes) const {
        return {first + bytes * rows, row, rows};
    }
    SB_DEVICE uint32_t bits(uint32_t index, uint32_t shift, uint32_t mask) const {
        return at(index) >> shift & mask * SB_IN_EACH_BYTE;
    }
    SB_DEVICE uint32_t six_bit_fields(uint32_t word) const {
        const uint32_t start = word / 4 * 3;
        return word % 4 < 3 ? bits(start + word % 4, 0, 0x3f)
                            : bits(start, 6, 0x03) | bits(start + 1, 4, 0x0c) | bits(start + 2, 2, 0x30);
    }
};

struct PanelRow {
    const sb_cuda_repack &op;
    uint32_t panel, row;

    SB_DEVICE PanelRow(const sb_cuda_repack &op, uint32_t index)
        : op(op), panel(index / op.panel_rows), row(index % op.panel_rows) {}

    SB_DEVICE Items block(uint32_t index) const {
        const size_t number = size_t(panel) * op.blocks + index;
        return {op.panels + number % SB_PLANES * op.plane_bytes + number / SB_PLANES * op.block_bytes, row,
                op.panel_rows};
    }
    SB_DEVICE Items scales(uint32_t term) const {
        const Items all = {op.panels + SB_PLANES * op.plane_bytes + panel * op.scale_bytes, row,
                           op.panel_rows};
        return all.after(term * op.term_scale_bytes);
    }
};

template <uint32_t BITS>
SB_DEVICE uint32_t four_codes(const Items &block, uint32_t word, uint32_t bytes_an_item) {
    if (BITS == 2)
        return block.bits(word / 4, word % 4 * 2, 0x03);
    if (BITS == 3)
        return word < 6 ? block.bits(word / 2, word % 2 * 3, 0x07)
                        : block.bits(word - 6, 6, 0x03) | block.bits(2, word - 2, 0x04);
    if (BITS == 4)
        return block.bits(word / 2, word % 2 * 4, 0x0f);
    if (BITS == 5)
        return word < 5 ? block.bits(word, 0, 0x1f)
                        : block.bits(word - 5, 5, 0x07) |
                              (word < 7 ? block.bits(word - 2, 3, 0x18)
                                        : block.bits(3, 2, 0x08) | block.bits(4, 1, 0x10));
    if (BITS == 6)
        return block.six_bit_fields(word);
    const uint32_t bytes =
        bytes_an_item == 4 ? block.at(word)
                           : block.at<uint16_t>(2 * word) | uint32_t(block.at<uint16_t>(2 * word + 1)) << 16;
    return bytes ^ 0x80 * SB_IN_EACH_BYTE;
}

template <uint32_t BITS>
SB_DEVICE void repack_codes(const PanelRow &from, uint32_t term, uint32_t word, uint8_t *target) {
    const sb_cuda_repack &op = from.op;
    uint32_t codes[SB_SLAB_STEPS];
    SB_EACH (step, 8)
        codes[step] = term * SB_SPAN_BLOCKS + step < op.blocks
                          ? four_codes<BITS>(from.block(term * SB_SPAN_BLOCKS + step), word, op.bytes_an_item)
                          : SB_ZERO_CODE(op.layout) * SB_IN_EACH_BYTE;
    SB_EACH (plane, int(BITS))
        store_as(target + plane * SB_PLANE_BYTES, sb_plane_word(BITS, SB_HAS(op.layout, SB_TABLE_CODES),
                                                                SB_ZERO_CODE(op.layout), codes, 1, plane));
}

// A half holds a wide code exactly.
SB_DEVICE void repack_wide_codes(const PanelRow &from, uint32_t term, uint32_t word, uint8_t *target) {
    SB_EACH (plane, 8) {
        const uint32_t block = term * SB_WIDE_BLOCKS + plane / 2;
        const uint32_t pair = block < from.op.blocks ? from.block(block).at(plane % 2 * 8 + word) : 0;
        store_as(target + plane * SB_PLANE_BYTES, pack_halves(int16_t(pair), int16_t(pair >> 16)));
    }
}

SB_DEVICE void set_word(void *bytes, int index, uint32_t word) {
    memcpy(static_cast<uint8_t *>(bytes) + index * sizeof word, &word, sizeof word);
}

SB_DEVICE uint32_t unpaired(uint32_t minimums) {
    return __byte_perm(minimums, 0, 0x3120);
}

SB_DEVICE sb_slab_scales read_scales(sb_layout layout, const Items &items, uint32_t blocks) {
    sb_span span = {};
    if (SB_HAS(layout, SB_WIDE_GROUPS))
        return {{}, items.at(0)};
    if (SB_HAS(layout, SB_BFLOAT_SCALES)) {
        SB_EACH (i, 4)
            set_word(span.halves, i, 2U * i < blocks ? items.at(i) : 0);
    } else if (SB_HAS(layout, SB_BLOCK_SCALES)) {
        SB_EACH (i, 16)
            if (i % 8U < blocks && (i < 8 || SB_HAS_SECOND_HALVES(layout)))
                span.halves[i] = items.at<uint16_t>(i / 8 * blocks + i % 8);
    } else if (SB_HAS(layout, SB_MINIMUMS)) {
        SB_EACH (i, 2)
            span.halves[i] = items.at<uint16_t>(i);
        const Items words = items.after(2 * sizeof(uint16_t));
        SB_EACH (i, 4)
            if (SB_HAS(layout, SB_FINE_SCALES)) {
                set_word(span.scales, i, words.bits(i, 0, 0x0f));
                set_word(span.minimums, i, unpaired(words.bits(i, 4, 0x0f)));
            } else if (i < 2) {
                set_word(span.scales, i, words.six_bit_fields(i));
                set_word(span.minimums, i, unpaired(words.six_bit_fields(2 + i)));
            }
    } else if (SB_HAS(layout, SB_SPAN_SCALES)) {
        span.halves[0] = items.at<uint16_t>(0);
        SB_EACH (i, 4)
            if (i < 2 || SB_HAS(layout, SB_FINE_SCALES))
                set_word(span.scales, i, items.after(sizeof(uint16_t)).at(i));
    }
    return sb_pack_scales(layout, &span);
}

SB_DEVICE void repack_slab(const sb_cuda_repack &op, uint32_t first_row, uint32_t term, uint8_t *slab) {
    const uint32_t thread = threadIdx.x;
    if (SB_HAS(op.layout, SB_CODEBOOK)) {
        const Items words = PanelRow(op, first_row + thread % SB_SLAB_ROWS).scales(term);
        for (uint32_t i = thread; i < SB_INDEXED_WORDS(op.layout) * SB_SLAB_ROWS; i += THREADS)
            store_as(slab + i * sizeof(uint32_t), words.at(i / SB_SLAB_ROWS));
        return;
    }
    // In this order the threads write adjacent words, unless the plane is direct.
    const uint32_t row = thread / 16 * 2 + thread % 2, word = thread / 2 % 2 * 4 + thread / 4 % 4;
    const PanelRow from(op, first_row + row);
    uint8_t *target = slab + sb_plane_offset(op.matrix.scaling, row, 4 * word);
    switch (SB_CODE_BITS(op.layout)) {
    case 2:
        repack_codes<2>(from, term, word, target);
        break;
    case 3:
        repack_codes<3>(from, term, word, target);
        break;
    case 4:
        repack_codes<4>(from, term, word, target);
        break;
    case 5:
        repack_codes<5>(from, term, word, target);
        break;
    case 6:
        repack_codes<6>(from, term, word, target);
        break;
    case 8:
        repack_codes<8>(from, term, word, target);
        break;
    default:
        repack_wide_codes(from, term, word, target);
    }
    if (thread >= SB_SLAB_ROWS)
        return;
    const sb_slab_scales scales =
        read_scales(op.layout, PanelRow(op, first_row + thread).scales(term),
                    min(op.blocks - term * SB_SPAN_BLOCKS, uint32_t(SB_SPAN_BLOCKS)));
    sb_place_scales(&op.matrix, &scales, thread, slab);
}

__global__ __launch_bounds__(THREADS) void repack_experts(const __grid_constant__ sb_cuda_repack op) {
    wait_for_inputs();
    const uint32_t expert = op.first_expert + blockIdx.y;
    uint8_t *slabs = const_cast<uint8_t *>(op.matrix.experts[expert]);
    if (op.skips_cached && slabs >= op.matrix.slabs)
        return;
#pragma unroll 1
    for (uint32_t term = 0; term < op.matrix.terms; term++)
        repack_slab(op, expert * op.matrix.rows + blockIdx.x * SB_SLAB_ROWS, term,
                    slabs + (size_t(blockIdx.x) * op.matrix.terms + term) * op.slab_bytes);
}

} // namespace

void sb_cuda_launch_repack(const sb_cuda_queue *queue, const sb_cuda_repack *op) {
    launch(queue, listed<repack_experts, in_no_job>, dim3(op->matrix.rows / SB_SLAB_ROWS, op->experts),
           THREADS, 0, *op);
}
