/* Reads and writes a receipt's JSON. It means the same after any JSON library has rewritten it: the seed is a
 * string, since many libraries round numbers past 2^53, and a whole number may stand for a real. */
#include "base/json.h"
#include "base/memory.h"
#include "model/blocks/rope.h"
#include "task/generate/receipt.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define FLOAT_DIGITS 9
#define MOST_TOKENS ((size_t)1 << 30)

/* ---- Writing. Jansson passes on a NULL, so a lack of memory shows once, at the end. ---- */

/* Returns the shortest decimal that reads back as the value. */
static json_t *real_of(float value) {
    char text[32];
    int digits = 0;
    do
        snprintf(text, sizeof text, "%.*g", ++digits, value);
    while (digits < FLOAT_DIGITS && (float)strtod(text, NULL) != value);
    return json_real(strtod(text, NULL));
}

static json_t *append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *ids_of(const int32_t *tokens, size_t count) {
    json_t *ids = json_array();
    for (size_t i = 0; i < count; i++)
        ids = append(ids, json_integer(tokens[i]));
    return ids;
}

static json_t *sampling_of(const sb_sampler_chain *chain) {
    const sb_sampling *sampling = &chain->sampling;
    json_t *biases = json_array();
    for (size_t i = 0; i < sampling->bias_count; i++)
        biases =
            append(biases, json_pack("[io]", sampling->biases[i].token, real_of(sampling->biases[i].bias)));
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, sampling->seed);
    /* clang-format off */
    return json_pack("{ss so sI so so so sI so so so so}",
                     "seed", seed,
                     "temperature", real_of(sampling->temperature),
                     "top_k", (json_int_t)sampling->top_k,
                     "top_p", real_of(sampling->top_p),
                     "min_p", real_of(sampling->min_p),
                     "repeat_penalty", real_of(sampling->repeat_penalty),
                     "repeat_window", (json_int_t)sampling->repeat_window,
                     "presence_penalty", real_of(sampling->presence_penalty),
                     "frequency_penalty", real_of(sampling->frequency_penalty),
                     "logit_bias", biases,
                     "stop_tokens", ids_of(chain->stop_tokens, chain->stop_count));
    /* clang-format on */
}

static json_t *grammar_of(const sb_grammar *grammar) {
    if (!grammar)
        return json_null();
    return json_pack("{ss ss ss ss ss}", grammar->gbnf.bytes ? "gbnf" : "schema",
                     grammar->gbnf.bytes ? grammar->gbnf.bytes : grammar->schema.bytes, "prefix",
                     grammar->prefix.bytes, "suffix", grammar->suffix.bytes, "reasoning_start",
                     grammar->reasoning_start.bytes, "reasoning_end", grammar->reasoning_end.bytes);
}

static json_t *token_hashes_of(const sb_digest *digests, size_t count) {
    char *digits = sb_allocate(count, SB_SHORT_HASH_DIGITS, NULL);
    for (size_t i = 0; digits && i < count; i++) {
        const samebits_hash hash = sb_digest_in_hex(digests[i]);
        memcpy(digits + i * SB_SHORT_HASH_DIGITS, hash.hex, SB_SHORT_HASH_DIGITS);
    }
    json_t *text = json_stringn(digits, count * SB_SHORT_HASH_DIGITS);
    free(digits);
    return text;
}

static json_t *vision_of(const sb_sequence *sequence) {
    const sb_pictures *pictures = sequence->pictures;
    if (!pictures)
        return json_null();
    json_t *hashes = json_array();
    for (size_t i = 0; i < pictures->count; i++) {
        const samebits_hash hash = sb_digest_in_hex(pictures->entries[i].bitmap->digest);
        hashes = append(hashes, json_string(hash.hex));
    }
    return json_pack("{ss si so}", "tower", sequence->session->model->vision->hash.hex, "token",
                     pictures->token, "pictures", hashes);
}

static bool is_adapted(const sb_sequence *sequence) {
    for (size_t i = 0; i < SB_COUNT(sequence->lora_scales); i++)
        if (sequence->lora_scales[i] != 0)
            return true;
    return false;
}

static json_t *loras_of(const sb_sequence *sequence) {
    const sb_loras *loras = &sequence->session->model->loras;
    json_t *list = json_array();
    for (size_t i = 0; i < loras->count; i++)
        if (sequence->lora_scales[i] != 0)
            list = append(list, json_pack("{ss so}", "hash", loras->items[i].hash.hex, "scale",
                                          real_of(sequence->lora_scales[i])));
    return list;
}

/* Adds the fields of later versions, up to the last that says anything. */
static json_t *extend(json_t *root, const sb_sequence *sequence) {
    const sb_rope_choice rope = sequence->session->model->text.positions.choice;
    const sb_sampler_chain *chain = &sequence->chain;
    const int version = sequence->session->model->narrow_cache ? 6
                        : is_adapted(sequence)                 ? 5
                        : sequence->pictures                   ? 4
                        : chain->min_new_tokens                ? 3
                                                               : 2;
    if (version == 2 && sb_rope_is_as_first_released(rope) && !chain->allowed_count)
        return root;
    /* clang-format off */
    json_t *more = json_pack("{si s{sI ss so sI} so}",
                             "version", version,
                             "rope",
                                 "rule", (json_int_t)rope.rule,
                                 "scaling", sb_rope_scaling_names[rope.scaling],
                                 "scale", real_of(rope.scale),
                                 "original_context", (json_int_t)rope.original_context,
                             "allowed_tokens", ids_of(chain->allowed_tokens, chain->allowed_count));
    /* clang-format on */
    const bool added =
        json_object_update(root, more) == 0 &&
        (version < 3 || !json_object_set_new(root, "min_new_tokens", json_integer(chain->min_new_tokens))) &&
        (version < 4 || !json_object_set_new(root, "vision", vision_of(sequence))) &&
        (version < 5 || !json_object_set_new(root, "loras", loras_of(sequence))) &&
        (version < 6 || !json_object_set_new(root, "cache_type", json_string("q8")));
    json_decref(more);
    if (!added)
        json_decref(root);
    return added ? root : NULL;
}

sb_status sb_receipt_write(const sb_sequence *sequence, size_t count, char **text, sb_error *error) {
    const samebits_hash hash = sb_digest_in_hex(sb_sha256_of(sequence->digests, count * sizeof(sb_digest)));
    /* clang-format off */
    json_t *root = json_pack("{si sI ss so so so so so ss}",
                             "version", 1,
                             "numerics", (json_int_t)samebits_numerics_version(),
                             "model", sequence->session->model->hash.hex,
                             "sampling", sampling_of(&sequence->chain),
                             "grammar", grammar_of(sequence->chain.matcher.grammar),
                             "prompt", ids_of(sequence->tokens, sequence->prompt_length),
                             "output", ids_of(sequence->tokens + sequence->prompt_length, count),
                             "token_hashes", token_hashes_of(sequence->digests, count),
                             "logits_hash", hash.hex);
    /* clang-format on */
    root = extend(root, sequence);
    *text = root ? sb_json_to_text(root, JSON_COMPACT | JSON_REAL_PRECISION(FLOAT_DIGITS)) : NULL;
    json_decref(root);
    return *text ? SAMEBITS_OK : SB_FAIL(error, MEMORY, "out of memory for a receipt");
}

/* ---- Reading. A field is taken out as it is read, so those that are left are unknown. ---- */

typedef struct reader {
    json_t *object;
    json_t *taken; /* keeps the values alive */
    sb_error *error;
} reader;

static sb_status malformed(const reader *in, const char *name, const char *wanted) {
    return SB_FAIL(in->error, ARGUMENT, "the receipt's \"%s\" must be %s", name, wanted);
}

static sb_status take(const reader *in, const char *name, json_t **value) {
    *value = json_object_get(in->object, name);
    if (!*value)
        return SB_FAIL(in->error, ARGUMENT, "the receipt lacks \"%s\"", name);
    if (json_array_append(in->taken, *value))
        return SB_FAIL(in->error, MEMORY, "out of memory for a receipt");
    json_object_del(in->object, name);
    return SAMEBITS_OK;
}

static sb_status take_object(const reader *outer, const char *name, reader *inner) {
    *inner = *outer;
    SB_TRY(take(outer, name, &inner->object));
    return json_is_object(inner->object) ? SAMEBITS_OK : malformed(outer, name, "an object");
}

/* Ignoring an unknown field would vouch for a claim that was never checked. */
static sb_status refuse_unknown(const reader *in) {
    const char *name = json_object_iter_key(json_object_iter(in->object));
    return name ? SB_FAIL(in->error, ARGUMENT, "the receipt has the unknown field \"%.80s\"", name)
                : SAMEBITS_OK;
}

static bool is_whole(const json_t *value, double most) {
    const double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number <= most && number == floor(number);
}

static sb_status take_count(const reader *in, const char *name, uint32_t *count) {
    json_t *value = NULL;
    SB_TRY(take(in, name, &value));
    if (!is_whole(value, UINT32_MAX))
        return malformed(in, name, "a whole number below 2^32");
    *count = (uint32_t)json_number_value(value);
    return SAMEBITS_OK;
}

static sb_status take_real(const reader *in, const char *name, float *real) {
    json_t *value = NULL;
    SB_TRY(take(in, name, &value));
    *real = (float)json_number_value(value);
    return json_is_number(value) ? SAMEBITS_OK : malformed(in, name, "a number");
}

static sb_status take_text(const reader *in, const char *name, const char **text) {
    json_t *value = NULL;
    SB_TRY(take(in, name, &value));
    *text = json_string_value(value);
    return *text ? SAMEBITS_OK : malformed(in, name, "a string");
}

static bool is_digits(const char *text, size_t count) {
    return text && strlen(text) == count && strspn(text, "0123456789abcdef") == count;
}

static sb_status take_digits(const reader *in, const char *name, size_t count, const char **digits) {
    SB_TRY(take_text(in, name, digits));
    if (!is_digits(*digits, count))
        return SB_FAIL(in->error, ARGUMENT, "the receipt's \"%s\" must be %zu lower-case hexadecimal digits",
                       name, count);
    return SAMEBITS_OK;
}

static sb_status take_hash(const reader *in, const char *name, samebits_hash *hash) {
    const char *digits = NULL;
    SB_TRY(take_digits(in, name, sizeof hash->hex - 1, &digits));
    memcpy(hash->hex, digits, sizeof hash->hex);
    return SAMEBITS_OK;
}

static sb_status take_seed(const reader *in, uint64_t *seed) {
    const char *text = NULL;
    SB_TRY(take_text(in, "seed", &text));
    errno = 0;
    *seed = strtoull(text, NULL, 10);
    const bool valid = *text && !text[strspn(text, "0123456789")] && !errno;
    return valid ? SAMEBITS_OK : malformed(in, "seed", "the decimal digits of a number below 2^64");
}

/* Appends to a list that the receipt owns. */
static sb_status take_ids(const reader *in, const char *name, const int32_t **tokens, size_t start,
                          size_t *count) {
    json_t *array = NULL;
    SB_TRY(take(in, name, &array));
    *count = json_array_size(array);
    if (!json_is_array(array) || *count > MOST_TOKENS)
        return malformed(in, name, "an array of token ids");
    size_t capacity = start;
    SB_TRY_MEMORY(sb_reserve(tokens, &capacity, start + *count + 1, sizeof **tokens, in->error));
    for (size_t i = 0; i < *count; i++) {
        if (!is_whole(json_array_get(array, i), INT32_MAX))
            return malformed(in, name, "an array of token ids");
        ((int32_t *)*tokens)[start + i] = (int32_t)json_number_value(json_array_get(array, i));
    }
    return SAMEBITS_OK;
}

static sb_status take_biases(const reader *in, samebits_request *request) {
    json_t *array = NULL;
    SB_TRY(take(in, "logit_bias", &array));
    samebits_logit_bias *biases = sb_allocate(json_array_size(array), sizeof *biases, in->error);
    request->biases = biases;
    SB_TRY_MEMORY(biases);
    for (; request->bias_count < json_array_size(array); request->bias_count++) {
        const json_t *pair = json_array_get(array, request->bias_count);
        const json_t *token = json_array_get(pair, 0), *bias = json_array_get(pair, 1);
        if (json_array_size(pair) != 2 || !is_whole(token, INT32_MAX) || !json_is_number(bias))
            break;
        biases[request->bias_count] =
            (samebits_logit_bias){(int32_t)json_number_value(token), (float)json_number_value(bias)};
    }
    const bool valid = json_is_array(array) && request->bias_count == json_array_size(array);
    return valid ? SAMEBITS_OK : malformed(in, "logit_bias", "an array of pairs [id, bias]");
}

static sb_status take_sampling(const reader *outer, samebits_request *request) {
    reader in;
    SB_TRY(take_object(outer, "sampling", &in));
    SB_TRY(take_seed(&in, &request->seed));
    SB_TRY(take_real(&in, "temperature", &request->temperature));
    SB_TRY(take_count(&in, "top_k", &request->top_k));
    SB_TRY(take_real(&in, "top_p", &request->top_p));
    SB_TRY(take_real(&in, "min_p", &request->min_p));
    SB_TRY(take_real(&in, "repeat_penalty", &request->repeat_penalty));
    SB_TRY(take_count(&in, "repeat_window", &request->repeat_window));
    SB_TRY(take_real(&in, "presence_penalty", &request->presence_penalty));
    SB_TRY(take_real(&in, "frequency_penalty", &request->frequency_penalty));
    SB_TRY(take_biases(&in, request));
    SB_TRY(take_ids(&in, "stop_tokens", &request->stop_tokens, 0, &request->stop_count));
    return refuse_unknown(&in);
}

static sb_status take_grammar(const reader *outer, samebits_grammar_options *grammar) {
    reader in;
    if (json_is_null(json_object_get(outer->object, "grammar")))
        return take(outer, "grammar", &in.object);
    grammar->size = sizeof *grammar;
    SB_TRY(take_object(outer, "grammar", &in));
    SB_TRY(json_object_get(in.object, "gbnf") ? take_text(&in, "gbnf", &grammar->gbnf)
                                              : take_text(&in, "schema", &grammar->schema));
    SB_TRY(take_text(&in, "prefix", &grammar->prefix));
    SB_TRY(take_text(&in, "suffix", &grammar->suffix));
    SB_TRY(take_text(&in, "reasoning_start", &grammar->reasoning_start));
    SB_TRY(take_text(&in, "reasoning_end", &grammar->reasoning_end));
    return refuse_unknown(&in);
}

static sb_status take_rope(const reader *outer, sb_rope_choice *rope) {
    const char *scaling = NULL;
    reader in;
    SB_TRY(take_object(outer, "rope", &in));
    SB_TRY(take_count(&in, "rule", &rope->rule));
    if (!rope->rule)
        return malformed(&in, "rule", "at least 1");
    SB_TRY(take_text(&in, "scaling", &scaling));
    while (strcmp(scaling, sb_rope_scaling_names[rope->scaling]) != 0)
        if (rope->scaling++ == SAMEBITS_ROPE_YARN)
            return malformed(&in, "scaling", "default, none, linear or yarn");
    SB_TRY(take_real(&in, "scale", &rope->scale));
    SB_TRY(take_count(&in, "original_context", &rope->original_context));
    return refuse_unknown(&in);
}

static sb_status take_vision(const reader *outer, sb_receipt *receipt) {
    reader in;
    uint32_t token = 0;
    json_t *hashes = NULL;
    SB_TRY(take_object(outer, "vision", &in));
    SB_TRY(take_hash(&in, "tower", &receipt->tower));
    SB_TRY(take_count(&in, "token", &token));
    SB_TRY(take(&in, "pictures", &hashes));
    bool is_valid = json_array_size(hashes) > 0;
    for (size_t i = 0; i < json_array_size(hashes); i++)
        is_valid &= is_digits(json_string_value(json_array_get(hashes, i)), sizeof receipt->tower.hex - 1);
    receipt->picture_hashes = hashes;
    receipt->request.image_count = json_array_size(hashes);
    receipt->request.image_token = token;
    return is_valid ? refuse_unknown(&in) : malformed(&in, "pictures", "an array of one hash or more");
}

static sb_status take_loras(const reader *outer, bool may_be_empty, sb_loras *loras) {
    json_t *list = NULL;
    SB_TRY(take(outer, "loras", &list));
    bool is_valid = json_is_array(list) && (may_be_empty || json_array_size(list)) &&
                    json_array_size(list) <= SB_COUNT(loras->items);
    for (; is_valid && loras->count < json_array_size(list); loras->count++) {
        const reader in = {json_array_get(list, loras->count), outer->taken, outer->error};
        sb_lora *lora = &loras->items[loras->count];
        SB_TRY(take_hash(&in, "hash", &lora->hash));
        SB_TRY(take_real(&in, "scale", &lora->scale));
        SB_TRY(refuse_unknown(&in));
        for (const sb_lora *earlier = loras->items; earlier < lora; earlier++)
            is_valid &= strcmp(earlier->hash.hex, lora->hash.hex) != 0;
    }
    return is_valid ? SAMEBITS_OK : malformed(outer, "loras", "an array of 1 to 32 different adapters");
}

static sb_status take_cache_type(const reader *in, bool *narrow) {
    const char *type = NULL;
    SB_TRY(take_text(in, "cache_type", &type));
    *narrow = strcmp(type, "q8") == 0;
    return *narrow || strcmp(type, "f16") == 0 ? SAMEBITS_OK : malformed(in, "cache_type", "f16 or q8");
}

static sb_status take_receipt(const reader *in, sb_receipt *receipt) {
    samebits_request *request = &receipt->request;
    uint32_t version = 0;
    if (!json_is_object(in->object))
        return SB_FAIL(in->error, ARGUMENT, "a receipt must be a JSON object");
    SB_TRY(take_count(in, "version", &version));
    if (!version || version > SB_RECEIPT_VERSION)
        return SB_FAIL(in->error, UNSUPPORTED,
                       "the receipt has version %u, but this library reads versions 1 to %d", version,
                       SB_RECEIPT_VERSION);
    receipt->rope.rule = 1;
    if (version >= 2) {
        SB_TRY(take_rope(in, &receipt->rope));
        SB_TRY(take_ids(in, "allowed_tokens", &request->allowed_tokens, 0, &request->allowed_count));
    }
    uint32_t least = 0;
    if (version >= 3)
        SB_TRY(take_count(in, "min_new_tokens", &least));
    request->min_new_tokens = least;
    json_t *vision = json_object_get(in->object, "vision");
    if (version >= 4)
        SB_TRY(version >= 5 && json_is_null(vision) ? take(in, "vision", &vision) : take_vision(in, receipt));
    if (version >= 5)
        SB_TRY(take_loras(in, version >= 6, &receipt->loras));
    if (version >= 6)
        SB_TRY(take_cache_type(in, &receipt->narrow_cache));
    SB_TRY(take_count(in, "numerics", &receipt->numerics));
    SB_TRY(take_hash(in, "model", &receipt->model));
    SB_TRY(take_sampling(in, request));
    SB_TRY(take_grammar(in, &receipt->grammar));
    SB_TRY(take_ids(in, "prompt", &request->tokens, 0, &request->token_count));
    if (!request->token_count)
        return malformed(in, "prompt", "at least one token");
    SB_TRY(take_ids(in, "output", &request->tokens, request->token_count, &receipt->output_count));
    SB_TRY(take_digits(in, "token_hashes", receipt->output_count * SB_SHORT_HASH_DIGITS,
                       &receipt->token_hashes));
    SB_TRY(take_hash(in, "logits_hash", &receipt->logits_hash));
    return refuse_unknown(in);
}

sb_status sb_receipt_read(sb_text text, sb_receipt *receipt, sb_error *error) {
    json_t *root;
    SB_TRY(sb_json_from_argument("the receipt", text, SB_JSON_UNIQUE_KEYS, &root, error));
    receipt->document = json_array();
    const sb_status status = take_receipt(&(reader){root, receipt->document, error}, receipt);
    json_decref(root);
    return status;
}

void sb_receipt_free(sb_receipt *receipt) {
    free((void *)receipt->request.tokens);
    free((void *)receipt->request.stop_tokens);
    free((void *)receipt->request.allowed_tokens);
    free((void *)receipt->request.biases);
    free((void *)receipt->request.images);
    json_decref(receipt->document);
}
