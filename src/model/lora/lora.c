#include "model/lora/lora.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "num/maths.h"

#include <stdlib.h>

#define MOST_RANK 4096U

/* With larger weights a product could overflow, and a scale of zero would not hide that from other rows. */
#define MOST_WEIGHT 0x1p30f

typedef struct tensor_row {
    const uint8_t *start;
    uint32_t number;
} tensor_row;

typedef struct attacher {
    sb_adapted_model model;
    samebits_lora given;
    float *values;    /* a row of a pair */
    tensor_row *rows; /* of the tensor at hand, by address */
    sb_error *error;
} attacher;

sb_status sb_check_lora_scale(float scale, sb_error *error) {
    if (sb_abs(scale) <= (float)SAMEBITS_MOST_LORA_SCALE)
        return SAMEBITS_OK;
    return SB_FAIL(error, ARGUMENT, "a LoRA adapter's scale must be from -%d to %d, not %g",
                   SAMEBITS_MOST_LORA_SCALE, SAMEBITS_MOST_LORA_SCALE, (double)scale);
}

void sb_hash_loras(const sb_loras *loras, sb_sha256 *state) {
    for (const sb_lora *lora = loras->items; lora < loras->items + loras->count; lora++) {
        sb_sha256_add(state, &lora->hash, sizeof lora->hash);
        sb_sha256_add(state, &lora->scale, sizeof lora->scale);
    }
}

static void read_up_row(const sb_lora_pair *pair, uint32_t row, float *values) {
    if (row >= pair->fixed_rows)
        row = pair->fixed_rows + (uint32_t)sb_stored_index(pair->runs, row - pair->fixed_rows);
    sb_matrix_floats(&pair->up, row, values);
    for (uint32_t i = 0; i < pair->up.columns; i++)
        values[i] *= pair->factor;
}

/* ---- Checking and hashing ---- */

static sb_status check_fit(const attacher *self, const sb_lora_pair *pair) {
    const sb_tensor *tensor = sb_source_tensor(self->model.source, pair->tensor.text);
    const sb_matrix *down = &pair->down, *up = &pair->up;
    if (down->rows > MOST_RANK)
        return SB_FAIL(self->error, UNSUPPORTED, "%s has a rank of %u; the most is %u", self->given.path,
                       down->rows, MOST_RANK);
    if (down->rows != up->columns || down->columns != tensor->matrix.columns ||
        pair->first_row + (uint64_t)up->rows > tensor->matrix.rows)
        return SB_FAIL(
            self->error, FILE,
            "%s is for another model than %s: it has %u x %u and %u x %u for the tensor %s of %u x %u",
            self->given.path, sb_source_path(self->model.source), up->rows, up->columns, down->rows,
            down->columns, tensor->name, tensor->matrix.rows, tensor->matrix.columns);
    return SAMEBITS_OK;
}

static sb_status hash_pair(const attacher *self, const sb_lora_pair *pair, sb_sha256 *state) {
    const uint32_t rank = pair->down.rows,
                   sizes[] = {pair->first_row, pair->up.rows, rank, pair->down.columns};
    sb_sha256_add(state, pair->tensor.text, strlen(pair->tensor.text) + 1);
    sb_sha256_add(state, sizes, sizeof sizes);
    bool is_sound = true;
    for (uint32_t row = 0; row < rank + pair->up.rows; row++) {
        const uint32_t count = row < rank ? pair->down.columns : rank;
        if (row < rank)
            sb_matrix_floats(&pair->down, row, self->values);
        else
            read_up_row(pair, row - rank, self->values);
        for (uint32_t i = 0; i < count; i++)
            is_sound &= sb_abs(self->values[i]) < MOST_WEIGHT;
        sb_sha256_add(state, self->values, count * sizeof *self->values);
    }
    return is_sound ? SAMEBITS_OK
                    : SB_FAIL(self->error, NUMERIC,
                              "%s holds a NaN or a huge weight for the tensor %s; get a sound copy",
                              self->given.path, pair->tensor.text);
}

static int by_place(const void *left, const void *right) {
    const sb_lora_pair *a = left, *b = right;
    const int order = strcmp(a->tensor.text, b->tensor.text);
    return order ? order : SB_COMPARE(a->first_row, b->first_row);
}

static sb_status describe(const attacher *self, const sb_lora_pair *pairs, size_t count, sb_lora *lora) {
    sb_sha256 state = sb_sha256_start();
    for (const sb_lora_pair *pair = pairs; pair < pairs + count; pair++) {
        if (pair > pairs && !by_place(pair - 1, pair))
            return SB_FAIL(self->error, FILE, "%s adapts the tensor %s twice", self->given.path,
                           pair->tensor.text);
        SB_TRY(hash_pair(self, pair, &state));
        lora->rank = SB_MAX(lora->rank, pair->down.rows);
    }
    lora->hash = sb_digest_in_hex(sb_sha256_finish(&state));
    for (const sb_lora *earlier = self->model.loras->items; earlier < lora; earlier++)
        if (strcmp(earlier->hash.hex, lora->hash.hex) == 0)
            return SB_FAIL(self->error, ARGUMENT, "%s is the same adapter as an earlier one; give it once",
                           self->given.path);
    return SAMEBITS_OK;
}

/* ---- Attaching. A model reads a tensor as any slices and orders of its rows, which their addresses tell.
 * ---- */

static int by_address(const void *left, const void *right) {
    const uintptr_t a = (uintptr_t)((const tensor_row *)left)->start,
                    b = (uintptr_t)((const tensor_row *)right)->start;
    return SB_COMPARE(a, b);
}

/* Gives the pair's row for one of a view's. It is past the last if the pair has none. */
static uint32_t pair_row(const attacher *self, const sb_lora_pair *pair, const sb_tensor *tensor,
                         const sb_matrix *view, uint32_t row) {
    const tensor_row wanted = {sb_matrix_row(view, row), 0};
    const tensor_row *found = bsearch(&wanted, self->rows, tensor->matrix.rows, sizeof wanted, by_address);
    return found ? found->number - pair->first_row : UINT32_MAX;
}

static sb_status add_zeros(const attacher *self, uint32_t rows, uint32_t columns, float **values) {
    sb_weights *weights = self->model.weights;
    sb_id id;
    const sb_matrix matrix = sb_matrix_of(&sb_encoding_f32, rows, columns, NULL);
    SB_TRY(sb_weights_add_matrix(weights, &matrix, true, &id, self->error));
    sb_weight *weight = &weights->items[id - 1];
    SB_TRY_MEMORY(*values = weight->owned = sb_allocate(rows, matrix.row_stride, self->error));
    weight->matrix.data = weight->owned;
    weight->is_adapter = true;
    return SAMEBITS_OK;
}

/* Adapters go in the order of their hashes, so that no sum depends on the order in which they were given. */
static void link_adapter(const attacher *self, sb_id matrix, sb_id down) {
    sb_weight *items = self->model.weights->items;
    const sb_loras *loras = self->model.loras;
    sb_id *link = &items[matrix - 1].next_adapter;
    while (*link &&
           strcmp(loras->items[items[*link - 1].adapter].hash.hex, loras->items[loras->count].hash.hex) <= 0)
        link = &items[*link - 1].next_adapter;
    items[down - 1].adapter = (uint32_t)loras->count;
    items[down - 1].layer = items[down].layer = items[matrix - 1].layer; /* so that they share a device */
    items[down - 1].next_adapter = *link;
    *link = down;
}

static sb_status attach_to_view(const attacher *self, const sb_lora_pair *pair, const sb_tensor *tensor,
                                sb_id id) {
    const sb_weights *weights = self->model.weights;
    const sb_matrix view = sb_weight_of(weights, id)->matrix;
    const size_t rank = pair->down.rows;
    float *down, *up;
    SB_TRY(add_zeros(self, pair->down.rows, view.columns, &down));
    SB_TRY(add_zeros(self, view.rows, pair->down.rows, &up));
    for (uint32_t row = 0; row < rank; row++)
        sb_matrix_floats(&pair->down, row, down + (size_t)row * view.columns);
    for (uint32_t row = 0; row < view.rows; row++) {
        const uint32_t own = pair_row(self, pair, tensor, &view, row);
        if (own < pair->up.rows)
            read_up_row(pair, own, up + row * rank);
    }
    for (size_t i = 0; !weights->rows_scale_adapters && i < view.rows * rank; i++)
        up[i] *= self->given.scale;
    link_adapter(self, id, (sb_id)weights->count - 1);
    return SAMEBITS_OK;
}

static sb_status attach(const attacher *self, const sb_lora_pair *pair) {
    const sb_tensor *tensor = sb_source_tensor(self->model.source, pair->tensor.text);
    const sb_matrix *whole = &tensor->matrix;
    for (uint32_t row = 0; row < whole->rows; row++)
        self->rows[row] = (tensor_row){sb_matrix_row(whole, row), row};
    qsort(self->rows, whole->rows, sizeof *self->rows, by_address);
    uint64_t covered = 0;
    for (sb_id id = 1; id <= self->model.weights->count && tensor->rank <= 2; id++) {
        const sb_weight *weight = sb_weight_of(self->model.weights, id);
        const sb_matrix *view = &weight->matrix;
        if (view->tensor != tensor->name || !weight->multiplied || view->columns != whole->columns ||
            view->column_stride != whole->column_stride)
            continue;
        const uint64_t before = covered;
        for (uint32_t row = 0; row < view->rows; row++)
            covered += pair_row(self, pair, tensor, view, row) < pair->up.rows;
        if (covered > before)
            SB_TRY(attach_to_view(self, pair, tensor, id));
    }
    return covered >= pair->up.rows ? SAMEBITS_OK
                                    : SB_FAIL(self->error, UNSUPPORTED,
                                              "%s adapts the tensor %s, which is no plain product here; "
                                              "merge the adapter into the model",
                                              self->given.path, tensor->name);
}

static sb_status add(attacher *self, const sb_lora_pair *pairs, size_t count) {
    sb_loras *loras = self->model.loras;
    uint32_t most_rows = 0, most_columns = MOST_RANK;
    for (size_t i = 0; i < count; i++) {
        SB_TRY(check_fit(self, &pairs[i]));
        most_rows =
            SB_MAX(most_rows, sb_source_tensor(self->model.source, pairs[i].tensor.text)->matrix.rows);
        most_columns = SB_MAX(most_columns, pairs[i].down.columns);
    }
    self->values = sb_allocate(most_columns, sizeof *self->values, self->error);
    self->rows = sb_allocate(most_rows, sizeof *self->rows, self->error);
    SB_TRY_MEMORY(self->values && self->rows);
    loras->items[loras->count] = (sb_lora){.scale = sb_flush(self->given.scale)};
    SB_TRY(describe(self, pairs, count, &loras->items[loras->count]));
    for (size_t i = 0; i < count; i++)
        SB_TRY(attach(self, &pairs[i]));
    loras->count++;
    return SAMEBITS_OK;
}

sb_status sb_add_lora(sb_adapted_model model, samebits_lora given, sb_lora_pair *pairs, size_t count,
                      sb_error *error) {
    SB_TRY(sb_check_lora_scale(given.scale, error));
    if (model.loras->count == SAMEBITS_MOST_LORAS)
        return SB_FAIL(error, ARGUMENT, "a model takes at most %d LoRA adapters", SAMEBITS_MOST_LORAS);
    if (!count)
        return SB_FAIL(error, FILE, "%s holds no LoRA weights", given.path);
    qsort(pairs, count, sizeof *pairs, by_place);
    attacher self = {model, given, .error = error};
    const sb_status status = add(&self, pairs, count);
    free(self.values);
    free(self.rows);
    return status;
}
