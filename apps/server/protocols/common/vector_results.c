/* Writes vectors and rankings. */
#include "base/sizes.h"
#include "server/protocols/common/vector_inputs.h"

#include <math.h>

/* Writes what %.8e does, ten times as fast. The scaling's error is far too small to change the float that
 * the nine digits stand for. */
static void put_float(buffer *out, char separator, float value) {
    static const double powers[] = {1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const double size = fabsf(value);
    size_t shift = 0;
    for (size_t i = 0; i + 1 < SB_COUNT(powers); i++)
        shift += size * powers[i] < 1e8;
    const double scaled = size * powers[shift];
    if (!(scaled >= 1e8 && scaled < 999999999)) {
        put(out, "%c%.8e", separator, value);
        return;
    }
    char text[] = " -d.dddddddde+00";
    uint32_t digits = (uint32_t)lrint(scaled);
    for (size_t i = 11; i > 3; i--, digits /= 10)
        text[i] = (char)('0' + digits % 10);
    text[2] = (char)('0' + digits);
    text[13] = shift ? '-' : '+';
    text[15] = (char)('0' + shift);
    const size_t first = value > 0;
    text[first] = separator;
    buffer_add(out, text + first, sizeof text - 1 - first);
}

void put_vector(buffer *out, const vector_job *self, size_t index, bool as_base64) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "base64 holds little-endian floats");
    const float *vector = self->vectors + index * self->work.model->embedder_info.width;
    if (as_base64) {
        put_base64(out, vector, self->kept_width * sizeof *vector);
        return;
    }
    for (size_t i = 0; i < self->kept_width; i++)
        put_float(out, i ? ',' : '[', vector[i]);
    put(out, "]");
}

void put_vectors(buffer *out, const vector_job *self, bool as_base64) {
    put(out, "[");
    for (size_t i = 0; i < self->count; i++) {
        put_comma(out);
        put_vector(out, self, i, as_base64);
    }
    put(out, "]");
}

void put_ranking(buffer *out, const vector_job *self, const json_t *documents, const ranking_form *form) {
    const float *ranked[MOST_INPUTS];
    vectors_rank(self, ranked);
    put(out, "[");
    for (size_t i = 0; i < self->count && i < form->most; i++) {
        const size_t index = (size_t)(ranked[i] - self->vectors);
        put(out, "%s{'index':%zu,'%s':%.9g", i ? "," : "", index, form->score,
            form->as_probability ? samebits_embedder_probability(self->work.model->embedder, *ranked[i])
                                 : *ranked[i]);
        if (form->text) {
            const sb_text text = document_at(documents, index);
            put(out, ",'%s':%s", form->text, form->nests_text ? "{'text':" : "");
            put_text(out, text.bytes, text.length);
            buffer_add(out, "}", form->nests_text);
        }
        put(out, "}");
    }
    put(out, "]");
}
