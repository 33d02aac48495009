/* Reads multipart/form-data into the fields that a JSON body would give. The file stays in the body. */
#include "fields.h"

#include <microhttpd.h>
#include <string.h>

#define PARSER_BYTES 65536
#define MOST_FIELD_BYTES 65536
#define MOST_FIELDS 64

typedef struct form {
    exchange *call;
    buffer file, value;
    char name[64]; /* of the field that is being read */
    size_t count;
} form;

/* A form has only texts, so these are read as the JSON that they spell. */
static bool is_typed(const char *name) {
    return !strcmp(name, "temperature") || !strcmp(name, "seed") || !strcmp(name, "stream");
}

static bool end_field(form *self) {
    if (!self->count)
        return true;
    if (self->value.failed || self->file.failed)
        return OUT_OF_MEMORY(self->call);
    const buffer *text = &self->value;
    json_t *value =
        is_typed(self->name) ? json_loadb(text->bytes, text->length, JSON_DECODE_ANY, NULL) : NULL;
    if (json_object_set_new(self->call->fields, self->name,
                            value ? value : json_stringn(text->bytes, text->length)))
        return REFUSE(self->call, self->name, "must be UTF-8");
    return true;
}

static bool begin_field(form *self, const char *name) {
    if (!end_field(self))
        return false;
    if (!strcmp(name, "file") && field(self->call, name))
        return REFUSE(self->call, name, "send one file in each request");
    snprintf(self->name, sizeof self->name, "%s", name);
    self->value.length = 0;
    buffer_add(&self->value, "", 0);
    return ++self->count <= MOST_FIELDS ||
           REFUSE(self->call, NULL, "the form has over %d fields", MOST_FIELDS);
}

static enum MHD_Result take_piece(void *context, enum MHD_ValueKind kind, const char *name,
                                  const char *file_name, const char *type, const char *encoding,
                                  const char *bytes, uint64_t offset, size_t length) {
    (void)kind, (void)file_name, (void)type, (void)encoding;
    form *self = context;
    if (!name)
        return MHD_NO;
    const bool is_file = !strcmp(name, "file");
    buffer *target = is_file ? &self->file : &self->value;
    /* The parser may announce a field with an empty piece. */
    const bool goes_on = offset || (self->count && !target->length && !strcmp(name, self->name));
    if (!goes_on && !begin_field(self, name))
        return MHD_NO;
    buffer_add(target, bytes, length);
    return self->value.length <= MOST_FIELD_BYTES ||
           REFUSE(self->call, self->name, "is longer than %d bytes", MOST_FIELD_BYTES);
}

bool parse_form(exchange *call) {
    form self = {.call = call};
    call->fields = json_object();
    if (!call->fields)
        return OUT_OF_MEMORY(call);
    struct MHD_PostProcessor *parser =
        MHD_create_post_processor(call->connection, PARSER_BYTES, take_piece, &self);
    bool parsed = parser && MHD_post_process(parser, call->body.bytes, call->body.length);
    parsed = parser && MHD_destroy_post_processor(parser) && parsed && !call->status && end_field(&self);
    buffer_free(&self.value);
    buffer_free(&call->body);
    call->body = self.file;
    return parsed || (!call->status && REFUSE(call, NULL, "the body must be complete multipart/form-data"));
}
