/* The fields of OpenAI's, vLLM's and llama.cpp's servers that no route reads, and the values at which they
 * ask for nothing. */
#include "server/protocols/openai/openai.h"

/* clang-format off */
#define USE_TOOLS "use tools and tool_choice"

static const known_field of_all[] = {
    INERT("model"), INERT("user"), INERT("metadata"), INERT("safety_identifier"),
    INERT("service_tier"), INERT("request_id"), INERT("session_id"), INERT("priority"),
    INERT("keep_alive"), INERT("cache_salt"), IDLE("store", ""), IDLE("stream", ""),
    IDLE("truncate_prompt_tokens", ""), INERT("truncation_side"), IDLE("mm_processor_kwargs", " {} "),
    {0},
};

static const known_field of_text[] = {
    /* These change only the speed, or what is logged. */
    INERT("prediction"), INERT("prompt_cache_key"), INERT("prompt_cache_retention"),
    INERT("prompt_cache_options"), INERT("stream_options.include_obfuscation"),
    INERT("id_slot"), INERT("n_cache_reuse"), INERT("backend_sampling"),
    INERT("sse_ping_interval"), INERT("timings_per_token"), INERT("return_progress"),
    INERT("verbose"),

    /* Editors' plug-ins send this, and llama-server itself passes over it. */
    INERT("t_max_prompt_ms"),
    /* These matter only beside a field that is refused, or to a context that shifts, which ours never does. */
    INERT("dry_base"), INERT("dry_allowed_length"), INERT("dry_penalty_last_n"),
    INERT("dry_sequence_breakers"), INERT("xtc_threshold"), INERT("dynatemp_exponent"),
    INERT("mirostat_tau"), INERT("mirostat_eta"), INERT("adaptive_decay"),
    INERT("length_penalty"), INERT("early_stopping"), INERT("guided_decoding_backend"),
    INERT("n_keep"), INERT("n_discard"),
    /* Of a schema, only the constraints count, and they always hold. */
    INERT("response_format.json_schema.name"), INERT("response_format.json_schema.description"),
    INERT("response_format.json_schema.strict"),

    /* OpenAI's */
    IDLE("suffix", ""), IDLE("audio", ""), IDLE("modalities", " text "), IDLE("web_search_options", ""),
    IDLE("moderation", ""), IDLE("verbosity", " medium "),
    {"functions", "", USE_TOOLS}, {"function_call", " none auto ", USE_TOOLS},
    /* Those that only the other of the two routes takes. No server mixes a prompt with messages. */
    INERT("prompt"), INERT("messages"),
    IDLE("echo", ""), IDLE("tools", ""), IDLE("tool_choice", " none auto "),
    INERT("parallel_tool_calls"), IDLE("top_logprobs", " 0 "), IDLE("add_special_tokens", ""),

    /* llama.cpp's */
    {"n_probs", " 0 ", "use logprobs"}, {"return_tokens", "", "use return_token_ids"},
    {"repeat_penalty", " 1 ", "give it or repetition_penalty, not both"},
    IDLE("typical_p", " 1 "), IDLE("tfs_z", " 1 "), IDLE("mirostat", " 0 "),
    IDLE("dry_multiplier", " 0 "), IDLE("xtc_probability", " 0 "), IDLE("dynatemp_range", " 0 "),
    IDLE("top_n_sigma", " -1 0 "), IDLE("adaptive_target", " -1 "), IDLE("min_keep", " 0 1 "),
    IDLE("n_indent", " 0 "), IDLE("t_max_predict_ms", " -1 0 "), IDLE("post_sampling_probs", ""),
    IDLE("response_fields", ""), IDLE("grammar_lazy", ""), IDLE("grammar_triggers", ""),
    IDLE("preserved_tokens", ""), IDLE("reasoning_format", " auto deepseek "),
    IDLE("reasoning_control", ""), IDLE("reasoning_budget_tokens", " -1 "),
    IDLE("thinking_budget_tokens", " -1 "),

    /* vLLM's */
    IDLE("structured_outputs.disable_any_whitespace", ""), IDLE("structured_outputs.disable_additional_properties", ""),
    INERT("structured_outputs.disable_fallback"),
    {"bad_words", "", "ban tokens with logit_bias"},
    {"prompt_logprobs", "", "use echo and logprobs at /v1/completions"},
    {"chat_template", "", "start the server with --chat-template-file"},
    {"documents", "", "put it in chat_template_kwargs"},
    IDLE("use_beam_search", ""), IDLE("skip_special_tokens", " true "),
    IDLE("spaces_between_special_tokens", " true "), IDLE("include_reasoning", " true "),
    IDLE("return_tokens_as_token_ids", ""), IDLE("return_prompt_text", ""), IDLE("logits_processors", ""),
    IDLE("vllm_xargs", " {} "), IDLE("stream_options.continuous_usage_stats", ""),
    {0},
};

static const known_field of_vectors[] = {
    IDLE("return_embeddings", ""), IDLE("embed_dtype", " float32 "), IDLE("endianness", " native little "),
    {0},
};

static const known_field of_speech[] = {
    IDLE("include", ""), IDLE("keywords", ""), IDLE("languages", ""), IDLE("chunking_strategy", " auto "),
    IDLE("known_speaker_names", ""), IDLE("known_speaker_references", ""),
    {0},
};

static const known_field of_images[] = {
    IDLE("partial_images", " 0 "), IDLE("response_format", " b64_json "), IDLE("output_format", " png "),
    IDLE("output_compression", " 100 "), IDLE("background", " auto opaque "),
    IDLE("quality", " auto standard "), IDLE("style", " vivid "), IDLE("moderation", " auto low "),
    IDLE("complexity", ""), IDLE("frame_count", " 1 "), IDLE("frame_duration_ms", ""), IDLE("svg", ""),
    {0},
};

static const known_field of_tokens[] = {IDLE("with_pieces", ""), {0}};
/* clang-format on */

const known_field *find_openai_field(const exchange *call, const char *name) {
    static const known_field *const of_kind[] = {[KIND_TEXT] = of_text,
                                                 [KIND_EMBEDDING] = of_vectors,
                                                 [KIND_RERANKING] = of_vectors,
                                                 [KIND_SPEECH] = of_speech,
                                                 [KIND_IMAGE] = of_images};
    const known_field *known = find_known_field(call->model ? of_kind[call->model->kind] : of_tokens, name);
    return known ? known : find_known_field(of_all, name);
}
