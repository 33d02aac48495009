/* The flags of llama-cli, llama-completion, llama-server and llama-embedding. */
#include "cli/foreign/foreign.h"

#define PROMPTS "-p, --prompt, -f, --file"
#define CACHE_TYPES "-ctk, --cache-type-k, -ctv, --cache-type-v"
#define KWARGS "--chat-template-kwargs"

#define PARTIAL_OFFLOAD                                                                                      \
    "whole layers or their experts go to the CPU; use --device-memory, -ngl or --n-cpu-moe"
#define BY_LAYERS "a model is split by layers, on one machine; list its GPUs with --device, as cuda:1,cuda:0"
#define ROPE "stretch the context with --rope-scaling, --rope-scale and --yarn-orig-ctx"
#define SAMPLERS "the samplers are the penalties, --top-k, --top-p, --min-p and --temp, in that order"
#define USE_CHAT "`run` has no chat template and no turns; use `samebits chat`"

/* clang-format off */
const foreign_flag llama_cpp_flags[] = {
    /* These have a meaning here. */
    {"-ngl, --gpu-layers, --n-gpu-layers", TAKES_VALUE, .apply = use_gpu_layers},
    {"-n, --predict, --n-predict", ONLY("-2"), .amends = true, .becomes = "--n-predict=-1"},
    {CACHE_TYPES, ONLY("f16, q8_0"), .becomes = "--cache-type", .apply = use_cache_type},
    {"--top-k", ONLY("-1"), .amends = true, .becomes = "--top-k=0"},
    {"-np, --parallel", ONLY("-1"), .commands = "serve, batch", .amends = true, .becomes = "-np=0"},
    {"-r, --reverse-prompt", TAKES_VALUE, .becomes = "--stop"},
    {"-to", TAKES_VALUE, .becomes = "--timeout"},
    {"--no-cache-prompt", .becomes = "--no-prefix-cache"},
    {"--cors-origins", ONLY("localhost"), .commands = "serve"},
    {"--cors-origins", TAKES_VALUE, .becomes = "--allow-origin", .apply = allow_origins},
    {"--draft-max, --draft-n, --spec-draft-n-max", TAKES_VALUE, .becomes = "--draft", .apply = use_draft_limit},
    {"--spec-type", ONLY("ngram-*"), .beside = "--draft, --draft-max, --draft-n, --spec-draft-n-max"},
    {"--spec-type", ONLY("ngram-*"), .becomes = "--draft=16"},
    {"--model-draft, --spec-draft-model", TAKES_VALUE, .becomes = "--draft-model"},
    {"--spec-type", ONLY("draft-simple")},
    {"--spec-type", ONLY("draft-mtp")},
    {"--spec-default", .becomes = "--draft=16"},
    {"--embd-normalize", ONLY("2"), .becomes = "--normalize=unit"},
    {"--embd-normalize", ONLY("-1"), .becomes = "--normalize=none"},
    {"--embd-normalize", .refusal = "use --normalize unit or none, with `embed` or `serve`"},
    {"--pooling", ONLY("rank"), .commands = "serve, rerank", .amends = true},
    {"--pooling", ONLY("rank"), .amends = true, .refusal = "use `samebits rerank`"},
    {"--pooling", ONLY("none"), .amends = true, .refusal = "a text gives one vector; use mean, cls or last"},
    {"-rea, --reasoning", ONLY("auto, -1")},
    {"-rea, --reasoning", ONLY("on, off, true, false, enabled, disabled, 0, 1"), .becomes = KWARGS, .apply = use_reasoning},
    {"--reasoning-budget", ONLY("-1")},
    {"--reasoning-budget", ONLY("0"), .becomes = KWARGS, .apply = use_reasoning},
    {"--reasoning-effort", ONLY("default")},
    {"--reasoning-effort", TAKES_VALUE, .becomes = KWARGS, .apply = use_reasoning_effort},

    /* llama-cli is two commands here. */
    {"-no-cnv, --no-conversation, -st, --single-turn", .commands = "run"},
    {"-no-cnv, --no-conversation", .refusal = "use `samebits run` to continue a text without a chat template"},
    {"-st, --single-turn", .commands = "chat", .beside = PROMPTS},
    {"-st, --single-turn", .refusal = "give `samebits chat` the one turn with -p or -f"},
    {"-cnv, --conversation, -i, --interactive", .commands = "chat", .beside = "-st, --single-turn", .amends = true},
    {"-cnv, --conversation", .becomes = "--interactive"},
    {"-if, --interactive-first", .commands = "chat", .beside = PROMPTS, .refusal = "give the opening text with -sys"},
    {"-if, --interactive-first", .commands = "chat"},
    {"-cnv, --conversation, -i, --interactive, -if, --interactive-first, -sys, --system-prompt, -sysf, "
     "--system-prompt-file, --chat-template*, -rea, --reasoning*", .commands = "run", .refusal = USE_CHAT},
    {"--no-jinja", .commands = "run"},

    /* These could change no result. */
    {"-fa, --flash-attn, -fit, --fit, -co, --color, --log-colors", .takes = TAKES_STATE},
    {"--jinja, --mmap, --no-mmap, --mlock, -dio, --direct-io, -ndio, --no-direct-io, --repack, -nr, --no-repack, "
     "--no-host, --op-offload, --no-op-offload, -kvo, --kv-offload, --swa-full, --check-tensors, --warmup, "
     "--no-warmup, -bs, --backend-sampling, -kvu, --kv-unified, -no-kvu, --no-kv-unified, -cb, --cont-batching, "
     "-nocb, --no-cont-batching, --cache-prompt, --cache-idle-slots, --no-cache-idle-slots, --prompt-cache-all, "
     "--prompt-cache-ro, --no-context-shift, --perf, --no-perf, --show-timings, --no-show-timings, --simple-io, "
     "--no-display-prompt, --verbose-prompt, -v, --verbose, --log-verbose, --log-disable, --log-prefix, "
     "--no-log-prefix, --log-timestamps, --no-log-timestamps, --no-log-jsonl, --no-mmproj, --no-mmproj-auto, "
     "--mmproj-offload, --no-mmproj-offload, --no-skip-chat-parsing, --prefill-assistant, --embedding, "
     "--embeddings, --rerank, --reranking, --metrics, --no-slots, --ui, --webui, --no-ui-mcp-proxy, "
     "--no-webui-mcp-proxy, -no-ag, --no-agent, --no-models-autoload, --no-cors-credentials, --no-escape",
     .takes = TAKES_NONE},
    {"-tb, --threads-batch, --threads-http, -C, --cpu-mask, -Cr, --cpu-range, --cpu-strict, --prio, --poll, -Cb, "
     "--cpu-mask-batch, -Crb, --cpu-range-batch, --cpu-strict-batch, --prio-batch, --poll-batch, --numa, -lm, "
     "--load-mode, -lzm, --lazy-mode, -fitt, --fit-target, -fitc, --fit-ctx, -dt, --defrag-thold, --keep, -cram, "
     "--cache-ram, --cache-reuse, -ctxcp, --ctx-checkpoints, --swa-checkpoints, -cpent, "
     "--checkpoint-every-n-tokens, -cms, --checkpoint-min-step, -sps, --slot-prompt-similarity, --prompt-cache, "
     "-lcs, --lookup-cache-static, -lcd, --lookup-cache-dynamic, --spec-ngram-*, --draft-min, --draft-n-min, "
     "--spec-draft-n-min, --draft-p-min, --spec-draft-p-min, -lv, --verbosity, --log-verbosity, -ptc, "
     "--print-token-count, --tags", .takes = TAKES_VALUE},
    {"-np, --parallel", TAKES_VALUE, .commands = "run, chat, embed, rerank, perplexity"},
    /* Each of these tunes a feature that only a refused flag turns on. */
    {"--xtc-threshold, --dry-base, --dry-allowed-length, --dry-penalty-last-n, --dry-sequence-breaker, "
     "--adaptive-decay, --dynatemp-exp, --mirostat-lr, --mirostat-ent, -gaw, --grp-attn-w", .takes = TAKES_VALUE},

    /* These values ask for what samebits does anyway. */
    {"--xtc-probability, --dry-multiplier, --dynatemp-range, --mirostat, -ncffn, --n-cpu-ffn, "
     "--moe-cache-mib, -mg, --main-gpu, --rope-freq-base, --rope-freq-scale", ONLY("0")},
    {"--typical, --typical-p, --tfs, -gan, --grp-attn-n", ONLY("1")},
    {"--top-nsigma, --top-n-sigma, --adaptive-target, --yarn-ext-factor, --yarn-attn-factor, --yarn-beta-slow, "
     "--yarn-beta-fast, --sleep-idle-seconds", ONLY("-1")},
    {"--samplers", ONLY("penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature, "
     "penalties;top_k;top_p;min_p;temperature")},
    {"--sampler-seq, --sampling-seq", ONLY("edskypmxt, ekpmt")},
    {CACHE_TYPES, ONLY("f16")},
    {"-sm, --split-mode", ONLY("none, layer")},
    {"--spec-type", ONLY("none")},
    {"--reasoning-format", ONLY("auto, deepseek")},
    {"--embd-output-format", ONLY("array")},

    /* All the rest are refused. */
    {"--lora*", .refusal = "LoRA adapters serve to generate text and pictures, with --lora or --lora-scaled"},
    {"--control-vector*", .refusal = "there are no control vectors"},
    {"-mm, -mmu, -mmdev, --mmproj*, --image*, --audio, --video*, --mtmd-*, --media-*",
     .refusal = "give pictures to `chat` with --image, and a vision tower with --mmproj; no text model takes sound or video"},
    {"--spec-*, --draft-p-split, -hfd, -hfrd, --hf-repo-draft, -td, --threads-draft, -tbd, "
     "--threads-batch-draft, -Cd, --cpu-mask-draft, -Crd, --cpu-range-draft, --cpu-strict-draft, --prio-draft, "
     "--poll-draft, -Cbd, --cpu-mask-batch-draft, --cpu-strict-batch-draft, --prio-batch-draft, --poll-batch-draft, "
     "-otd, --override-tensor-draft, -cmoed, --cpu-moe-draft, -ncmoed, --n-cpu-moe-draft, -devd, --device-draft, "
     "-ngld, --gpu-layers-draft, --n-gpu-layers-draft, -ctkd, --cache-type-k-draft, -ctvd, --cache-type-v-draft, "
     "-cd, --ctx-size-draft, --no-spec-*", .refusal = "drafts set their own length, on the model's device; use -md MODEL and --draft N"},
    {CACHE_TYPES, TAKES_VALUE, .refusal = "the KV cache is f16, or to generate text also q8_0"},
    {"-ncffn, --n-cpu-ffn, --moe-cache-*, -ot, --override-tensor, -nkvo, "
     "--no-kv-offload", TAKES_VALUE, .refusal = PARTIAL_OFFLOAD},
    {"-mg, --main-gpu, -sm, --split-mode, --rpc", TAKES_VALUE, .refusal = BY_LAYERS},
    {"--rope-freq-scale", TAKES_VALUE, .refusal = "give its inverse as --rope-scaling linear --rope-scale X"},
    {"--rope-freq-base, --yarn-ext-factor, --yarn-attn-factor, --yarn-beta-*, -gan, --grp-attn-n", TAKES_VALUE,
     .refusal = ROPE},
    {"--context-shift", .refusal = "a text ends when its context is full; raise -c"},
    {"--xtc-probability, --dry-multiplier, --dynatemp-range, --mirostat, --typical, --typical-p, --tfs, "
     "--top-nsigma, --top-n-sigma, --adaptive-target, --samplers, --sampler-seq, --sampling-seq", TAKES_VALUE,
     .refusal = SAMPLERS},
    {"-l, --logit-bias", .commands = "serve, batch", .refusal = "send logit_bias in each request"},
    {"--override-kv", .refusal = "change the key in the file, or in its folder's config.json"},
    {"--ple, --shard", .refusal = "keep a model's shards in one folder, and name the first with -m"},
    {"-mu, --model-url, -dr, --docker-repo, --embd-gemma-default, --fim-qwen-*, --gpt-oss-*, --vision-gemma-*",
     .refusal = "name a model on the hub with -hf OWNER/NAME:QUANT, or a file with -m"},
    {"-mv, --model-vocoder, -hfv, -hfrv, --hf-repo-v, -hffv, --hf-file-v, --tts-*",
     .refusal = "samebits does not speak; keep llama.cpp for that"},
    {"--no-jinja", .refusal = "templates are always Jinja; leave it out, or give --chat-template-file"},
    {"-rea, --reasoning", TAKES_VALUE, .refusal = "give it on, off or auto"},
    {"--reasoning-budget*", TAKES_VALUE, .refusal = "reasoning has no limit of its own; use --reasoning off, or -n"},
    {"--reasoning-format, --skip-chat-parsing", TAKES_VALUE,
     .refusal = "a chat always parts reasoning and tool calls from the text; `run` and /completion give it raw"},
    {"--reasoning-preserve, --no-reasoning-preserve",
     .refusal = "set the template's own variable with --chat-template-kwargs"},
    {"--no-prefill-assistant", .refusal = "send continue_final_message or add_generation_prompt in each request"},
    {"--in-prefix*, --in-suffix", .refusal = "write it into -p, or into a template for `chat --chat-template-file`"},
    {"--spm-infill", .refusal = "/infill puts the prefix first; send another order to /completion"},
    {"-mli, --multiline-input", .refusal = "in `chat`, Alt-Enter breaks a line, and pasted lines stay one message"},
    {"-o, --output, --output-file", .commands = "run, chat", .refusal = "the text goes to standard output; add >FILE"},
    {"--display-prompt", .refusal = "only the new text is printed; print the prompt yourself"},
    {"-sp, --special", .refusal = "control tokens are not printed; --receipt FILE has every token's id"},
    {"-bf, --binary-file", .refusal = "give UTF-8 with -f, or ids with `run --tokens`"},
    {"--log-file, --log-jsonl, --log-prompts-dir", .refusal = "logs are lines on standard error; add 2>FILE"},
    {"--completion-bash", .refusal = "use `samebits completion bash`"},
    {"--license", .refusal = "read LICENSE and NOTICE, which come with samebits"},
    {"--server-base", .refusal = "`chat` loads its own model; use any OpenAI client with `samebits serve`"},
    {"--ssl-*, --api-prefix, --path, --reuse-port, --connect*, --cors-*",
     .refusal = "put a reverse proxy in front of `serve`"},
    {"--models-*", .refusal = "repeat -m for each model"},
    {"--sleep-idle-seconds", TAKES_VALUE, .refusal = "models stay loaded; stop the server to free them"},
    {"--slots, --slot-save-path", .refusal = "there are no slots; prompts share a cache unasked, and /metrics has the load"},
    {"--props", .refusal = "GET /props is always on, and only flags change the settings"},
    {"--ui-*, --webui-*", .refusal = "the page keeps its settings in the browser"},
    {"--tools*, -ag, --agent, --mcp-*, --allow-unauthenticated-tools", .commands = "serve, chat",
     .refusal = "samebits runs no tools; let the client send them in its requests, and run the calls"},
    {"--embd-separator, --cls-separator", .refusal = "give one text on each line of -f FILE"},
    {"--embd-output-format", TAKES_VALUE, .refusal = "`embed` prints a JSON array, or writes -o OUT.npy"},
    {"--attention", .refusal = "the model's own settings decide; leave it out"},
    {0},
};
/* clang-format on */
