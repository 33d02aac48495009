/* Runs a long prompt, a crowd of sequences that thins out, and a crowd that samples on the device. */
#include "check/golden.h"

#include "base/sizes.h"
#include "model/synthetic/synthetic.h"
#include "quant/random.h"

#define STEP_ROWS 4096U
#define LONG_PROMPT 4200U
#define MOST_HASHED_LOGITS (1U << 24) /* of the long prompt */
#define MOST_SEQUENCES 512U

/* These sequences outlast the rest of the crowd, and are deep enough for a GPU to split their attention. */
#define DEEP_SEQUENCES 7U
#define DEEP_PROMPT 290U

/* Each step of the crowd has so many sequences. The counts cover every range in which some GPU takes another
 * kernel. */
static const uint32_t crowd_steps[] = {256, 256, 192, 150, 97, 64, 32, 16, 8, DEEP_SEQUENCES, 3, 1};

/* A small vocabulary keeps the logits of every position cheap to hash. */
static const sb_shape llama_8b = {"8b", "llama", 2, 4096, 14336, 32, 8, 128, 4099, 8192, 5e5f, .tied = false};
static const sb_shape llama_1b = {"1b", "llama", 2, 2048, 8192, 32, 8, 64, 4099, 8192, 5e5f, .tied = false};
static const sb_shape llama_1b_deeper = {"1b", "llama", 3,    2048, 8192, 32,
                                         8,    64,      4099, 8192, 5e5f, .tied = false};
static const sb_shape heads_of_8b = {"8b", "llama", 1, 512, 512, 32, 8, 128, 4099, 8192, 5e5f, .tied = false};
static const sb_shape qwen2 = {"0.5b", "qwen2", 2, 896, 4864, 14, 2, 64, 151936, 8192, 1e6f, .tied = true};
static const sb_shape qwen3_moe = {"30b-a3b", "qwen3moe", 2,    2048,           768,         32, 4, 128,
                                   4099,      8192,       1e6f, .experts = 128, .choices = 8};
static const sb_shape gemma3 = {
    "4b",           "gemma3",          2, 2560, 10240, 8, 4, 256, 4099, 8192, 1e6f, .tied = true,
    .window = 1024, .window_period = 2};

static const sb_shape qwen3_5_moe = {"35b-a3b",
                                     "qwen35moe",
                                     2,
                                     2048,
                                     512,
                                     16,
                                     2,
                                     256,
                                     4099,
                                     8192,
                                     1e7f,
                                     .experts = 256,
                                     .choices = 8,
                                     .rotated = 64,
                                     .delta = {32, 16, 2}};

static const sb_shape qwen4 = {"35b-a3b",
                               "qwen4exp",
                               2,
                               2048,
                               512,
                               16,
                               2,
                               256,
                               4099,
                               8192,
                               1e7f,
                               .experts = 256,
                               .choices = 8,
                               .rotated = 64,
                               .delta = {32, 16, 2},
                               .streams = {4, 320},
                               .index = {4, 256, 2048},
                               .ngrams = {0, 3, 8, 128, 10007}};

static const sb_shape gpt_oss = {"20b", "gpt-oss", 2,    2880,   2880,          64,           8,
                                 64,    4099,      8192, 150000, .experts = 32, .choices = 4, .window = 128};
static const sb_shape gemma4 = {"26b-a4b",
                                "gemma4",
                                2,
                                2816,
                                704,
                                16,
                                8,
                                256,
                                4099,
                                8192,
                                1e6f,
                                .tied = true,
                                .experts = 128,
                                .choices = 8,
                                .window = 1024,
                                .window_period = 2};
static const sb_shape glm = {"flash", "deepseek2", 2,    2048, 1536,          20,          1,
                             192,     4099,        8192, 1e6f, .experts = 64, .choices = 4};

static const sb_golden_case cases[] = {
    {"8b", "f16", 0x345303dd6caba3f4U, &llama_8b},
    {"8b", "q8_2f", 0x15d7a47b95267cf1U, &llama_8b},
    {"8b", "q8_0", 0xf1118696cce17a6eU, &llama_8b},
    {"8b", "q4_k_m", 0xec1addc611210ea0U, &llama_8b},
    {"1b", "q4_1", 0xc019ab6366f82ac1U, &llama_1b},
    {"1b", "q3_k", 0x81d8004cd06a14abU, &llama_1b},
    {"1b", "iq1_m", 0xdbd7bef0b787c10aU, &llama_1b},
    {"1b", "iq2_xxs", 0x6c495fc32900b001U, &llama_1b},
    {"1b", "iq3_s", 0xa0b41c947edf9a8dU, &llama_1b},
    {"1b", "nvfp4", 0x9796f221860525ccU, &llama_1b},
    {"1b", "f8_e4m3", 0x6c79e205e7f1eb09U, &llama_1b},
    {"lora-1b", "q8_2f", 0x921b27ba0e8160d9U, &llama_1b},
    {"q8-cache-8b-heads", "q4_k_m", 0xe6dd501fc2fc69b4U, &heads_of_8b},
    {"1b", "mixed", 0xa5024dda4a95349aU, &llama_1b_deeper},
    {"qwen2-0.5b", "bf16", 0xc1cd87e41fa807ddU, &qwen2},
    {"30b-a3b", "f16", 0xdb7552531da79b20U, &qwen3_moe},
    {"30b-a3b", "f8_e4m3", 0xe31d67a70b53512dU, &qwen3_moe},
    {"30b-a3b", "q8_0", 0xee16e2349c4d26f4U, &qwen3_moe},
    {"30b-a3b", "q4_1", 0x15bdf9867508ed38U, &qwen3_moe},
    {"30b-a3b", "q4_k_m", 0x8f6b91b48a73cfe4U, &qwen3_moe},
    {"30b-a3b", "iq4_xs", 0xe16c3f3368e27f14U, &qwen3_moe},
    {"30b-a3b", "iq2_s", 0xadc80548f6ff3ee3U, &qwen3_moe},
    {"gemma3-4b", "q4_0", 0x48c1498526726016U, &gemma3},
    {"qwen3.5-35b-a3b", "q4_k_m", 0xecef3f1809a3a41eU, &qwen3_5_moe},
    {"qwen4-35b-a3b", "q4_k_m", 0xf4df0fb6e65da110U, &qwen4},
    {"gpt-oss-20b", "q8_0", 0x313d95b8f8ff08ecU, &gpt_oss},
    {"gemma4-26b-a4b", "q4_k_m", 0x6608ce43904ddfcaU, &gemma4},
    {"glm4.7-flash", "q4_k_m", 0xb29c4461078303a0U, &glm},
};

typedef struct tracked {
    samebits_sequence *sequence;
    sb_logits_hash logits;
} tracked;

typedef struct generation {
    uint32_t vocabulary;
    sb_random random;
    tracked sequences[MOST_SEQUENCES];
    size_t count;
} generation;

static sb_status open_model(sb_golden_run *run) {
    const samebits_session_options options = {.size = sizeof options,
                                              .context = LONG_PROMPT + SB_BLOCK_KEYS,
                                              .sequences = MOST_SEQUENCES,
                                              .batch_rows = STEP_ROWS,
                                              .cache_tokens = 2 * MOST_SEQUENCES * SB_BLOCK_KEYS};
    SB_TRY(sb_synthesize_shape(run->wanted->sizes, run->wanted->type, 1, &run->file, run->error));
    SB_TRY(sb_golden_load(run));
    if (sb_starts_with(run->wanted->shape, "lora-"))
        SB_TRY(sb_check_add_lora(run->model, 16, 1, run->error));
    return samebits_session_create(run->model, &options, &run->session, run->error);
}

static sb_status submit(sb_golden_run *run, samebits_request request) {
    generation *self = run->memory;
    int32_t prompt[LONG_PROMPT];
    for (size_t i = 0; i < request.token_count; i++)
        prompt[i] = (int32_t)sb_random_below(&self->random, self->vocabulary);
    tracked *own = &self->sequences[self->count++];
    own->logits = (sb_logits_hash){self->vocabulary, SB_CHECK_HASH_START};
    request.size = sizeof request;
    request.tokens = prompt;
    request.logits_context = &own->logits;
    return samebits_session_submit(run->session, &request, &own->sequence, run->error);
}

/* Each sequence has a hash of its own, so that the order in which they are scheduled does not count. */
static sb_status finish(sb_golden_run *run) {
    generation *self = run->memory;
    while (samebits_session_busy(run->session))
        SB_TRY(samebits_session_step(run->session, run->error));
    for (tracked *own = self->sequences; own < self->sequences + self->count; own++) {
        samebits_output output = {.size = sizeof output};
        SB_TRY(samebits_sequence_read(own->sequence, &output, run->error));
        sb_golden_add(run, &own->logits.hash, sizeof own->logits.hash);
        sb_golden_add(run, output.tokens, output.token_count * sizeof *output.tokens);
        samebits_sequence_free(own->sequence);
    }
    self->count = 0;
    return SAMEBITS_OK;
}

static sb_status submit_crowd(sb_golden_run *run) {
    for (uint32_t i = 0; i < crowd_steps[0]; i++) {
        samebits_request request = {.token_count = (i < DEEP_SEQUENCES ? DEEP_PROMPT : 1) + i * 5 % 13,
                                    .on_logits = sb_hash_logits};
        request.logits_from = request.token_count - 1;
        for (size_t step = 0; step < SB_COUNT(crowd_steps); step++)
            request.max_new_tokens += i < crowd_steps[step];
        SB_TRY(submit(run, request));
    }
    return SAMEBITS_OK;
}

static sb_status submit_samplers(sb_golden_run *run) {
    for (uint32_t i = 0; i < MOST_SEQUENCES; i++)
        SB_TRY(submit(run, (samebits_request){.token_count = 1 + i % 2,
                                              .max_new_tokens = 2,
                                              .seed = i,
                                              .temperature = 1.3f,
                                              .top_k = i % 3 * 100,
                                              .top_p = 0.95f,
                                              .repeat_penalty = 1.1f}));
    return SAMEBITS_OK;
}

static sb_status generate(sb_golden_run *run) {
    generation *self = run->memory;
    self->vocabulary = ((const sb_shape *)run->wanted->sizes)->vocabulary;
    self->random = 1;
    const uint32_t hashed = SB_MIN(LONG_PROMPT, MOST_HASHED_LOGITS / self->vocabulary);
    SB_TRY(submit(run, (samebits_request){.token_count = LONG_PROMPT,
                                          .max_new_tokens = 5,
                                          .on_logits = sb_hash_logits,
                                          .logits_from = LONG_PROMPT - hashed}));
    SB_TRY(finish(run));
    SB_TRY(submit_crowd(run));
    SB_TRY(finish(run));
    SB_TRY(submit_samplers(run));
    return finish(run);
}

const sb_golden_job sb_full_size_generation = {cases, SB_COUNT(cases), open_model, generate,
                                               sizeof(generation)};
