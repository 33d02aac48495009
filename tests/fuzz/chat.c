/* The input is a template, a zero byte, and messages. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    char *text = terminated_copy(bytes, length);
    const samebits_chat_template_options options = {.size = sizeof options, .text = text};
    const samebits_chat_request request = {
        .size = sizeof request,
        .messages =
            strlen(text) < length ? text + strlen(text) + 1 : "[{\"role\": \"user\", \"content\": \"Hi\"}]",
        .tools = length % 2 ? "[{\"type\": \"function\", \"function\": {\"name\": \"now\"}}]" : NULL,
        .time = 1,
        .ending = (samebits_chat_ending)(length % 3)};
    samebits_chat_template *chat = NULL;
    samebits_chat_prompt prompt = {.size = sizeof prompt};
    samebits_error error;
    samebits_status status = samebits_chat_template_open(shared_tokenizer(), &options, &chat, &error);
    if (status == SAMEBITS_OK)
        status = samebits_chat_template_apply(chat, &request, &prompt, &error);
    require_message(status, &error);
    samebits_free(prompt.text);
    samebits_free(prompt.tokens);
    samebits_chat_template_close(chat);
    free(text);
    return 0;
}
