/* A folder's experts as GGUF's stacks, which are views of the stored tensors. */
#include "model/import/importer.h"

#include "num/routing.h"

enum { GATE, UP, DOWN, MATRICES };

typedef struct layer_experts {
    const sb_import *import;
    const sb_import_experts *names;
    const char *stem;
    sb_name block; /* what the stored names start with */
} layer_experts;

static sb_status find(const layer_experts *layer, const char *ending, sb_tensor *tensor) {
    return sb_import_require(layer->import, sb_name_of("%s%s", layer->block.text, ending).text, tensor);
}

static sb_status find_separate(const layer_experts *layer, int which, uint32_t expert, sb_matrix *matrix) {
    const char *name = layer->names->names[which];
    sb_tensor tensor;
    SB_TRY(find(layer, sb_name_of("experts.%u.%s.weight", expert, name).text, &tensor));
    const bool like_the_others =
        !expert || (tensor.matrix.encoding == matrix->encoding && tensor.matrix.rows == matrix->rows &&
                    tensor.matrix.columns == matrix->columns);
    if (!like_the_others)
        return SB_FAIL(layer->import->error, FILE,
                       "%s: the tensor %s differs from expert 0 in shape or dtype",
                       sb_source_path(layer->import->source), tensor.name);
    if ((uint64_t)tensor.matrix.rows * layer->import->experts > INT32_MAX / 2)
        return sb_import_misfit(layer->import, tensor.name);
    *matrix = tensor.matrix;
    return SAMEBITS_OK;
}

/* Qwen3-VL's published experts are stored as [input][output], which transformers too tells by their shape. */
static bool is_transposed(const layer_experts *layer, int which, const sb_tensor *tensor) {
    const uint32_t width = sb_import_known(layer->import, "embedding_length");
    return layer->names->may_be_transposed && tensor->shape[which == DOWN] != width;
}

static sb_status find_transposed(const layer_experts *layer, int which, uint32_t expert,
                                 const sb_tensor *tensor, sb_matrix *matrix) {
    const sb_matrix *stored = &tensor->matrix;
    const uint32_t rows = which == DOWN ? stored->columns : stored->columns / 2,
                   columns = (uint32_t)tensor->shape[1];
    if (!stored->encoding->to_floats || stored->scales || (which != DOWN && stored->columns % 2) ||
        (uint64_t)rows * layer->import->experts > INT32_MAX / 2)
        return sb_import_misfit(layer->import, tensor->name);
    const size_t size = stored->encoding->block_bytes;
    *matrix = sb_matrix_of(stored->encoding, rows, columns,
                           sb_matrix_row(stored, expert * columns) + (which == UP ? rows * size : 0));
    matrix->row_stride = size;
    matrix->column_stride = stored->row_stride;
    return SAMEBITS_OK;
}

/* One tensor holds each expert's gate and then its up, and another each one's down. */
static sb_status find_stacked(const layer_experts *layer, int which, uint32_t expert, sb_matrix *matrix) {
    sb_tensor tensor;
    SB_TRY(find(layer, which == DOWN ? "experts.down_proj" : "experts.gate_up_proj", &tensor));
    if (tensor.rank == 3 && tensor.shape[2] == layer->import->experts && is_transposed(layer, which, &tensor))
        return find_transposed(layer, which, expert, &tensor, matrix);
    const uint32_t both = (uint32_t)tensor.shape[1], rows = which == DOWN ? both : both / 2;
    if (tensor.rank != 3 || tensor.shape[2] != layer->import->experts || (which != DOWN && both % 2))
        return sb_import_misfit(layer->import, tensor.name);
    *matrix = sb_matrix_slice(&tensor.matrix, expert * both + (which == UP ? rows : 0), rows);
    return SAMEBITS_OK;
}

static sb_status add_stack(const layer_experts *layer, int which, bool stacked) {
    static const char *const stems[MATRICES] = {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"};
    const sb_import *import = layer->import;
    const uint8_t **parts =
        sb_source_allocate(import->source, import->experts * sizeof *parts, import->error);
    SB_TRY_MEMORY(parts);
    sb_matrix matrix = {0};
    for (uint32_t expert = 0; expert < import->experts; expert++) {
        SB_TRY((stacked ? find_stacked : find_separate)(layer, which, expert, &matrix));
        parts[expert] = matrix.data;
    }
    matrix.parts = parts;
    matrix.part_rows = matrix.rows;
    matrix.rows *= import->experts;
    const sb_name name = sb_name_of("%s%s.weight", layer->stem, stems[which]);
    const sb_tensor stack = {name.text, 3, {matrix.columns, matrix.part_rows, import->experts}, matrix};
    return sb_source_add_tensor(import->source, &stack, import->error);
}

static sb_status add_stacks(const layer_experts *layer, bool stacked) {
    for (int which = 0; which < MATRICES; which++)
        SB_TRY(add_stack(layer, which, stacked));
    return SAMEBITS_OK;
}

sb_status sb_import_layer_experts(const sb_import *import, const sb_import_experts *names,
                                  const char *stored_stem, const char *stem) {
    const bool stacked = sb_import_claim(import, sb_name_of("%smlp.experts.gate_up_proj", stored_stem).text);
    const char *block = stacked ? "mlp" : names->block;
    const layer_experts layer = {import, names, stem, sb_name_of("%s%s.", stored_stem, block)};
    SB_TRY(sb_import_row(import, layer.block.text, stem,
                         (sb_import_tensor){"gate.weight", "ffn_gate_inp.weight", 0}));
    return add_stacks(&layer, stacked);
}

sb_status sb_import_separate_experts(const sb_import *import, const sb_import_experts *names,
                                     const char *stored_stem, const char *stem) {
    return add_stacks(&(layer_experts){import, names, stem, sb_name_of("%s", stored_stem)}, false);
}

sb_status sb_import_expert_counts(sb_import *import, uint32_t usual_experts, uint32_t usual_choices) {
    uint32_t choices;
    SB_TRY(sb_import_count(import, import->config, "num_experts", usual_experts, &import->experts));
    SB_TRY(sb_import_count(import, import->config, "num_local_experts", import->experts, &import->experts));
    SB_TRY(sb_import_count(import, import->config, "n_routed_experts", import->experts, &import->experts));
    SB_TRY(sb_import_count(import, import->config, "num_experts_per_tok", usual_choices, &choices));
    if (import->experts > SB_MAX_EXPERTS || choices > SB_MAX_CHOICES)
        return SB_FAIL(
            import->error, UNSUPPORTED, "%s: config.json chooses %u of %u experts; supported: up to %d of %d",
            sb_source_path(import->source), choices, import->experts, SB_MAX_CHOICES, SB_MAX_EXPERTS);
    SB_TRY(sb_import_set_count(import, "expert_count", import->experts));
    return sb_import_set_count(import, "expert_used_count", choices);
}
