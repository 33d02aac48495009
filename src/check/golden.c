/* The golden runs of text models, through the public interface. */
#include "check/golden.h"

#include "base/sizes.h"
#include "format/gguf/gguf.h"
#include "quant/random.h"
#include "task/model.h"

#include <string.h>

#define LONG_PROMPT (SB_BLOCK_KEYS + 3)
#define SHORT_PROMPT 5
#define NEW_TOKENS 6
#define TINY_WIDTH 256

#pragma GCC diagnostic ignored "-Wmissing-field-initializers" /* these cases have no sizes */
/* clang-format off */
static const sb_golden_case cases[] = {
    {"tiny-llama", "f32", 0x0440eb238475159bU},         {"tiny-llama", "f16", 0xe549c13bc17df967U},
    {"tiny-llama", "bf16", 0x7640e97812c1d835U},        {"tiny-llama", "q8_0", 0xc218ccae85320592U},
    {"tiny-llama", "q4_0", 0x57db817e25478b50U},        {"tiny-llama", "q5_0", 0x14553936a0d59188U},
    {"tiny-llama", "q4_k", 0xf5e346f088644fb9U},        {"tiny-llama", "q5_k", 0x29f2c8b2fe251f93U},
    {"tiny-llama", "q6_k", 0x4152543d3568dbf3U},        {"tiny-llama", "q8_row", 0x87fe09f9f32ec4a0U},
    {"tiny-llama", "q4_k_m", 0x5ef7393d076e57f2U},      {"tiny-llama", "mixed", 0x92e6e52afd99a9f0U},
    {"tiny-llama", "q8_2f", 0x6f3adf451f42dbe2U},       {"tiny-llama", "q4_1", 0xb7dd5e8413f9b1d7U},
    {"tiny-llama", "q5_1", 0x38aa5197736dc81fU},        {"tiny-llama", "q2_k", 0x8ef027a05f1f45c0U},
    {"tiny-llama", "q3_k", 0xfb6dd8ef8f5dd5eaU},        {"tiny-llama", "iq4_nl", 0x3aa923c663864063U},
    {"tiny-llama", "iq4_xs", 0xc625ea5aae86441bU},      {"tiny-llama", "mxfp4", 0x47f4b7e3fd4ce1ebU},
    {"tiny-gpt2", "q8_2f", 0x18ee62d2612392afU},        {"tiny-gpt2", "f32", 0xbd019bf9252a56e4U},
    {"tiny-gpt2", "f16", 0x0642e6e9629fb846U},          {"tiny-gpt2", "bf16", 0x3f939da523e679fbU},
    {"tiny-gpt2", "q8_0", 0xc932b5162cf390d7U},         {"tiny-gpt2", "q4_0", 0x8fbfea340529a5e0U},
    {"tiny-gpt2", "q5_0", 0x5c146f2c2c7ceae5U},         {"tiny-gpt2", "q4_k", 0x653b7d77bb875fa6U},
    {"tiny-gpt2", "q5_k", 0x04b8c6cfc62e3f33U},         {"tiny-gpt2", "q6_k", 0x521986afabbefbdfU},
    {"tiny-gpt2", "q8_row", 0x2d0c3fcb713b9c9cU},       {"tiny-gpt2", "q4_k_m", 0x8c84362a5ee458d0U},
    {"tiny-gpt2", "mixed", 0xff1857dac172633dU},        {"tiny-qwen2", "bf16", 0x49da517ef4e0f1beU},
    {"tiny-qwen2", "q4_k_m", 0x412aebbd8613f2d9U},      {"tiny-phi3", "bf16", 0xf4aaabb71961e09aU},
    {"tiny-phi3", "q4_k_m", 0x32edd8b351921402U},       {"tiny-qwen3", "bf16", 0x39ed5334814940c1U},
    {"tiny-qwen3", "q4_k_m", 0xfe9ea8ab3a90db47U},      {"tiny-qwen3moe", "bf16", 0x445f6cde36ae1aaaU},
    {"tiny-qwen3moe", "q8_0", 0x01fb64ae046a4c4fU},     {"tiny-qwen3moe", "q4_k_m", 0x770871a277fab53fU},
    {"tiny-mixtral", "bf16", 0x7a92494833f898efU},      {"tiny-mixtral", "q4_k_m", 0xd46a52132459f401U},
    {"tiny-gemma3", "bf16", 0x2a60ffa979ed18f3U},       {"tiny-gemma3", "q4_k_m", 0x8fc7cc095b088f34U},
    {"tiny-bert", "f32", 0x239f8f4171763698U},          {"tiny-bert", "q8_0", 0xb90a8c72c2b444aaU},
    {"tiny-bert", "mixed", 0x2ff904a4c757da6bU},        {"tiny-nomic-bert", "f16", 0x8d229476da5826c6U},
    {"tiny-nomic-bert", "q4_k_m", 0x7e12fb0b7046c335U}, {"tiny-bert", "q8_2f", 0x8dbcfbfe580735aeU},
    {"tiny-mpnet", "f16", 0x3fc198602db69df5U},         {"tiny-mpnet", "q8_0", 0xd90fa6e0986d683cU},
    {"tiny-modernbert", "f16", 0x0703594fa148f9c7U},    {"tiny-modernbert", "q4_k_m", 0x1f6281a3be8b5a42U},
    {"tiny-embeddinggemma", "bf16", 0x3da58aa933c976aaU},
    {"tiny-embeddinggemma", "q8_0", 0x1f469a6b576a9882U},
    {"switching-phi3", "bf16", 0xc0c876f0d015b27dU},    {"switching-phi3", "q4_k_m", 0x7231adaaae142964U},
    {"tiny-qwen35", "bf16", 0x5e987bde717f99e9U},       {"tiny-qwen35", "q4_k_m", 0x830ba0ed43b63f21U},
    {"tiny-qwen35moe", "q4_k_m", 0x15a3a4c739dbf07bU},  {"tiny-qwen35moe", "q8_2f", 0x90263ba994511218U},
    {"tiny-qwen4", "bf16", 0x1e8e68307eed3978U},        {"tiny-qwen4", "q4_k_m", 0xeced763403c666e0U},
    {"tiny-qwen4", "q8_2f", 0x238c9c9d3b893064U},       {"tiny-gpt-oss", "q8_0", 0xbd4b11fa4d7aaebfU},
    {"tiny-gemma4", "bf16", 0x7fccdefdf4f6cb06U},       {"tiny-gemma4moe", "q4_k_m", 0x6795d017ef7f40c1U},
    {"tiny-deepseek2", "bf16", 0x1dfdde469c5114ccU},    {"tiny-deepseek3", "q4_k_m", 0x18d96312ecccdeb9U},
    {"tiny-llama", "iq1_s", 0x566f8db484e69977U},       {"tiny-llama", "iq1_m", 0x325c2e7eec300f29U},
    {"tiny-llama", "iq2_xxs", 0x22df945735f04569U},     {"tiny-llama", "iq2_xs", 0x70c4b1dab998b420U},
    {"tiny-llama", "iq2_s", 0x3eb67be895698308U},       {"tiny-llama", "iq3_xxs", 0xdcd5a17372235417U},
    {"tiny-llama", "iq3_s", 0x2ecce1c14fe8af87U},       {"tiny-llama", "nvfp4", 0xd4e97c7ec082c770U},
    {"tiny-llama", "f8_e4m3", 0xfa3a53aa3ca3927bU},     {"lora-tiny-llama", "q4_k_m", 0x9c9f5d23263d7863U},
    {"lora-tiny-gpt2", "f16", 0x03ce448692a1c1e8U},    {"split-tiny-qwen2", "bf16", 0x2a0daaba8411105dU},
    {"q8-cache-tiny-llama", "q4_k_m", 0xac19ff7461ddbc6bU},
    {"q8-cache-tiny-gemma4", "bf16", 0xb499556b1cdc5d9aU},
    {"q8-cache-tiny-qwen4", "q4_k_m", 0xd7ba824b07557051U},
};
/* clang-format on */

bool sb_hash_logits(void *logits_hash, size_t position, const float *logits) {
    sb_logits_hash *own = logits_hash;
    (void)position;
    own->hash = sb_check_hash(own->hash, logits, own->vocabulary * sizeof *logits);
    return true;
}

static void invent_tokens(const sb_golden_run *run, int32_t *tokens, size_t count) {
    sb_random random = count;
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)sb_random_below(&random, run->model->text.vocabulary);
}

static sb_status embed(sb_golden_run *run) {
    int32_t tokens[LONG_PROMPT];
    invent_tokens(run, tokens, LONG_PROMPT);
    const size_t second_start = run->model->text.token_types ? SHORT_PROMPT : 0;
    const samebits_embed_input inputs[] = {
        {tokens, SHORT_PROMPT, 0, 0}, {tokens, LONG_PROMPT, second_start, 0}, {tokens + 1, 1, 0, 0}};
    float vectors[SB_COUNT(inputs) * TINY_WIDTH];
    SB_TRY(samebits_embedder_create(run->model, NULL, &run->embedder, run->error));
    SB_TRY(samebits_embedder_run(run->embedder, inputs, SB_COUNT(inputs), vectors, run->error));
    sb_golden_add(run, vectors, sizeof vectors);
    return SAMEBITS_OK;
}

static sb_status generate(sb_golden_run *run, samebits_request request) {
    int32_t prompt[LONG_PROMPT];
    invent_tokens(run, prompt, request.token_count);
    request.size = sizeof request;
    request.tokens = prompt;
    request.max_new_tokens = NEW_TOKENS;
    sb_logits_hash logits = {run->model->text.vocabulary, run->hash};
    request.on_logits = sb_hash_logits;
    request.logits_context = &logits;

    samebits_sequence *sequence = NULL;
    SB_TRY(samebits_session_submit(run->session, &request, &sequence, run->error));
    while (samebits_session_busy(run->session))
        SB_TRY(samebits_session_step(run->session, run->error));
    samebits_output output = {.size = sizeof output};
    SB_TRY(samebits_sequence_read(sequence, &output, run->error));
    run->hash = sb_check_hash(logits.hash, output.tokens, output.token_count * sizeof *output.tokens);
    return SAMEBITS_OK;
}

sb_status sb_check_add_lora(sb_model *model, uint32_t rank, float scale, sb_error *error) {
    const sb_adapted_model adapted = {model->source, &model->text.weights, &model->loras};
    sb_unload_weights(&model->loaded);
    SB_TRY(sb_add_random_lora(adapted, rank, scale, model->loras.count, error));
    return sb_load_weights(&model->loaded, model->device, model->weights, error);
}

sb_status sb_golden_load(sb_golden_run *run) {
    const bool narrow = sb_starts_with(run->wanted->shape, SB_NARROW_CASE);
    const samebits_model_options options = {.size = sizeof options,
                                            .cache_type = narrow ? SAMEBITS_CACHE_Q8 : SAMEBITS_CACHE_F16};
    return samebits_model_load_with(run->file, run->device, &options, &run->model, run->error);
}

#define ADAPTED "lora-"
#define SPLIT "split-"

/* A "switching-phi3" has LongRoPE with an original context that the first generation leaves. The other shapes
 * are as release 0.1.0's files have them. */
static sb_status synthesize(sb_golden_run *run) {
    const bool switches = strcmp(run->wanted->shape, "switching-phi3") == 0;
    const char *shape = switches ? "tiny-phi3" : strstr(run->wanted->shape, "tiny-");
    SB_TRY(samebits_file_synthesize(shape, run->wanted->type, 1, &run->file, run->error));
    if (sb_starts_with(run->wanted->shape, SPLIT))
        return sb_source_set_bool(run->file, SB_KEY_SPLIT_WEIGHTS, true, run->error);
    if (switches)
        return sb_source_set_u32(run->file, "phi3.rope.scaling.original_context_length",
                                 LONG_PROMPT + NEW_TOKENS / 2, run->error);
    return sb_source_set_u32(run->file, SB_FORMAT_VERSION_KEY, 1, run->error);
}

static sb_status run_model(sb_golden_run *run) {
    const samebits_session_options options = {.size = sizeof options, .context = 2 * SB_BLOCK_KEYS};
    SB_TRY(synthesize(run));
    SB_TRY(sb_golden_load(run));
    for (uint32_t i = 0; i < 2 && sb_starts_with(run->wanted->shape, ADAPTED); i++)
        SB_TRY(sb_check_add_lora(run->model, i ? 136 : 8, i ? -0.3f : 1.0f, run->error));
    if (run->model->text.embeds_only)
        return embed(run);
    SB_TRY(samebits_session_create(run->model, &options, &run->session, run->error));
    SB_TRY(generate(run, (samebits_request){.token_count = LONG_PROMPT}));
    return generate(run, (samebits_request){.token_count = SHORT_PROMPT,
                                            .seed = 7,
                                            .temperature = 1.3f,
                                            .top_k = 200,
                                            .top_p = 0.95f,
                                            .min_p = 0.001f,
                                            .repeat_penalty = 1.1f});
}

const sb_golden_job sb_golden_text = {cases, SB_COUNT(cases), .run = run_model};
