/* Every path that the server answers, with its protocol and its handler. */
#include "server/http/http.h"
#include "server/protocols/anthropic/anthropic.h"
#include "server/protocols/cohere/cohere.h"
#include "server/protocols/llama_server/llama_server.h"
#include "server/protocols/ollama/ollama.h"
#include "server/protocols/openai/openai.h"
#include "server/protocols/responses/responses.h"
#include "server/protocols/tei/tei.h"
#include "server/protocols/whisper_cpp/whisper_cpp.h"
#include "server/server.h"

static bool serve_health(exchange *call) {
    put(&call->reply, "{'status':'ok'}");
    return true;
}

/* llama-server and vLLM take the form of /v1/rerank at TEI's path too. */
static bool serve_either_ranking(exchange *call) {
    return field(call, "documents") ? serve_reranking(call) : serve_tei_ranking(call);
}

static const route routes[] = {
    {"/", &openai, serve_page, .is_open = true, .is_page = true},
    {"/web/", &openai, serve_page_file, .is_open = true, .is_page = true},
    {"/health", &openai, serve_health, .is_open = true},
    {"/metrics", &openai, .handle = serve_metrics},
    {"/v1/models", &openai, .handle = serve_models},
    {"/v1/models/", &openai, .handle = serve_model},
    {"/v1/chat/completions", &openai, serve_chat, .parse = parse_json},
    {"/v1/completions", &openai, serve_completion, .parse = parse_json},
    {"/v1/responses", &responses, serve_response, .parse = parse_json},
    {"/v1/responses/input_tokens", &responses, serve_response_tokens, .parse = parse_json},
    {"/v1/responses/", &responses, serve_stored_response, .remove = remove_stored_response},
    {"/v1/messages", &anthropic, serve_messages, .parse = parse_json},
    {"/v1/messages/count_tokens", &anthropic, serve_message_tokens, .parse = parse_json},
    {"/v1/embeddings", &openai, serve_embeddings, .parse = parse_json},
    {"/v1/rerank", &openai, serve_reranking, .parse = parse_json},
    {"/v1/audio/transcriptions", &openai, serve_transcription, .parse = parse_speech_form},
    {"/v1/audio/translations", &openai, serve_translation, .parse = parse_speech_form},
    {"/v1/images/generations", &openai, serve_images, .parse = parse_json},
    {"/tokenize", &openai, serve_tokenize, .parse = parse_json},
    {"/detokenize", &openai, serve_detokenize, .parse = parse_json},
    {"/apply-template", &openai, serve_template, .parse = parse_json},
    {"/completion", &openai, serve_llama_completion, .parse = parse_json},
    {"/completions", &openai, serve_llama_completion, .parse = parse_json},
    {"/infill", &openai, serve_infill, .parse = parse_json},
    {"/embedding", &openai, serve_llama_vectors, .parse = parse_json},
    {"/embeddings", &openai, serve_llama_vectors, .parse = parse_json},
    {"/chat/completions", &openai, serve_chat, .parse = parse_json},
    {"/reranking", &tei, serve_either_ranking, .parse = parse_json},
    {"/v1/reranking", &openai, serve_reranking, .parse = parse_json},
    {"/models", &openai, .handle = serve_models},
    {"/v1/health", &openai, serve_health, .is_open = true},
    {"/props", &openai, .handle = serve_properties},
    {"/lora-adapters", &openai, .handle = serve_loras},
    {"/embed", &tei, serve_tei_vectors, .parse = parse_json},
    {"/rerank", &tei, serve_either_ranking, .parse = parse_json},
    {"/info", &tei, .handle = serve_tei_info},
    {"/v2/embed", &cohere, serve_cohere_vectors, .parse = parse_json},
    {"/v2/rerank", &cohere, serve_cohere_ranking, .parse = parse_json},
    {"/inference", &whisper_cpp, serve_inference, .parse = parse_inference_form},
    {"/api/chat", &ollama, serve_ollama_chat, .parse = parse_json},
    {"/api/generate", &ollama, serve_ollama_generation, .parse = parse_json},
    {"/api/embed", &ollama, serve_ollama_vectors, .parse = parse_json},
    {"/api/embeddings", &ollama, serve_ollama_vector, .parse = parse_json},
    {"/api/show", &ollama, serve_ollama_model, .parse = parse_json},
    {"/api/tags", &ollama, .handle = serve_ollama_models},
    {"/api/ps", &ollama, .handle = serve_ollama_running},
    {"/api/version", &ollama, .handle = serve_ollama_version},
    {"other", .protocol = &openai},
};

const route *const server_routes = routes;
