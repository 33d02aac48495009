/* Re-encodes a model as one GGUF file, a few rows at a time. */
#include "base/fpu.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/sizes.h"
#include "format/gguf_write.h"
#include "format/mapping.h"
#include "model/image_names.h"
#include "model/z_image.h"
#include "num/half.h"
#include "task/column_scales.h"
#include "text/tokenizer.h"

#include <float.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK_WEIGHTS (1U << 21)
#define QUANTIZATION_VERSION 2

typedef struct conversion {
    const sb_source *source;
    sb_source *z_image; /* if set, the source is this view of the file */
    sb_source *layout;
    samebits_convert_options options;
    const sb_recipe *recipe;
    sb_output output;
    sb_column_scales column_scales;
    uint64_t weights_done;
    uint64_t weights_total;
    sb_error *error;
} conversion;

/* ---- What to write ---- */

static bool describes_storage(const char *key) {
    static const char *const prefixes[] = {"split.", "general.alignment", "general.file_type",
                                           "general.quantization_version"};
    for (size_t i = 0; i < SB_COUNT(prefixes); i++)
        if (strncmp(key, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static sb_status plan_keys(const conversion *job) {
    for (size_t i = 0; sb_source_value_at(job->source, i); i++) {
        const sb_value *value = sb_source_value_at(job->source, i);
        if (!describes_storage(value->key))
            SB_TRY(sb_source_set(job->layout, value, job->error));
    }
    const char *folder = sb_source_folder(job->source);
    const uint32_t vocabulary = sb_embedding_rows(job->source);
    if (folder && vocabulary && sb_folder_has(folder, "tokenizer.json"))
        SB_TRY(sb_tokenizer_export(folder, vocabulary, job->layout, job->error));
    if (job->recipe->file_type != SB_NO_FILE_TYPE)
        SB_TRY(sb_source_set_u32(job->layout, "general.file_type", job->recipe->file_type, job->error));
    return sb_source_set_u32(job->layout, "general.quantization_version", QUANTIZATION_VERSION, job->error);
}

/* Reads the number of a name such as blk.7.attn_v.weight, and returns what follows it. */
static const char *skip_layer(const char *name, uint32_t *layer) {
    static const char prefix[] = "blk.";
    *layer = 0;
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return name;
    char *end;
    *layer = (uint32_t)strtoul(name + strlen(prefix), &end, 10);
    return end + (*end == '.');
}

static uint32_t count_layers(const sb_source *source) {
    uint32_t last = 0;
    for (size_t i = 0; sb_source_tensor_at(source, i); i++) {
        uint32_t layer;
        skip_layer(sb_source_tensor_at(source, i)->name, &layer);
        last = SB_MAX(last, layer);
    }
    return last + 1;
}

/* Those of speech models follow transcribe.cpp, which refuses other encodings for them. */
static bool stays_f32(const char *name) {
    static const char *const parts[] = {"position_embd.", "token_types.",     "pos_emb.",
                                        "enc.conv.",      "pre_encode.conv.", "conv.depthwise."};
    for (size_t i = 0; i < SB_COUNT(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    return strncmp(name, "cls.", strlen("cls.")) == 0;
}

static const sb_encoding *choose_encoding(const conversion *job, const sb_tensor *tensor, uint32_t layers) {
    if (job->z_image)
        return sb_z_image_encoding(job->recipe, tensor->name, tensor->matrix.columns, layers);
    char stem[64];
    const sb_tensor *router = sb_source_tensor(job->source, "blk.0.ffn_gate_inp.weight");
    sb_matrix_role role = {.stem = stem,
                           .layers = layers,
                           .experts = router ? router->matrix.rows : 0,
                           .in_encoder = sb_source_tensor(job->source, "blk.0.attn_output_norm.weight")};
    const char *name = skip_layer(tensor->name, &role.layer);
    const char *suffix = strrchr(name, '.');
    const bool is_lstm = strstr(name, ".lstm.");
    const bool is_matrix = tensor->rank >= 2 && suffix && (strcmp(suffix, ".weight") == 0 || is_lstm);
    if (!is_matrix || stays_f32(name))
        return &sb_encoding_f32;
    snprintf(stem, sizeof stem, "%.*s", (int)(suffix - name), name);
    if (strstr(stem, "token_embd") && !sb_source_tensor(job->source, "output.weight"))
        role.stem = "output";
    const sb_encoding *wanted = sb_recipe_encoding(job->recipe, role);
    /* Only a ".weight" can have side tensors, and a convolution of one tap has rows of one value. */
    if (wanted->scaling == SB_SCALING_ROW && (is_lstm || tensor->matrix.columns == 1))
        wanted = &sb_encoding_q8_0;
    return sb_encoding_that_fits(wanted, tensor->matrix.columns);
}

static sb_status plan_tensors(conversion *job) {
    const uint32_t layers =
        job->z_image ? sb_z_image_count_blocks(job->source, "layers") : count_layers(job->source);
    for (size_t i = 0; sb_source_tensor_at(job->source, i); i++) {
        sb_tensor tensor = *sb_source_tensor_at(job->source, i);
        const sb_encoding *encoding = choose_encoding(job, &tensor, layers);
        tensor.matrix = sb_matrix_of(encoding, tensor.matrix.rows, tensor.matrix.columns, NULL);
        SB_TRY(sb_source_add_tensor(job->layout, &tensor, job->error));
        job->weights_total += (uint64_t)tensor.matrix.rows * tensor.matrix.columns;
    }
    return SAMEBITS_OK;
}

/* ---- Encoding ---- */

typedef struct chunk {
    const sb_matrix *from;
    const sb_matrix *to;
    uint32_t first_row;
    float *values;
    uint8_t *blocks;
    uint16_t *row_scales; /* of the whole tensor */
    atomic_bool not_finite;
    atomic_bool overflowed;
} chunk;

static bool all_finite(const float *values, uint32_t count) {
    uint32_t finite = 0;
    for (uint32_t i = 0; i < count; i++)
        finite += (values[i] >= -FLT_MAX) & (values[i] <= FLT_MAX);
    return finite == count;
}

static void encode_row(void *context, size_t index) {
    chunk *work = context;
    const sb_matrix *from = work->from;
    const sb_encoding *encoding = work->to->encoding;
    const uint32_t row = work->first_row + (uint32_t)index;
    float *values = work->values + index * from->columns;
    uint8_t *blocks = work->blocks + index * work->to->row_stride;
    uint16_t *scale = &work->row_scales[row];

    sb_matrix_floats(from, row, values);
    if (!all_finite(values, from->columns)) {
        work->not_finite = true;
        return;
    }
    /* Quantizing twice could move the codes, so a row that has the encoding already is kept. */
    if (from->encoding == encoding && !from->column_stride) {
        memcpy(blocks, sb_matrix_row(from, row), work->to->row_stride);
        *scale = from->row_scales ? sb_to_half(sb_matrix_row_scale(from, row)) : 0;
        return;
    }
    const uint8_t *column_scales = work->to->column_scales;
    for (size_t i = 0; column_scales && i < from->columns; i++)
        values[i] /= sb_from_half(sb_load_16(column_scales + i * sizeof(uint16_t)));
    *scale = encoding->from_floats(values, from->columns, blocks);

    sb_matrix encoded = sb_matrix_of(encoding, 1, from->columns, blocks);
    encoded.row_scales = encoding->scaling == SB_SCALING_ROW ? (const uint8_t *)scale : NULL;
    sb_matrix_floats(&encoded, 0, values);
    if (!all_finite(values, from->columns))
        work->overflowed = true;
}

static sb_status advance(conversion *job, uint64_t weights) {
    const samebits_convert_options *options = &job->options;
    job->weights_done += weights;
    if (options->progress &&
        !options->progress(options->progress_context, job->weights_done, job->weights_total))
        return SB_FAIL(job->error, CANCELLED, "the conversion was cancelled; %s was not written",
                       job->output.path);
    return sb_output_check(&job->output, job->error);
}

static sb_status write_chunks(conversion *job, const char *name, chunk *work, uint32_t chunk_rows) {
    const sb_matrix *to = work->to;
    for (; work->first_row < to->rows; work->first_row += chunk_rows) {
        const uint32_t rows = SB_MIN(chunk_rows, to->rows - work->first_row);
        sb_parallel_for(job->options.threads, rows, encode_row, work);
        if (work->not_finite)
            return SB_FAIL(job->error, NUMERIC,
                           "%s: the tensor %s holds a NaN or an infinity; get a sound copy",
                           sb_source_path(job->source), name);
        if (work->overflowed)
            return SB_FAIL(job->error, NUMERIC,
                           "%s: the tensor %s holds a weight too large for %s; run the model unconverted",
                           sb_source_path(job->source), name, to->encoding->name);
        sb_output_write(&job->output, work->blocks, rows * to->row_stride);
        sb_matrix_evict(work->from, work->first_row, rows);
        SB_TRY(advance(job, (uint64_t)rows * to->columns));
    }
    sb_gguf_end_tensor(&job->output, to, work->row_scales);
    return SAMEBITS_OK;
}

static sb_status write_tensor(conversion *job, const sb_tensor *from, const sb_matrix *to) {
    const uint32_t chunk_rows = SB_MIN(SB_DIVIDE_UP(CHUNK_WEIGHTS, to->columns), to->rows);
    chunk work = {
        .from = &from->matrix,
        .to = to,
        .values = sb_allocate(chunk_rows, to->columns * sizeof(float), job->error),
        .blocks = sb_allocate(chunk_rows, to->row_stride, job->error),
        .row_scales = sb_allocate(to->rows, sizeof(uint16_t), job->error),
    };
    const sb_status status = work.values && work.blocks && work.row_scales
                                 ? write_chunks(job, from->name, &work, chunk_rows)
                                 : SAMEBITS_ERROR_MEMORY;
    free(work.values);
    free(work.blocks);
    free(work.row_scales);
    return status;
}

static sb_status write_file(conversion *job) {
    SB_TRY(sb_gguf_write_header(&job->output, job->layout, job->error));
    for (size_t i = 0; sb_source_tensor_at(job->source, i); i++) {
        const sb_tensor *from = sb_source_tensor_at(job->source, i);
        sb_matrix to = sb_source_tensor_at(job->layout, i)->matrix;
        if (to.encoding->has_column_scales)
            SB_TRY(
                sb_column_scales_find(&job->column_scales, job->source, from, &to.column_scales, job->error));
        SB_TRY(write_tensor(job, from, &to));
    }
    return SAMEBITS_OK;
}

static sb_status convert(conversion *job, const char *path) {
    SB_TRY(sb_recipe_named(job->options.type ? job->options.type : "f16", &job->recipe, job->error));
    if (sb_holds_z_image(job->source)) {
        SB_TRY(sb_view_z_image(job->source, &job->z_image, job->error));
        job->source = job->z_image;
    }
    SB_TRY(plan_keys(job));
    SB_TRY(plan_tensors(job));
    SB_TRY(sb_output_open(&job->output, path, job->error));
    return sb_output_close(&job->output, write_file(job), job->error);
}

samebits_status samebits_convert(const samebits_file *file, const char *output_path,
                                 const samebits_convert_options *options, samebits_error *error) {
    if (!file || !output_path || !output_path[0])
        return SB_FAIL(error, ARGUMENT, "a conversion needs a model file and an output path");
    conversion job = {.source = file, .error = error};
    SB_TRY(sb_read_options(&job.options, sizeof job.options, options, error));
    if (!job.options.threads)
        job.options.threads = sb_available_cores();
    SB_TRY(sb_source_create(output_path, &job.layout, error));
    const fenv_t saved = sb_fpu_enter();
    const sb_status status = convert(&job, output_path);
    sb_fpu_leave(&saved);
    free(job.column_scales.halves);
    sb_source_free(job.layout);
    sb_source_free(job.z_image);
    return status;
}
