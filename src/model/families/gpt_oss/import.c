/* gpt-oss's folders. One tensor has all experts' gates and ups, which take turns row by row. */
#include "model/families/gpt_oss/gpt_oss.h"
#include "model/import/decoder.h"

static const sb_import_setting settings[] = {{"swiglu_limit", {"7"}}, {"swiglu_alpha", {"1.702"}}, {0}};

static const sb_import_tensor layer_tensors[] = {
    {"input_layernorm.weight", "attn_norm.weight", 0},
    {"post_attention_layernorm.weight", "post_attention_norm.weight", 0},
    {"self_attn.sinks", "attn_sinks.weight", 0},
    {"mlp.router.weight", "ffn_gate_inp.weight", SB_IMPORT_BIASED},
    {"mlp.experts.down_proj_bias", "ffn_down_exps.bias", 0},
    {0},
};

static sb_status derive(sb_import *import) {
    if (!sb_json_member(import->config, "rope_scaling") && !sb_json_member(import->config, "rope_parameters"))
        return SB_FAIL(import->error, FILE, "%s: config.json needs rope_scaling or rope_parameters",
                       sb_source_path(import->source));
    SB_TRY(sb_import_expert_counts(import, 128, 4));
    SB_TRY(sb_import_set_count(import, "expert_feed_forward_length",
                               sb_import_known(import, "feed_forward_length")));
    SB_TRY(sb_import_window(import, (sb_import_windows){.usual_window = 128,
                                                        .by_layer_types = true,
                                                        .period = SB_GPT_OSS_PERIOD,
                                                        .file_period = SB_GPT_OSS_PERIOD}));
    SB_TRY(sb_source_set_bool(import->source, SB_GPT_OSS_TRUNCATE, true,
                              import->error)); /* unless it is denied */
    return sb_import_decoder(
        import,
        (sb_decoder_defaults){
            .context = 131072, .epsilon = 1e-5, .key_heads = 8, .head_width = 64, .rope.theta = 150000});
}

/* A stored tensor has `turns` products, of which this is number `turn`. */
typedef struct expert_product {
    sb_name stored, name;
    uint32_t rows, columns, turns, turn;
} expert_product;

static sb_status add_stack(const sb_import *import, const expert_product *product, sb_matrix matrix) {
    const sb_name name = sb_name_of("%s.weight", product->name.text);
    const sb_tensor stack = {name.text, 3, {product->columns, product->rows, import->experts, 1}, matrix};
    return sb_source_add_tensor(import->source, &stack, import->error);
}

/* Floats are stored as [expert][column][row]. */
static sb_status add_floats(const sb_import *import, const expert_product *product) {
    const sb_tensor wanted = {
        .shape = {(uint64_t)product->turns * product->rows, product->columns, import->experts, 1}};
    sb_matrix stored;
    SB_TRY(sb_import_shaped(import, product->stored.text, &wanted, &stored));
    if (stored.encoding->layout != SB_LAYOUT_WIDE || stored.encoding->block_bytes == 1)
        return sb_import_misfit(import, product->stored.text);
    const uint8_t **parts =
        sb_source_allocate(import->source, import->experts * sizeof *parts, import->error);
    SB_TRY_MEMORY(parts);
    const size_t size = stored.encoding->block_bytes;
    for (uint32_t expert = 0; expert < import->experts; expert++)
        parts[expert] = sb_matrix_row(&stored, expert * product->columns) + product->turn * size;
    sb_matrix matrix =
        sb_matrix_of(stored.encoding, import->experts * product->rows, product->columns, parts[0]);
    matrix.row_stride = product->turns * size;
    matrix.column_stride = stored.row_stride;
    matrix.parts = parts;
    matrix.part_rows = product->rows;
    return add_stack(import, product, matrix);
}

/* MXFP4 is stored as [expert][row][column], with the codes in one tensor and the exponents in another. */
static sb_status add_codes(const sb_import *import, const expert_product *product,
                           const sb_safetensor *codes) {
    const sb_safetensor *exponents =
        sb_import_claim(import, sb_name_of("%s_scales", product->stored.text).text);
    const uint64_t rows = (uint64_t)import->experts * product->rows, blocks = product->columns / SB_BLOCK;
    if (!exponents || strcmp(codes->dtype, "U8") != 0 || strcmp(exponents->dtype, "U8") != 0 || !blocks ||
        product->columns % SB_BLOCK || rows > UINT32_MAX ||
        exponents->bytes.length != rows * product->turns * blocks ||
        codes->bytes.length != exponents->bytes.length * (SB_BLOCK / 2))
        return sb_import_misfit(import, codes->tensor.name);
    sb_matrix matrix = sb_matrix_of(&sb_encoding_mxfp4, (uint32_t)rows, product->columns,
                                    codes->bytes.bytes + (size_t)product->turn * product->columns / 2);
    matrix.row_stride = (size_t)product->turns * product->columns / 2;
    matrix.exponents = (const uint8_t *)exponents->bytes.bytes + product->turn * blocks;
    matrix.mapped = true;
    return add_stack(import, product, matrix);
}

static sb_status add_bias(const sb_import *import, const expert_product *product) {
    const sb_tensor wanted = {.shape = {(uint64_t)product->turns * product->rows, import->experts, 1, 1}};
    const sb_name name = sb_name_of("%s.bias", product->name.text);
    sb_tensor bias = {name.text, 2, {product->rows, import->experts, 1, 1}, .matrix = {0}};
    SB_TRY(sb_import_shaped(import, sb_name_of("%s_bias", product->stored.text).text, &wanted, &bias.matrix));
    bias.matrix.columns = product->rows;
    bias.matrix.column_runs = (sb_runs){1, product->turns, product->rows};
    bias.matrix.data += (size_t)product->turn * bias.matrix.encoding->block_bytes;
    bias.matrix.mapped = false;
    return sb_source_add_tensor(import->source, &bias, import->error);
}

static sb_status import_experts(const sb_import *import, uint32_t layer, const char *stored_stem,
                                const char *stem) {
    (void)layer;
    const uint32_t width = sb_import_known(import, "embedding_length"),
                   hidden = sb_import_known(import, "feed_forward_length");
    const sb_name both = sb_name_of("%smlp.experts.gate_up_proj", stored_stem);
    const expert_product products[] = {{both, sb_name_of("%sffn_gate_exps", stem), hidden, width, 2, 0},
                                       {both, sb_name_of("%sffn_up_exps", stem), hidden, width, 2, 1},
                                       {sb_name_of("%smlp.experts.down_proj", stored_stem),
                                        sb_name_of("%sffn_down_exps", stem), width, hidden, 1, 0}};
    for (const expert_product *product = products; product < products + 3; product++) {
        const sb_safetensor *codes =
            sb_import_claim(import, sb_name_of("%s_blocks", product->stored.text).text);
        SB_TRY(codes ? add_codes(import, product, codes) : add_floats(import, product));
        if (product->turns > 1)
            SB_TRY(add_bias(import, product));
    }
    return SAMEBITS_OK;
}

const sb_importer sb_gpt_oss_importers[] = {
    {.model_type = "gpt_oss",
     .architecture = "gpt-oss",
     .prefix = "model.",
     .layer_prefix = "layers.",
     .settings = settings,
     .keys = sb_decoder_keys,
     .tensors = sb_decoder_tensors,
     .layer_tensors = {layer_tensors, sb_attention_tensors},
     .applied = {"quantization_config"},
     .derive = derive,
     .import_layer = import_experts},
    {0},
};
