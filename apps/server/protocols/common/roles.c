/* Fits what clients send unasked to what the model's template takes. Coding agents send system messages in
 * mid-conversation, a user's turn as several messages, and an effort from their own scale. */
#include "server/protocols/common/conversation.h"
#include "server/protocols/common/generation.h"

#include <stdio.h>

#define FIRST "probed_first"
#define SECOND "probed_second"

typedef enum order { LATE_SYSTEM, USER_AFTER_USER, USER_AFTER_RESULT, ORDER_COUNT } order;

/* clang-format off */
#define SAYS(role, words) "{\"role\":\"" role "\",\"content\":\"" words "\"}"
#define CALL_AND_RESULT \
    "{\"role\":\"assistant\",\"tool_calls\":[{\"id\":\"a\",\"type\":\"function\"," \
    "\"function\":{\"name\":\"f\",\"arguments\":\"{}\"}}]}," \
    "{\"role\":\"tool\",\"tool_call_id\":\"a\",\"content\":\"?\"}"

static const char *const probes[] = {
    [LATE_SYSTEM] = "[" SAYS("system", FIRST) "," SAYS("user", "?") "," SAYS("system", SECOND) ","
                    SAYS("assistant", "?") "," SAYS("user", "?") "]",
    [USER_AFTER_USER] = "[" SAYS("user", FIRST) "," SAYS("user", SECOND) "]",
    [USER_AFTER_RESULT] = "[" SAYS("user", FIRST) "," CALL_AND_RESULT "," SAYS("user", SECOND) "]"};
/* clang-format on */

/* A template that refuses the messages shows nothing. */
static bool shows_both(const samebits_chat_template *chat, const char *messages, const char *variables,
                       bool *is_out_of_memory) {
    const samebits_chat_request request = {
        .size = sizeof request, .messages = messages, .variables = variables};
    samebits_chat_prompt made = {.size = sizeof made};
    const sb_status status = samebits_chat_template_apply(chat, &request, &made, NULL);
    const bool shows = !status && strstr(made.text, FIRST) && strstr(made.text, SECOND);
    *is_out_of_memory |= status == SAMEBITS_ERROR_MEMORY;
    samebits_free(made.text);
    samebits_free(made.tokens);
    return shows;
}

/* The template is asked only about the orders that come up, and once about each. */
typedef struct template_habits {
    const samebits_chat_template *chat;
    bool is_known[ORDER_COUNT], hides[ORDER_COUNT];
    bool is_out_of_memory;
} template_habits;

static bool hides(template_habits *habits, order asked) {
    if (!habits->is_known[asked])
        habits->hides[asked] = !shows_both(habits->chat, probes[asked], NULL, &habits->is_out_of_memory);
    habits->is_known[asked] = true;
    return habits->hides[asked];
}

static bool add_part(conversation *self, const element *part) {
    const json_t *url = json_object_get(part->value, "image_url");
    return url ? add_message_picture(self, url, true)
               : add_message_text(self, json_object_get(part->value, "text"));
}

static bool fit_message(conversation *self, json_t *message, template_habits *habits) {
    const json_t *last = last_message(self);
    json_t *content = json_object_get(message, "content");
    if (last && sb_json_says(message, "role", "system") && hides(habits, LATE_SYSTEM) &&
        json_object_set_new(message, "role", json_string("user")))
        return OUT_OF_MEMORY(self->call);
    if (sb_json_says(message, "role", "user") &&
        ((sb_json_says(last, "role", "user") && hides(habits, USER_AFTER_USER)) ||
         (sb_json_says(last, "role", "tool") && hides(habits, USER_AFTER_RESULT))))
        return !content || add_content(self, "content", content, add_part);
    return !json_array_append(self->messages, message) || OUT_OF_MEMORY(self->call);
}

bool fit_roles(conversation *self) {
    template_habits habits = {.chat = self->call->model->chat};
    if (!habits.chat)
        return true;
    json_t *given = self->messages;
    bool healthy = (self->messages = json_array()) != NULL || OUT_OF_MEMORY(self->call);
    for (size_t i = 0; healthy && i < json_array_size(given); i++)
        healthy = fit_message(self, json_array_get(given, i), &habits);
    json_decref(given);
    return healthy && (!habits.is_out_of_memory || OUT_OF_MEMORY(self->call));
}

/* An empty message asks for a plain reply. */
samebits_chat_ending choose_ending(conversation *self) {
    const json_t *last = last_message(self), *content = json_object_get(last, "content");
    if (!sb_json_says(last, "role", "assistant") || json_object_get(last, "tool_calls"))
        return SAMEBITS_CHAT_REPLY;
    if (json_string_length(content) || json_is_array(content))
        return SAMEBITS_CHAT_CONTINUE;
    json_array_remove(self->messages, json_array_size(self->messages) - 1);
    return SAMEBITS_CHAT_REPLY;
}

/* Of two efforts that are equally near, the greater is tried first. */
bool fit_effort(exchange *call, generation_request *request) {
    const char *asked = request->reasoning_effort;
    if (!asked || !request->messages || !call->model->chat)
        return true;
    int place = LEAST_EFFORT;
    while (efforts[place] != asked)
        place++;
    bool is_out_of_memory = false;
    for (int turn = 0; turn < 2 * EFFORT_COUNT; turn++) {
        const int tried = place + (turn % 2 ? (turn + 1) / 2 : -turn / 2);
        if (tried < LEAST_EFFORT || tried >= EFFORT_COUNT)
            continue;
        char variables[80];
        snprintf(variables, sizeof variables, "{\"enable_thinking\":true,\"reasoning_effort\":\"%s\"}",
                 efforts[tried]);
        if (shows_both(call->model->chat, "[" SAYS("user", FIRST SECOND) "]", variables, &is_out_of_memory)) {
            request->reasoning_effort = efforts[tried];
            break;
        }
    }
    if (request->reasoning_effort != asked)
        set_warning(call, "the model's template refuses the effort %s, and got %s", asked,
                    request->reasoning_effort);
    return !is_out_of_memory || OUT_OF_MEMORY(call);
}
