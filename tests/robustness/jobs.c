#include "jobs.h"

#include "samebits/image.h"
#include "samebits/speech.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        const samebits_status tried = (call);                                                                \
        if (tried)                                                                                           \
            return tried;                                                                                    \
    } while (0)

#define MOST_WIDTH 4096
#define PATH_BYTES 4096

static const char text[] = "An ant's 12 Äpfel, 你好!\n<|im_end|>";

typedef struct job {
    const char *path;
    const void *bytes; /* if set, they stand in for the file at the path */
    size_t length;
    samebits_error *error;
    uint64_t hash;
    samebits_device *device;
    samebits_file *file;
    samebits_tokenizer *tokenizer;
    int32_t *tokens;
    samebits_chat_template *chat;
    samebits_chat_prompt prompt;
    samebits_grammar *grammar;
    samebits_reply_decoder *decoder;
    samebits_model_options options;
    samebits_model *model, *draft_model;
    samebits_session *session;
    char *receipt, *receipts[2];
    samebits_embedder *embedder;
    samebits_embed_input input;
    samebits_audio *audio;
    samebits_transcriber *transcriber;
    samebits_diffuser *diffuser;
    uint8_t *png;
    samebits_bitmap *bitmap;
} job;

static void free_handles(job *work) {
    samebits_free(work->png);
    samebits_bitmap_free(work->bitmap);
    samebits_diffuser_close(work->diffuser);
    samebits_transcriber_free(work->transcriber);
    samebits_audio_close(work->audio);
    samebits_free(work->input.tokens);
    samebits_embedder_free(work->embedder);
    samebits_free(work->receipt);
    for (size_t i = 0; i < COUNT(work->receipts); i++)
        samebits_free(work->receipts[i]);
    samebits_session_free(work->session);
    samebits_model_free(work->draft_model);
    samebits_model_free(work->model);
    samebits_grammar_free(work->grammar);
    samebits_reply_decoder_free(work->decoder);
    samebits_free(work->prompt.text);
    samebits_free(work->prompt.tokens);
    samebits_chat_template_close(work->chat);
    samebits_free(work->tokens);
    samebits_tokenizer_close(work->tokenizer);
    samebits_file_close(work->file);
    samebits_device_close(work->device);
}

static void absorb(job *work, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        work->hash = (work->hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
}

static samebits_status open_file(job *work) {
    if (work->bytes)
        return samebits_file_open_memory(work->bytes, work->length, &work->file, work->error);
    if (work->path[0] == '@')
        return samebits_file_synthesize(work->path + 1, "q8_0", 1, &work->file, work->error);
    return samebits_file_open(work->path, &work->file, work->error);
}

static const char *find_beside(const job *work, const char *ending, char path[static PATH_BYTES]) {
    snprintf(path, PATH_BYTES, "%s%s", work->path, ending);
    return access(path, F_OK) == 0 ? path : NULL;
}

static samebits_status load_model(job *work) {
    char paths[2][PATH_BYTES];
    const samebits_lora lora = {find_beside(work, ".lora", paths[0]), 0.5f};
    samebits_model_options options = work->options;
    options.size = sizeof options;
    options.mmproj = find_beside(work, ".mmproj", paths[1]);
    options.loras = &lora;
    options.lora_count = lora.path != NULL;
    TRY(open_file(work));
    return samebits_model_load_with(work->file, work->device, &options, &work->model, work->error);
}

static samebits_status open_model(job *work) {
    TRY(load_model(work));
    return samebits_tokenizer_open(work->file, &work->tokenizer, work->error);
}

static samebits_status tokenize(job *work) {
    size_t count;
    TRY(samebits_tokenizer_open_path(work->path, &work->tokenizer, work->error));
    TRY(samebits_tokenizer_encode(work->tokenizer, text, strlen(text), 0, &work->tokens, &count,
                                  work->error));
    absorb(work, work->tokens, count * sizeof *work->tokens);
    return SAMEBITS_OK;
}

static samebits_status apply_template(job *work) {
    const samebits_chat_request request = {
        .size = sizeof request,
        .messages =
            "[{\"role\": \"system\", \"content\": \"Be brief.\"}, {\"role\": \"user\", \"content\": \"Hi\"}]",
        .tools = "[{\"type\": \"function\", \"function\": {\"name\": \"now\", \"parameters\": {}}}]",
        .time = 1};
    TRY(samebits_chat_template_open(work->tokenizer, NULL, &work->chat, work->error));
    TRY(samebits_chat_template_apply(work->chat, &request, &work->prompt, work->error));
    absorb(work, work->prompt.tokens, work->prompt.token_count * sizeof *work->prompt.tokens);
    return SAMEBITS_OK;
}

static samebits_status chat(job *work) {
    TRY(samebits_tokenizer_open_path(work->path, &work->tokenizer, work->error));
    return apply_template(work);
}

static samebits_status read_call(job *work, const samebits_reply_options *options, const char *said) {
    samebits_output output = {.size = sizeof output, .finish = SAMEBITS_FINISH_GRAMMAR};
    samebits_reply reply = {.size = sizeof reply};
    samebits_grammar_free(work->grammar);
    TRY(samebits_reply_grammar_create(work->tokenizer, options, &work->grammar, work->error));
    samebits_reply_decoder_free(work->decoder);
    TRY(samebits_reply_decoder_create(work->tokenizer, options, &work->decoder, work->error));
    samebits_free(work->tokens);
    work->tokens = NULL;
    TRY(samebits_tokenizer_encode(work->tokenizer, said, strlen(said), 0, &work->tokens, &output.token_count,
                                  work->error));
    output.tokens = work->tokens;
    TRY(samebits_reply_decode(work->decoder, &output, &reply, work->error));
    for (size_t i = 0; i < reply.event_count; i++)
        absorb(work, reply.events[i].text, reply.events[i].length);
    return SAMEBITS_OK;
}

static samebits_status call(job *work) {
    samebits_reply_options options = {
        sizeof options, .prompt = "", .form = "gemma4", .must_call = true,
        .tools = "[{\"function\": {\"name\": \"f\", \"parameters\": {\"properties\": {\"a\": {\"type\": "
                 "\"array\"}}, \"required\": [\"a\"]}}}]"};
    TRY(samebits_tokenizer_open_path(work->path, &work->tokenizer, work->error));
    TRY(read_call(work, &options, "<|tool_call>call:f{a:[<|\"|>b<|\"|>]}<tool_call|>"));
    options.form = "glm";
    return read_call(work, &options,
                     "<tool_call>f<arg_key>a</arg_key><arg_value>[1]</arg_value></tool_call>"
                     "<tool_call>{\"arguments\": {\"a\": 0.1}, \"name\": \"f\"}</tool_call>");
}

static samebits_status run_and_verify(job *work, const samebits_request *request) {
    samebits_sequence *sequence;
    TRY(samebits_session_submit(work->session, request, &sequence, work->error));
    while (samebits_session_busy(work->session))
        TRY(samebits_session_step(work->session, work->error));
    samebits_output output = {.size = sizeof output};
    TRY(samebits_sequence_read(sequence, &output, work->error));
    samebits_free(work->receipt);
    TRY(samebits_sequence_receipt(sequence, output.token_count, &work->receipt, work->error));
    absorb(work, work->receipt, strlen(work->receipt));
    const samebits_verify_options options = {
        .size = sizeof options, .images = request->images, .image_count = request->image_count};
    return samebits_receipt_verify(work->model, work->receipt, strlen(work->receipt), &options, NULL,
                                   work->error);
}

static samebits_status generate(job *work) {
    static const int32_t prompt[] = {3, 1, 4, 3, 1, 4, 3};
    const samebits_logit_bias bias = {2, -1};
    const samebits_grammar_options schema = {
        .size = sizeof schema,
        .schema =
            "{\"properties\": {\"a\": {\"type\": \"string\", \"pattern\": \"^[a-c]+$\"}, \"b\": {\"enum\": "
            "[1, null]}}, \"required\": [\"a\"], \"type\": \"object\"}"};
    const samebits_session_options options = {
        .size = sizeof options, .context = 16, .batch_rows = 16, .keep_cache = true, .draft_tokens = 2};
    TRY(open_model(work));
    TRY(samebits_grammar_create(work->tokenizer, &schema, &work->grammar, work->error));
    TRY(samebits_session_create(work->model, &options, &work->session, work->error));
    const samebits_request request = {.size = sizeof request,
                                      .tokens = prompt,
                                      .token_count = COUNT(prompt),
                                      .max_new_tokens = 3,
                                      .temperature = 1,
                                      .top_p = 0.9f,
                                      .frequency_penalty = 0.1f,
                                      .biases = &bias,
                                      .bias_count = 1,
                                      .grammar = work->grammar,
                                      .score_output = true,
                                      .alternatives = 2,
                                      .receipt = true};
    const samebits_request listed = {.size = sizeof listed,
                                     .tokens = prompt,
                                     .token_count = 1,
                                     .max_new_tokens = 1,
                                     .receipt = true,
                                     .cache_salt = "salt",
                                     .allowed_tokens = prompt,
                                     .allowed_count = 2};
    samebits_hash fingerprint;
    TRY(samebits_model_fingerprint(work->model, &fingerprint, work->error));
    absorb(work, fingerprint.hex, sizeof fingerprint.hex);
    TRY(run_and_verify(work, &request));
    return run_and_verify(work, &listed);
}

/* Two sequences share a prefix and draft, and their receipts are verified together. It needs no tokenizer. */
static samebits_status draft(job *work) {
    static const int32_t prompt[] = {3, 1, 3, 1, 3};
    if (!work->model)
        TRY(load_model(work));
    const samebits_session_options options = {.size = sizeof options,
                                              .context = 512,
                                              .sequences = 2,
                                              .batch_rows = 16,
                                              .keep_cache = true,
                                              .draft_tokens = 2,
                                              .draft_model = work->draft_model};
    const samebits_request request = {.size = sizeof request,
                                      .tokens = prompt,
                                      .token_count = COUNT(prompt),
                                      .max_new_tokens = 3,
                                      .min_new_tokens = 1,
                                      .allowed_tokens = prompt,
                                      .allowed_count = 2,
                                      .receipt = true};
    samebits_sequence *sequences[COUNT(work->receipts)];
    TRY(samebits_session_create(work->model, &options, &work->session, work->error));
    for (size_t i = 0; i < COUNT(sequences); i++)
        TRY(samebits_session_submit(work->session, &request, &sequences[i], work->error));
    while (samebits_session_busy(work->session))
        TRY(samebits_session_step(work->session, work->error));
    for (size_t i = 0; i < COUNT(sequences); i++) {
        samebits_output output = {.size = sizeof output};
        TRY(samebits_sequence_read(sequences[i], &output, work->error));
        TRY(samebits_sequence_receipt(sequences[i], output.token_count, &work->receipts[i], work->error));
        absorb(work, work->receipts[i], strlen(work->receipts[i]));
    }
    samebits_error results[COUNT(sequences)];
    TRY(samebits_receipt_verify_batch(work->model, (const char *const *)work->receipts, COUNT(results), NULL,
                                      results, work->error));
    return (*work->error = results[!results[0].status]).status;
}

/* The model drafts for itself, with a q8 cache and a stretched context. */
static samebits_status draft_by_model(job *work) {
    work->options = (samebits_model_options){
        .rope_scaling = SAMEBITS_ROPE_YARN, .rope_scale = 2, .cache_type = SAMEBITS_CACHE_Q8};
    TRY(load_model(work));
    TRY(samebits_model_load(work->file, work->device, &work->draft_model, work->error));
    return draft(work);
}

static samebits_status follow_grammar(job *work, size_t tokens) {
    static const int32_t prompt[] = {3};
    const samebits_session_options options = {.size = sizeof options, .context = 16, .batch_rows = 16};
    TRY(samebits_session_create(work->model, &options, &work->session, work->error));
    const samebits_request request = {.size = sizeof request,
                                      .tokens = prompt,
                                      .token_count = 1,
                                      .max_new_tokens = tokens,
                                      .temperature = 1,
                                      .grammar = work->grammar,
                                      .receipt = true};
    return run_and_verify(work, &request);
}

static samebits_status constrain(job *work) {
    static const char *const choices[] = {"a", "b"};
    const samebits_grammar_options kinds[] = {
        {sizeof *kinds, .choices = choices, .choice_count = 2, .reasoning_start = "<", .reasoning_end = ">"},
        {sizeof *kinds, .regex = "a+"},
        {sizeof *kinds,
         .schema = "{\"oneOf\": [{\"required\": [\"a\"]}, {\"properties\": {\"a\": {\"$ref\": \"#x\"}}}],"
                   "\"patternProperties\": {\"^b\": {\"$anchor\": \"x\", \"items\": [{\"enum\": [1, 2]}],"
                   "\"uniqueItems\": true}}, \"dependencies\": {\"b\": [\"a\"]}}"},
        {sizeof *kinds, .gbnf = "root ::= %json {\"const\": 1} (x | <[2]>)+\nx ::= [^a] x? \"b\""}};
    TRY(open_model(work));
    for (size_t i = 0; i < COUNT(kinds); i++) {
        samebits_grammar_free(work->grammar);
        TRY(samebits_grammar_create(work->tokenizer, &kinds[i], &work->grammar, work->error));
    }
    return follow_grammar(work, 3);
}

/* It reads without a stream, which would allocate. */
static size_t read_file(const char *path, void *bytes, size_t capacity) {
    const int file = open(path, O_RDONLY);
    const ssize_t length = read(file, bytes, capacity);
    close(file);
    return length > 0 ? (size_t)length : 0;
}

static samebits_status follow_schema(job *work) {
    char path[PATH_BYTES], schema[1 << 14] = "";
    snprintf(path, sizeof path, "%s.schema", work->path);
    read_file(path, schema, sizeof schema - 1);
    const samebits_grammar_options options = {.size = sizeof options, .schema = schema};
    TRY(open_model(work));
    TRY(samebits_grammar_create(work->tokenizer, &options, &work->grammar, work->error));
    return follow_grammar(work, 12);
}

static samebits_status picture(job *work) {
    uint8_t bytes[1 << 14];
    const size_t length = read_file(work->path, bytes, sizeof bytes);
    TRY(samebits_bitmap_decode(bytes, length, &work->bitmap, work->error));
    samebits_bitmap_info info = {.size = sizeof info};
    samebits_bitmap_get_info(work->bitmap, &info);
    absorb(work, info.hash.hex, sizeof info.hash.hex);
    return SAMEBITS_OK;
}

static samebits_status look(job *work) {
    uint8_t pixels[24 * 20];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i);
    TRY(samebits_bitmap_create(pixels, 24, 20, 1, &work->bitmap, work->error));
    TRY(open_model(work));
    const samebits_bitmap *const images[] = {work->bitmap};
    const samebits_chat_request asked = {.size = sizeof asked,
                                         .messages =
                                             "[{\"role\": \"user\", \"content\": [{\"type\": \"image\"}]}]",
                                         .time = 1,
                                         .images = images,
                                         .image_count = 1,
                                         .model = work->model};
    TRY(samebits_chat_template_open(work->tokenizer, NULL, &work->chat, work->error));
    TRY(samebits_chat_template_apply(work->chat, &asked, &work->prompt, work->error));
    const samebits_session_options options = {.size = sizeof options, .context = 128, .batch_rows = 16};
    TRY(samebits_session_create(work->model, &options, &work->session, work->error));
    const samebits_request request = {.size = sizeof request,
                                      .tokens = work->prompt.tokens,
                                      .token_count = work->prompt.token_count,
                                      .max_new_tokens = 1,
                                      .receipt = true,
                                      .images = images,
                                      .image_count = 1,
                                      .image_token = work->prompt.image_token};
    return run_and_verify(work, &request);
}

/* Some towers would give a picture hundreds of tokens. */
static samebits_status glance(job *work) {
    work->options = (samebits_model_options){.image_min_tokens = 1, .image_max_tokens = 4};
    return look(work);
}

static samebits_status embed(job *work) {
    const samebits_embedder_options options = {.size = sizeof options, .max_tokens = 16, .batch_rows = 16};
    TRY(open_model(work));
    TRY(samebits_embedder_create(work->model, &options, &work->embedder, work->error));
    samebits_embedder_info info = {.size = sizeof info};
    samebits_embedder_get_info(work->embedder, &info);
    if (info.width > MOST_WIDTH)
        return SAMEBITS_OK;
    const samebits_embed_text given = {sizeof given, text, strlen(text), info.scores_pairs ? "an" : NULL,
                                       info.scores_pairs ? 2 : 0};
    float vector[MOST_WIDTH];
    TRY(samebits_embedder_encode(work->embedder, work->tokenizer, &given, &work->input, work->error));
    TRY(samebits_embedder_run(work->embedder, &work->input, 1, vector, work->error));
    absorb(work, vector, info.width * sizeof *vector);
    return SAMEBITS_OK;
}

static samebits_status open_transcriber(job *work) {
    const samebits_transcriber_options batch = {.size = sizeof batch, .batch_windows = 1};
    TRY(open_file(work));
    return samebits_transcriber_create(work->file, work->device, &batch, &work->transcriber, work->error);
}

static samebits_status hear(job *work, samebits_recording *recording) {
    while (samebits_transcriber_busy(work->transcriber))
        TRY(samebits_transcriber_step(work->transcriber, work->error));
    samebits_transcript transcript = {.size = sizeof transcript};
    TRY(samebits_recording_read(recording, &transcript, work->error));
    absorb(work, transcript.text, transcript.length);
    const char *cues = samebits_recording_text(recording, SAMEBITS_TRANSCRIPT_VTT);
    absorb(work, cues, cues ? strlen(cues) : 0);
    return SAMEBITS_OK;
}

static samebits_status transcribe(job *work) {
    /* A WAV file of 1,024 bytes at 8 kHz, so that it is resampled. */
    uint8_t wav[44 + 1024] =
        "RIFF\x24\4\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x40\x1f\0\0\x40\x1f\0\0\1\0\x08\0data\0\4\0";
    for (size_t i = 44; i < sizeof wav; i++)
        wav[i] = (uint8_t)(i * i);
    TRY(open_transcriber(work));
    TRY(samebits_audio_open_memory(wav, sizeof wav, NULL, &work->audio, work->error));
    const samebits_recording_options options = {.size = sizeof options,
                                                .audio = work->audio,
                                                .format = SAMEBITS_TRANSCRIPT_JSON,
                                                .hash_encoder = true,
                                                .no_fallback = true,
                                                .no_speech_threshold = 1,
                                                .max_tokens = 3,
                                                .beam_size = 2,
                                                .max_length = 4};
    samebits_recording *recording;
    TRY(samebits_transcriber_start(work->transcriber, &options, &recording, work->error));
    return hear(work, recording);
}

/* Live sound gets a guess after its first second, and then times for its words. */
static samebits_status listen(job *work) {
    static float sound[2 * 17000];
    for (size_t i = 0; i < COUNT(sound); i++)
        sound[i] = (float)(i * i % 251) / 256 - 0.5f;
    const samebits_recording_options options = {.size = sizeof options,
                                                .channels = 2,
                                                .name = "microphone",
                                                .format = SAMEBITS_TRANSCRIPT_JSON,
                                                .more_formats = 1 << SAMEBITS_TRANSCRIPT_VTT,
                                                .no_fallback = true,
                                                .temperature = 0.5f,
                                                .no_speech_threshold = 1,
                                                .max_tokens = 3,
                                                .best_of = 2,
                                                .word_timestamps = true,
                                                .live = true};
    samebits_recording *recording;
    TRY(open_transcriber(work));
    TRY(samebits_transcriber_start(work->transcriber, &options, &recording, work->error));
    TRY(samebits_recording_push(recording, sound, COUNT(sound) / 2, work->error));
    TRY(hear(work, recording));
    TRY(samebits_recording_end(recording, work->error));
    return hear(work, recording);
}

static samebits_status draw(job *work) {
    char path[PATH_BYTES];
    const samebits_lora lora = {find_beside(work, ".lora", path), 0.5f};
    const samebits_diffuser_options options = {.size = sizeof options,
                                               .folder = work->path,
                                               .batch_rows = 64,
                                               .loras = &lora,
                                               .lora_count = lora.path != NULL};
    const samebits_picture_request request = {
        .size = sizeof request, .prompt = "ant", .width = 16, .height = 16, .steps = 1, .cfg_scale = 2};
    TRY(samebits_diffuser_open(work->device, &options, &work->diffuser, work->error));
    samebits_picture *picture;
    TRY(samebits_diffuser_submit(work->diffuser, &request, &picture, work->error));
    while (samebits_diffuser_busy(work->diffuser))
        TRY(samebits_diffuser_step(work->diffuser, work->error));
    samebits_picture_output output = {.size = sizeof output};
    TRY(samebits_picture_read(picture, &output, work->error));
    size_t length;
    TRY(samebits_picture_encode_png(picture, &work->png, &length, work->error));
    absorb(work, work->png, length);
    return SAMEBITS_OK;
}

static samebits_status convert_part(job *work, const char *type, const char *part) {
    char output[PATH_BYTES];
    snprintf(output, sizeof output, "%s.out", work->path);
    const samebits_convert_options options = {
        .size = sizeof options, .type = type, .threads = 1, .part = part};
    TRY(open_file(work));
    TRY(samebits_convert(work->file, output, &options, work->error));
    samebits_file_close(work->file);
    work->file = NULL;
    TRY(samebits_file_open(output, &work->file, work->error));
    samebits_hash hash;
    TRY(samebits_file_hash(work->file, 1, &hash, work->error));
    absorb(work, hash.hex, sizeof hash.hex);
    return SAMEBITS_OK;
}

static samebits_status convert(job *work) {
    return convert_part(work, "q8_2f", NULL);
}

static samebits_status convert_tower(job *work) {
    return convert_part(work, "q8_0", "mmproj");
}

static samebits_status describe(job *work) {
    static const float logits[] = {0.1f, -7.3f, 1e-40f};
    const double score = samebits_log_probability(logits, COUNT(logits), 2);
    absorb(work, &score, sizeof score);
    TRY(open_file(work));
    for (size_t i = 0; samebits_file_key(work->file, i); i++) {
        char value[256];
        samebits_file_value(work->file, i, value, sizeof value);
        absorb(work, value, strlen(value));
    }
    samebits_tensor_info tensor = {.size = sizeof tensor};
    for (size_t i = 0; samebits_file_tensor(work->file, i, &tensor); i++)
        absorb(work, &tensor.bytes, sizeof tensor.bytes);
    return SAMEBITS_OK;
}

static samebits_status decode(job *work) {
    TRY(samebits_audio_open(work->path, NULL, &work->audio, work->error));
    samebits_audio_info info = {.size = sizeof info};
    samebits_audio_get_info(work->audio, &info);
    float frames[MOST_WIDTH];
    for (size_t count = 1; count;) {
        TRY(samebits_audio_read(work->audio, frames, MOST_WIDTH / info.channels, &count, work->error));
        absorb(work, frames, count * info.channels * sizeof *frames);
    }
    return SAMEBITS_OK;
}

static samebits_status run(job *work, const char *name, const char *device) {
    static const struct {
        const char *name;
        samebits_status (*run)(job *work);
    } jobs[] = {{"tokenize", tokenize},
                {"chat", chat},
                {"generate", generate},
                {"embed", embed},
                {"transcribe", transcribe},
                {"draw", draw},
                {"convert", convert},
                {"describe", describe},
                {"decode", decode},
                {"constrain", constrain},
                {"schema", follow_schema},
                {"call", call},
                {"picture", picture},
                {"look", look},
                {"glance", glance},
                {"draft", draft},
                {"draft-by-model", draft_by_model},
                {"listen", listen},
                {"convert-tower", convert_tower}};
    samebits_device_options options = {.size = sizeof options, .name = device, .threads = 1};
    /* Of two devices, each gets a part, and the CPU is opened for the rest. */
    if (strchr(device, ',')) {
        options.split = "1,1";
        options.gpu_layers = 1;
        options.memory = 1 << 30;
    }
    TRY(samebits_device_open(&options, &work->device, work->error));
    for (size_t i = 0; i < COUNT(jobs); i++)
        if (strcmp(name, jobs[i].name) == 0)
            return jobs[i].run(work);
    snprintf(work->error->message, sizeof work->error->message, "there is no job '%s'", name);
    return SAMEBITS_ERROR_ARGUMENT;
}

job_outcome run_job_in_memory(const char *name, const char *path, const void *bytes, size_t length,
                              const char *device) {
    job_outcome outcome = {0};
    job work = {path, bytes, length, .error = &outcome.error, .prompt.size = sizeof work.prompt};
    outcome.status = run(&work, name, device);
    outcome.hash = work.hash;
    free_handles(&work);
    return outcome;
}

job_outcome run_job(const char *name, const char *path, const char *device) {
    return run_job_in_memory(name, path, NULL, 0, device);
}
