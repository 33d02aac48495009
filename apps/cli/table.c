/* The commands, and the flags that are not one command's own. */
#include "cli/commands.h"

const cli_command *const cli_commands[] = {&run_command,        &chat_command,
                                           &verify_command,     &logits_command,
                                           &tokenize_command,   &perplexity_command,
                                           &embed_command,      &rerank_command,
                                           &transcribe_command, &image_command,
                                           &serve_command,      &batch_command,
                                           &convert_command,    &info_command,
                                           &devices_command,    &bench_command,
                                           &download_command,   &list_command,
                                           &remove_command,     &completion_command,
                                           &manual_command,     NULL};

#define PROMPTED (FOR_RUN | FOR_LOGITS | FOR_TOKENIZE)
#define SAMPLING (FOR_RUN | FOR_CHAT)
#define GENERATING (SAMPLING | WITH_REQUEST_DEFAULTS)
#define EMBEDDING (FOR_EMBED | FOR_RERANK)
#define IN_SESSION (SAMPLING | FOR_LOGITS | FOR_PERPLEXITY)
#define COMPUTING (IN_SESSION | EMBEDDING | FOR_BENCH | WITH_DEVICE)
#define PLACING (COMPUTING | FOR_DEVICES)
#define STRETCHING (IN_SESSION | FOR_BENCH | WITH_MODEL_OPTIONS)

#define FIELD(type, name) .kind = FLAG_##type, FIELD_OF(cli_options, name)
#define STATED(name) .mark = SAMEBITS_STATES_##name
#define DEFAULT(type, field, name, least, most)                                                              \
    WITH_REQUEST_DEFAULTS, FIELD(type, sampling.field), RANGE(NULL, least, most), STATED(name)

/* clang-format off */
static const cli_flag shared_flags[] = {
    {"-m, --model", "MODEL", TAKING_A_MODEL, FIELD(TEXT, model),
     .help = "a GGUF file, a Hugging Face folder, or hf:OWNER/NAME[@REVISION][/FILE or :QUANT]"},
    {"-p, --prompt", "TEXT", PROMPTED | FOR_EMBED, FIELD(TEXT, prompt), .help = "the text"},
    {"-p, --prompt, --query", "TEXT", FOR_RERANK, FIELD(TEXT, prompt), .help = "the query"},
    {"-f, --file", "FILE", EMBEDDING, FIELD(TEXT, prompt_file), .help = "one text a line; - is standard input"},
    {"-p, --prompt", "TEXT", FOR_CHAT, FIELD(TEXT, prompt), .help = "answer this one message, and end"},
    {"-f, --file", "FILE", PROMPTED | FOR_CHAT | FOR_PERPLEXITY, FIELD(TEXT, prompt_file),
     .help = "read the text; - is standard input"},
    {"-e, --escape", NULL, GENERATING, FIELD(SWITCH, escapes), .help = "read \\n, \\t and the like in the prompt and in stop strings"},
    {"--no-escape", NULL, GENERATING, FIELD(SWITCH, no_escapes)},
    {"--tokens", "1,2,3", FOR_RUN | FOR_LOGITS, FIELD(IDS, token_ids), .help = "token ids, taken as given"},
    {"--no-special, --no-bos", NULL, PROMPTED, FIELD(SWITCH, no_special), .help = "add no BOS, EOS, CLS or SEP token"},
    {"-o, --output, --outfile", "FILE", FOR_LOGITS | FOR_EMBED | FOR_CONVERT, FIELD(TEXT, output),
     .help = "the file to write, whole or not at all"},
    {"-c, --ctx-size", "N", SAMPLING | FOR_LOGITS, FIELD(INTEGER, context),
     "most tokens in the sequence; 0 fits the request, up to the trained context", RANGE("0", 0, MOST_TOKENS)},
    {"--cache-type", "f16|q8", STRETCHING, FIELD(CHOICE, loading.cache_type),
     .help = "of the keys and values; q8 takes half the memory, and gives other logits"},
    {"--rope-scaling", "none|linear|yarn", STRETCHING, FIELD(CHOICE, loading.rope_scaling),
     .help = "how to stretch the context, in place of the model's own way"},
    {"--rope-scale", "X", STRETCHING, FIELD(REAL, loading.rope_scale),
     "how many times longer it gets; 0 is the model's own factor", RANGE("0", 0, 65536)},
    {"--yarn-orig-ctx", "N", STRETCHING, FIELD(INTEGER, loading.yarn_original_context),
     "the context that is stretched; 0 is the model's own", RANGE("0", 0, MOST_TOKENS)},

    {"-n, --n-predict, --predict", "N", GENERATING, FIELD(INTEGER, new_tokens),
     "most tokens to generate; -1 runs until the text ends or the context is full", RANGE("-1", -1, INT32_MAX)},
    {"--temp, --temperature", "X", SAMPLING, FIELD(REAL, sampling.temperature),
     "0 takes the likeliest token", RANGE("0.8", 0, 1000), STATED(TEMPERATURE)},
    {"--top-k", "N", SAMPLING, FIELD(INTEGER, sampling.top_k),
     "keep the N likeliest tokens; 0 keeps all", RANGE("40", 0, INT32_MAX), STATED(TOP_K)},
    {"--top-p", "X", SAMPLING, FIELD(REAL, sampling.top_p),
     "keep the likeliest tokens that hold this fraction of the probability", RANGE("0.95", 0, 1), STATED(TOP_P)},
    {"--min-p", "X", SAMPLING, FIELD(REAL, sampling.min_p),
     "drop tokens below this fraction of the likeliest one's probability", RANGE("0.05", 0, 1), STATED(MIN_P)},
    {"--repeat-penalty", "X", SAMPLING, FIELD(REAL, sampling.repeat_penalty),
     "above 1, makes recent tokens less likely", RANGE("1", 0.001, 1000), STATED(REPEAT_PENALTY)},
    {"--repeat-last-n", "N", SAMPLING, FIELD(INTEGER, sampling.repeat_window),
     "how many tokens count as recent; -1 means all", RANGE("64", -1, INT32_MAX), STATED(REPEAT_WINDOW)},
    {"--presence-penalty", "X", SAMPLING, FIELD(REAL, sampling.presence_penalty),
     "lowers the logit of each token that was generated before", RANGE("0", -100, 100), STATED(PRESENCE_PENALTY)},
    {"--frequency-penalty", "X", SAMPLING, FIELD(REAL, sampling.frequency_penalty),
     "likewise, once for each time", RANGE("0", -100, 100), STATED(FREQUENCY_PENALTY)},
    {"--temp, --temperature", "X", DEFAULT(REAL, temperature, TEMPERATURE, 0, 1000),
     .help = "for requests that give none, in place of the model's own or 1"},
    {"--top-k", "N", DEFAULT(INTEGER, top_k, TOP_K, 0, INT32_MAX), .help = "likewise; 0 keeps all"},
    {"--top-p", "X", DEFAULT(REAL, top_p, TOP_P, 0, 1), .help = "likewise"},
    {"--min-p", "X", DEFAULT(REAL, min_p, MIN_P, 0, 1), .help = "likewise"},
    {"--repeat-penalty", "X", DEFAULT(REAL, repeat_penalty, REPEAT_PENALTY, 0.001, 1000), .help = "likewise"},
    {"--repeat-last-n", "N", DEFAULT(INTEGER, repeat_window, REPEAT_WINDOW, -1, INT32_MAX), .help = "likewise"},
    {"--presence-penalty", "X", DEFAULT(REAL, presence_penalty, PRESENCE_PENALTY, -100, 100), .help = "likewise"},
    {"--frequency-penalty", "X", DEFAULT(REAL, frequency_penalty, FREQUENCY_PENALTY, -100, 100), .help = "likewise"},
    {"-s, --seed", "N", WITH_REQUEST_DEFAULTS, FIELD(SEED, seed), "likewise; -1 draws one for each. A batch draws none, and mixes this with each custom_id", .preset = "-1"},
    {"--no-model-sampling", NULL, SAMPLING | WITH_MODEL_OPTIONS, FIELD(SWITCH, loading.ignore_sampling),
     .help = "ignore the model's own sampling settings, which otherwise replace the defaults"},
    {"-l, --logit-bias", "ID+X", SAMPLING, FIELD(TEXTS, biases),
     .help = "adds to a token's logit, or with ID-X subtracts; may be repeated"},
    {"-s, --seed", "N", SAMPLING, FIELD(SEED, seed), "-1 draws a seed and reports it", .preset = "-1"},
    {"--stop", "TEXT", GENERATING, FIELD(TEXTS, stops), .help = "end the text before this string; may be repeated"},
    {"--ignore-eos", NULL, GENERATING, FIELD(SWITCH, ignore_eos), .help = "go on past the end of the text"},
    {"-j, --json-schema", "JSON", GENERATING, FIELD(TEXT, schema), .help = "write only JSON that meets this schema"},
    {"-jf, --json-schema-file", "FILE", GENERATING, FIELD(TEXT, schema_file), .help = "read that schema from a file"},
    {"--regex", "EXPR", SAMPLING, FIELD(TEXT, regex), .help = "write only text that this expression matches in full"},
    {"--choice", "TEXT", SAMPLING, FIELD(TEXTS, choices), .help = "write only one of these texts; may be repeated"},
    {"--grammar", "GBNF", GENERATING, FIELD(TEXT, gbnf), .help = "write only text that meets this grammar"},
    {"--grammar-file", "FILE", GENERATING, FIELD(TEXT, gbnf_file), .help = "read that grammar from a file"},
    {"--draft, --draft-max", "N", GENERATING, FIELD(INTEGER, draft),
     "draft up to N tokens a step; changes only the speed. -1 is 7 with -md, 3 with an MTP head, and else 0",
     RANGE("-1", -1, SAMEBITS_MOST_DRAFT_TOKENS)},
    {"-md, --draft-model", "MODEL", GENERATING, FIELD(TEXT, draft_model),
     .help = "a smaller model with the same tokenizer, which makes the drafts"},
    {"--receipt", "FILE", SAMPLING, FIELD(TEXT, receipt), .help = "write a receipt for `samebits verify`"},

    {"--system, -sys, --system-prompt", "TEXT", FOR_CHAT, FIELD(TEXT, system), .help = "the system message"},
    {"-sysf, --system-prompt-file", "FILE", FOR_CHAT, FIELD(TEXT, system_file), .help = "read that message from a file"},
    {"-i, --interactive", NULL, FOR_CHAT, FIELD(SWITCH, interactive), .help = "go on after the message of -p or -f"},
    {"--chat-template", "TEXT", FOR_CHAT | WITH_REQUEST_DEFAULTS, FIELD(TEXT, template_text)},
    {"--chat-template-file", "FILE", FOR_CHAT, FIELD(TEXT, template_file),
     .help = "a Jinja template to use instead of the model's"},
    {"--chat-template-kwargs", "JSON", FOR_CHAT, FIELD(TEXT, template_variables),
     .help = "more variables for the template, such as {\"enable_thinking\": false}"},
    {"--tools", "FILE", FOR_CHAT, FIELD(TEXT, tools_file),
     .help = "tools that the model may call, as a JSON array; the next turns are their results"},
    {"--image", "FILE", FOR_CHAT, FIELD(TEXTS, images),
     .help = "a JPEG, PNG or WebP picture for the first message; may be repeated"},
    {"--image", "FILE", WITH_PICTURES, FIELD(TEXTS, images), .help = "a picture that a receipt names; may be repeated"},
    {"--image-max-tokens", "N", FOR_CHAT | WITH_PICTURES | WITH_MODEL_OPTIONS, FIELD(INTEGER, loading.image_max_tokens),
     "most tokens for a picture, in Qwen and Gemma 4; 0 is the model's own", RANGE("0", 0, 65536)},
    {"--image-min-tokens", "N", FOR_CHAT | WITH_PICTURES | WITH_MODEL_OPTIONS, FIELD(INTEGER, loading.image_min_tokens),
     "fewest, in Qwen; likewise", RANGE("0", 0, 65536)},
    {"--mmproj, -mm", "FILE", FOR_CHAT | WITH_PICTURES | WITH_MODEL_OPTIONS, FIELD(TEXT, loading.mmproj),
     .help = "the vision tower of a GGUF model: an mmproj file, a folder, or hf:OWNER/NAME/FILE"},
    {"--no-mmproj, --no-mmproj-auto", NULL, FOR_CHAT | WITH_PICTURES | WITH_MODEL_OPTIONS, FIELD(SWITCH, no_mmproj),
     .help = "do not fetch or use the mmproj file that lies beside an hf: model"},
    {"--mmproj", NULL, FOR_CONVERT, FIELD(SWITCH, writes_mmproj), .help = "write the vision tower, and not the text model"},
    {"--lora", "FILE", STRETCHING | WITH_LORAS, FIELD(TEXTS, loras),
     .help = "a LoRA adapter: a PEFT folder, a GGUF or safetensors file, or an hf: name; may be repeated"},
    {"--lora-scaled", "FILE:SCALE", STRETCHING | WITH_LORAS, FIELD(TEXTS, scaled_loras), .help = "likewise, with a scale other than 1"},
    {"--lora-modules", "NAME=FILE", WITH_MODEL_OPTIONS, FIELD(TEXTS, named_loras),
     .help = "an adapter for the requests that give NAME as their model; may be repeated"},
    {"--lora-init-without-apply", NULL, WITH_MODEL_OPTIONS, FIELD(SWITCH, loras_wait),
     .help = "apply an adapter only where a request asks for it"},
    {"--time", "SECONDS", FOR_CHAT, FIELD(INTEGER, time),
     "the time since 1970, for templates that print the date; 0 is now", RANGE("0", 0, 9999999999)},
    {"--verbose-prompt", NULL, FOR_CHAT, FIELD(SWITCH, verbose_prompt),
     .help = "log each prompt, and how many of its tokens were cached"},

    {"-np, --parallel", "N", FOR_LOGITS, FIELD(INTEGER, sequences),
     "compute the prompt among N - 1 other sequences", RANGE("1", 1, 4096)},
    {"--dump", NULL, SAMPLING | FOR_LOGITS, FIELD(SWITCH, dump),
     .help = "log the hash and largest magnitude of each op's results"},

    {"-c, --ctx-size", "N", FOR_PERPLEXITY, FIELD(INTEGER, context),
     "tokens in a chunk, whose second half is scored", RANGE("512", 4, MOST_TOKENS)},
    {"--chunks", "N", FOR_PERPLEXITY, FIELD(INTEGER, chunks),
     "most chunks to score; -1 means all", RANGE("-1", -1, INT32_MAX)},

    {"--column", "NAME", EMBEDDING, FIELD(TEXT, column), .help = "take the texts from this field of JSON Lines or CSV"},
    {"--input-format", "jsonl|csv|tsv", EMBEDDING, FIELD(CHOICE, input_format), .help = "for --column, where the ending of -f does not say"},
    {"--delimiter", "CHARACTER", EMBEDDING, FIELD(TEXT, delimiter), .help = "between the fields of CSV, in place of a comma"},
    {"--pooling", "mean|cls|last", FOR_EMBED | WITH_REQUEST_DEFAULTS, FIELD(CHOICE, embedder.pooling), .help = "in place of the model's own"},
    {"--normalize", "none|unit", FOR_EMBED | WITH_REQUEST_DEFAULTS, FIELD(CHOICE, embedder.normalization), .help = "in place of the model's own"},
    {"--max-tokens", "N", EMBEDDING, FIELD(INTEGER, embedder.max_tokens),
     "cut longer texts to this; 0 is the model's own limit, which refuses them", RANGE("0", 0, MOST_TOKENS)},
    {"--truncate", NULL, EMBEDDING, FIELD(SWITCH, truncate), .help = "cut texts that pass the model's limit"},
    {"--no-truncate", NULL, EMBEDDING, FIELD(SWITCH, no_truncate), .help = "refuse texts that pass --max-tokens"},
    {"--prompt-name", "NAME", EMBEDDING, FIELD(TEXT, prompt_name),
     .help = "put one of the model's prompts, such as query, first"},
    {"--prefix", "TEXT", EMBEDDING, FIELD(TEXT, prefix), .help = "put this first, in place of a prompt"},
    {"--top-k, --top-n", "N", FOR_RERANK, FIELD(INTEGER, top_n),
     "print the N best texts; 0 prints all", RANGE("0", 0, INT32_MAX)},

    {"--type, --outtype", "TYPE", FOR_CONVERT, FIELD(TEXT, type),
     "f16, bf16, q8_0, q8_row, q8_2f, q6_k, q5_k_m, q4_k_m or q4_0", .preset = "f16"},

    {"--shape", "NAME", FOR_BENCH, FIELD(TEXT, shape), .help = "seeded random weights, such as 8b, bert-base, whisper-base or z-image"},
    {"--type", "TYPE", FOR_BENCH, FIELD(TEXT, type), "the weights of --shape", .preset = "q4_k_m"},
    {"-p, --n-prompt", "N,...", FOR_BENCH, FIELD(LIST, bench_prompts),
     "tokens to prefill; 0 skips it", RANGE("512", 0, MOST_TOKENS)},
    {"-n, --n-gen", "N", FOR_BENCH, FIELD(INTEGER, new_tokens),
     "tokens to decode; 0 skips it", RANGE("128", 0, MOST_TOKENS)},
    {"-d, --n-depth", "N,...", FOR_BENCH, FIELD(LIST, bench_depths),
     "tokens in the cache before timing starts", RANGE("0", 0, MOST_TOKENS)},
    {"-np, --parallel", "N,...", FOR_BENCH, FIELD(LIST, bench_sequences),
     "sequences at once; rates are their sum", RANGE("1", 1, 4096)},
    {"-r, --repetitions", "N", FOR_BENCH, FIELD(INTEGER, repetitions),
     "timed runs after the warm-up", RANGE("5", 1, 10000)},
    {"--seconds", "N", FOR_BENCH, FIELD(INTEGER, seconds),
     "time a speech model from a WAV file of this length to its text; 0 times its parts", RANGE("0", 0, 86400)},
    {"-W, --width", "PIXELS", FOR_BENCH, FIELD(INTEGER, width), "of a picture", RANGE("1024", 1, 65536)},
    {"-H, --height", "PIXELS", FOR_BENCH, FIELD(INTEGER, height), "likewise", RANGE("1024", 1, 65536)},
    {"--low-memory", NULL, FOR_BENCH, FIELD(SWITCH, low_memory),
     .help = "hold one part of a pipeline at a time, as `image` does"},
    {"--json", NULL, FOR_BENCH, FIELD(SWITCH, json), .help = "print one JSON object a line"},
    {"--peak", NULL, FOR_BENCH, FIELD(SWITCH, peak), .help = "measure the device's own limits, with no model"},

    {"--check", NULL, FOR_DEVICES, FIELD(SWITCH, check),
     .help = "compare every kernel with scalar, and whole runs with the golden hashes"},
    {"--full-size", NULL, FOR_DEVICES, FIELD(SWITCH, checking.full_size),
     .help = "check whole jobs at real sizes, in place of the small cases"},
    {"--shards", "N", FOR_DEVICES, FIELD(INTEGER, checking.shards),
     "deal the cases out to N processes", RANGE("1", 1, 4096)},
    {"--shard", "I", FOR_DEVICES, FIELD(INTEGER, checking.shard), "which of them this is", RANGE("0", 0, 4095)},
    {"--filter", "TEXT", FOR_DEVICES, FIELD(TEXT, checking.filter), .help = "check only cases whose name contains this"},
    {"--timed", NULL, FOR_DEVICES, FIELD(SWITCH, checking.timed), .help = "also time the kernels at real sizes"},
    {"--device, -dev", "NAME", FOR_DEVICES, FIELD(TEXT, device), .help = "only this device"},

    {"--device, -dev", "NAME", COMPUTING, FIELD(TEXT, device),
     "auto, cpu, cuda, vulkan, webgpu, metal, one GPU, as cuda:1, or a list, as cuda,cpu", .preset = "auto"},
    {"--split, -ts, --tensor-split", "A,B", PLACING, FIELD(TEXT, split),
     .help = "each device's share of the layers, as 3,1; without it they fill in order"},
    {"--device-memory", "SIZE", PLACING, FIELD(BYTES, device_memory),
     .help = "the most to use of each GPU, as 8G; the CPU takes the rest of a model"},
    {"--cpu-moe, -cmoe", NULL, PLACING, FIELD(SWITCH, cpu_moe), .help = "keep all experts on the CPU"},
    {"--n-cpu-moe, -ncmoe", "N", PLACING, FIELD(INTEGER, cpu_moe_layers),
     "keep the experts of the first N layers on the CPU", RANGE("0", 0, MOST_TOKENS)},
    {"--stream-rows", "N", PLACING, FIELD(INTEGER, stream_rows),
     "steps of N rows or more stream the CPU's experts to CUDA; 0 is 512, and -1 never", RANGE("0", -1, MOST_TOKENS)},
    {"--expert-cache", "N", PLACING, FIELD(INTEGER, expert_cache),
     "CUDA keeps the N busiest of each layer's experts on the CPU; 0 chooses, and -1 none", RANGE("0", -1, MOST_TOKENS)},
    {"--isa", "NAME", COMPUTING | FOR_DEVICES, FIELD(TEXT, isa),
     .help = "the newest instruction set to use, such as avx2, sm80 or vk-dot"},
    {"-t, --threads", "N", COMPUTING | FOR_DEVICES | FOR_CONVERT, FIELD(INTEGER, threads),
     "0 or -1 uses every core", RANGE("0", -1, 512)},
    {"-b, --batch-size, -ub, --ubatch-size", "ROWS", COMPUTING, FIELD(INTEGER, batch_rows),
     "most rows in one step; 0 suits the device", RANGE("0", 0, MOST_TOKENS)},
    {"-h, --help", NULL, ~0U, FIELD(SWITCH, help), .help = "show this help"},
    {0},
};
/* clang-format on */

const cli_flag *next_flag(const cli_command *command, const cli_flag *flag) {
    const bool among_own = flag ? flag->is_own : command->own_flags != NULL;
    if (flag)
        flag++;
    else
        flag = among_own ? command->own_flags : shared_flags;
    if (among_own && flag->names)
        return flag;
    for (flag = among_own ? shared_flags : flag; flag->names; flag++)
        if (flag->commands & command->bit)
            return flag;
    return NULL;
}

const cli_flag *next_listed_flag(const cli_command *command, const cli_flag *flag) {
    do
        flag = next_flag(command, flag);
    while (flag && !flag->help);
    return flag;
}
