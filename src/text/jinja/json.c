/* Values from JSON, and the tojson filter, which transformers defines as Python's json.dumps. */
#include "base/sizes.h"
#include "format/json_text.h"
#include "text/jinja/builtins.h"

#include <math.h>
#include <stdio.h>

typedef struct conversion {
    json_t *root;
    sbj_value result;
} conversion;

static sbj_value convert(sbj_job *job, json_t *json) {
    sbj_value value = SBJ_OF(NONE);
    sbj_enter(job);
    if (json_is_boolean(json)) {
        value = sbj_boolean(json_is_true(json));
    } else if (json_is_number(json)) {
        value =
            json_is_integer(json) ? sbj_integer(json_integer_value(json)) : sbj_float(json_real_value(json));
    } else if (json_is_string(json)) {
        value = sbj_text(job, (sb_text){json_string_value(json), json_string_length(json)}, true);
    } else if (json_is_array(json)) {
        value = sbj_container(job, SBJ_LIST);
        for (size_t i = 0; i < json_array_size(json); i++)
            sbj_push(job, value.list, convert(job, json_array_get(json, i)));
    } else if (json_is_object(json)) {
        value = sbj_container(job, SBJ_DICT);
        sbj_dict *dict = value.dict;
        dict->capacity = json_object_size(json);
        dict->items = sbj_allocate(job, dict->capacity, sizeof *dict->items);
        for (void *item = json_object_iter(json); item; item = json_object_iter_next(json, item)) {
            dict->items[dict->count].key = sbj_text(job, sb_text_of(json_object_iter_key(item)), true);
            dict->items[dict->count++].value = convert(job, json_object_iter_value(item));
        }
    }
    sbj_leave(job);
    value.foreign = true;
    return value;
}

static void convert_root(sbj_job *job, void *context) {
    conversion *work = context;
    work->result = convert(job, work->root);
}

sbj_value sbj_read_json(sbj_job *job, sb_text text, sb_error *problem) {
    if (text.length > SBJ_MOST_TEXT_BYTES)
        SBJ_FAIL(job, "the request has more than %d MiB of JSON; shorten the conversation",
                 SBJ_MOST_TEXT_BYTES >> 20);
    conversion work = {0};
    if (sb_json_from_text(text, SB_JSON_NUL, &work.root, problem) == SAMEBITS_ERROR_MEMORY)
        sbj_fail(job, SAMEBITS_ERROR_MEMORY, "out of memory reading the chat's JSON");
    if (!work.root)
        return SBJ_OF(ABSENT);
    /* Jansson's memory is not the job's, so a failure must stop here first. */
    jmp_buf *outer = job->start;
    const sb_status status = sbj_run(job, convert_root, &work);
    json_decref(work.root);
    job->start = outer;
    if (status != SAMEBITS_OK)
        longjmp(*outer, 1);
    return work.result;
}

typedef struct writer {
    sbj_job *job;
    sbj_buffer text;
    bool ascii, sorted;
    const sbj_string *indent; /* NULL for one line */
    const sbj_string *comma, *colon;
} writer;

/* False if the character stands for itself. */
static bool spell_escape(int32_t code, bool ascii, char text[16]) {
    static const char SHORT[] = "\"\\\b\f\n\r\t", LETTERS[] = "\"\\bfnrt";
    const char *known = code >= 0 && code < 0x80 ? memchr(SHORT, code, sizeof SHORT - 1) : NULL;
    if (known)
        snprintf(text, 16, "\\%c", LETTERS[known - SHORT]);
    else if (ascii && code > 0xffff)
        snprintf(text, 16, "\\u%04x\\u%04x", (uint16_t)(0xd7c0 + (code >> 10)), 0xdc00 + (code & 0x3ff));
    else if (code >= 0 && (code < ' ' || (ascii && code > '~')))
        snprintf(text, 16, "\\u%04x", (unsigned)code);
    else
        return false;
    return true;
}

static void write_string(writer *out, const sbj_string *string, bool foreign) {
    sbj_append_character(out->job, &out->text, '"', foreign);
    sbj_spend(out->job, string->text.length / 2);
    size_t copied = 0;
    for (size_t at = 0; at < string->text.length;) {
        const sb_character character = sb_character_at(string->text, at);
        char escape[16];
        if (spell_escape(character.code, out->ascii, escape)) {
            sbj_append_part(out->job, &out->text, string, copied, at);
            sbj_append_text(out->job, &out->text, sb_text_of(escape), string->foreign[at]);
            copied = at + character.length;
        }
        at += character.length;
    }
    sbj_append_part(out->job, &out->text, string, copied, string->text.length);
    sbj_append_character(out->job, &out->text, '"', foreign);
}

static void write_scalar(writer *out, sbj_value value) {
    const char *word = NULL;
    if (value.kind == SBJ_NONE)
        word = "null";
    else if (value.kind == SBJ_BOOLEAN)
        word = value.integer ? "true" : "false";
    else if (!sbj_is_number(value))
        sbj_fail_kind(out->job, "make JSON of", value);
    else if (value.kind == SBJ_FLOAT && !isfinite(value.real))
        word = isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity";
    if (word)
        sbj_append_text(out->job, &out->text, sb_text_of(word), value.foreign);
    else
        sbj_print(out->job, &out->text, value);
}

static void write_key(writer *out, sbj_value key, bool foreign) {
    if (key.kind == SBJ_STRING) {
        write_string(out, key.string, foreign);
    } else {
        sbj_append_character(out->job, &out->text, '"', foreign);
        write_scalar(out, key);
        sbj_append_character(out->job, &out->text, '"', foreign);
    }
    sbj_append(out->job, &out->text, out->colon);
}

static void start_line(writer *out, size_t level) {
    if (!out->indent)
        return;
    sbj_append_character(out->job, &out->text, '\n', false);
    while (level--)
        sbj_append(out->job, &out->text, out->indent);
}

static void write_value(writer *out, sbj_value value, size_t level);

static void write_items(writer *out, sbj_value value, size_t level) {
    const bool is_dict = value.kind == SBJ_DICT;
    sbj_list items = is_dict ? *sbj_pairs_of(out->job, value.dict, SBJ_LIST).list : *value.list;
    if (is_dict && out->sorted)
        items = sbj_sorted(out->job, items, sbj_items_of(out->job, value), false);
    sbj_append_character(out->job, &out->text, is_dict ? '{' : '[', value.foreign);
    for (size_t i = 0; i < items.count; i++) {
        if (i)
            sbj_append(out->job, &out->text, out->comma);
        start_line(out, level + 1);
        if (is_dict)
            write_key(out, items.items[i].list->items[0], value.foreign);
        write_value(out, is_dict ? items.items[i].list->items[1] : items.items[i], level + 1);
    }
    if (items.count)
        start_line(out, level);
    sbj_append_character(out->job, &out->text, is_dict ? '}' : ']', value.foreign);
}

static void write_value(writer *out, sbj_value value, size_t level) {
    sbj_enter(out->job);
    if (value.kind == SBJ_STRING)
        write_string(out, value.string, value.foreign);
    else if (value.kind == SBJ_LIST || value.kind == SBJ_TUPLE || value.kind == SBJ_DICT)
        write_items(out, value, level);
    else
        write_scalar(out, value);
    sbj_leave(out->job);
}

sbj_value sbj_to_json(sbj_job *job, const sbj_call *call) {
    writer out = {job, .ascii = sbj_is_true(call->at[0]), .sorted = sbj_is_true(call->at[3])};
    if (sbj_is_given(call->at[1]))
        out.indent = sbj_indentation(job, call->at[1]);
    if (sbj_is_given(call->at[2])) {
        const sbj_list separators = sbj_items_of(job, call->at[2]);
        if (separators.count != 2)
            SBJ_FAIL(job, "tojson takes two separators, not %zu", separators.count);
        out.comma = sbj_need_string(job, separators.items[0]);
        out.colon = sbj_need_string(job, separators.items[1]);
    } else {
        out.comma = sbj_text(job, sb_text_of(out.indent ? "," : ", "), false).string;
        out.colon = sbj_text(job, sb_text_of(": "), false).string;
    }
    write_value(&out, call->subject, 0);
    return sbj_finish(job, &out.text);
}
