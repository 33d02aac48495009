/* A conversation through the model's chat template. */
#include "cli/commands.h"
#include "cli/editor.h"
#include "cli/escapes.h"
#include "cli/generation.h"
#include "cli/lines.h"
#include "cli/text_file.h"
#include "common/buffer.h"
#include "common/failure.h"
#include "common/json.h"
#include "common/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef struct conversation {
    cli_engine *engine;
    samebits_chat_template *template;
    json_t *messages;
    char *tools;
    size_t opening; /* the messages before the first turn, which /clear keeps */
    int64_t time;   /* fixed, so that midnight does not change the prompt's start */
    generation replies;
} conversation;

static bool out_of_memory(const conversation *chat) {
    return FAIL(chat->engine->error, MEMORY, "out of memory for the conversation; use a shorter one");
}

/* JSON holds only valid UTF-8. */
static bool add_message(conversation *chat, const char *role, const char *text, size_t length) {
    buffer clean = {0};
    sb_utf8_repair repair = {0};
    buffer_add_utf8(&clean, &repair, (sb_text){text, length});
    buffer_end_utf8(&clean, &repair);
    const bool added =
        !clean.failed &&
        !json_array_append_new(chat->messages,
                               json_pack("{s:s, s:s%}", "role", role, "content", clean.bytes, clean.length));
    buffer_free(&clean);
    return added || out_of_memory(chat);
}

/* The pictures go before the text of the first turn. */
static bool add_pictures(conversation *chat) {
    const size_t count = chat->engine->images.count;
    if (!count || json_array_size(chat->messages) != chat->opening + 1)
        return true;
    json_t *message = json_array_get(chat->messages, chat->opening);
    json_t *parts = json_pack("[{s:s, s:O}]", "type", "text", "text", json_object_get(message, "content"));
    bool added = !json_object_set_new(message, "content", parts);
    for (size_t i = 0; added && i < count; i++)
        added = !json_array_insert_new(parts, 0, json_pack("{s:s}", "type", "image"));
    return added || out_of_memory(chat);
}

static void keep_messages(conversation *chat, size_t count) {
    while (json_array_size(chat->messages) > count)
        json_array_remove(chat->messages, json_array_size(chat->messages) - 1);
}

static bool make_prompt(conversation *chat, samebits_chat_prompt *prompt) {
    char *messages = json_of_value(chat->messages, JSON_COMPACT);
    if (!messages)
        return out_of_memory(chat);
    const samebits_chat_request request = {.size = sizeof request,
                                           .messages = messages,
                                           .tools = chat->tools,
                                           .variables = chat->engine->options->template_variables,
                                           .time = chat->time,
                                           .images = chat->engine->images.items,
                                           .image_count = chat->engine->images.count,
                                           .model = chat->engine->model};
    const bool made = !samebits_chat_template_apply(chat->template, &request, prompt, chat->engine->error);
    chat->replies.image_count = request.image_count;
    chat->replies.image_token = prompt->image_token;
    free(messages);
    return made;
}

static bool has_first_turn(const cli_options *options) {
    return options->prompt || options->prompt_file;
}

static bool is_one_turn(const cli_options *options) {
    return has_first_turn(options) && !options->interactive;
}

static bool make_room(cli_engine *engine, size_t prompt_length) {
    if (!engine->model && !engine_load_model(engine))
        return false;
    if (!engine->session) {
        const size_t wanted =
            is_one_turn(engine->options) ? generation_room(engine, prompt_length) : SIZE_MAX;
        const uint32_t context = engine_context_for(engine, wanted);
        const samebits_session_options options = {.context = context, .keep_cache = true};
        if (!engine_open_session(engine, options))
            return false;
    }
    if (prompt_length > engine->context)
        return FAIL(engine->error, ARGUMENT, "the conversation has %zu tokens but the context holds %u%s",
                    prompt_length, engine->context, context_advice(engine, prompt_length));
    return true;
}

/* Output under the grammar of a flag is all text. That of strict tools depends on each prompt. */
static bool expect_reply(conversation *chat, const samebits_chat_prompt *prompt) {
    cli_engine *engine = chat->engine;
    samebits_reply_options *options = &chat->replies.chat;
    if (engine->grammar && !chat->tools)
        return true;
    *options = (samebits_reply_options){sizeof *options, .prompt = prompt->text, .tools = chat->tools,
                                        .form = prompt->form, .any_text = true};
    samebits_grammar_free(engine->grammar);
    return !samebits_reply_grammar_create(engine->tokenizer, options, &engine->grammar, engine->error);
}

static bool stream_reply(conversation *chat, const samebits_chat_prompt *prompt) {
    cli_engine *engine = chat->engine;
    const cli_options *options = engine->options;
    bool healthy = generate(engine, &chat->replies, prompt->tokens, prompt->token_count);
    /* Ctrl-C ends only the reply, and what there is of it stays. */
    healthy = healthy || (engine->error->status == SAMEBITS_ERROR_CANCELLED && interruption_dismiss());
    if (healthy && !isatty(STDOUT_FILENO) && !is_one_turn(options))
        putchar('\n');
    healthy = healthy && flush_results(engine->error) &&
              (!json_array_append_new(chat->messages, message_to_json(&chat->replies.message)) ||
               out_of_memory(chat));
    if (healthy && options->verbose_prompt)
        fprintf(stderr, "the prompt had %zu tokens, %zu of them cached\n", prompt->token_count,
                chat->replies.output.cached);
    if (healthy && chat->replies.output.finish == SAMEBITS_FINISH_CONTEXT)
        return FAIL(engine->error, ARGUMENT, "the reply is cut short: the context of %u tokens is full%s",
                    engine->context, context_advice(engine, (size_t)engine->context + 1));
    return healthy;
}

/* Counts the calls of the last reply that still lack their results. */
static size_t count_open_calls(const conversation *chat) {
    for (size_t i = json_array_size(chat->messages), results = 0; i--; results++) {
        const json_t *message = json_array_get(chat->messages, i);
        if (!sb_json_says(message, "role", "tool"))
            return json_array_size(json_object_get(message, "tool_calls")) - results;
    }
    return 0;
}

static bool take_turn(conversation *chat, const char *text, size_t length) {
    samebits_chat_prompt prompt = {.size = sizeof prompt};
    const size_t open_calls = count_open_calls(chat);
    bool healthy = add_message(chat, open_calls ? "tool" : "user", text, length) && add_pictures(chat);
    if (open_calls > 1)
        return healthy;
    healthy = healthy && make_prompt(chat, &prompt) && expect_reply(chat, &prompt);
    if (healthy && chat->engine->options->verbose_prompt) {
        utf8_print(stderr, prompt.text, prompt.length);
        fputc('\n', stderr);
    }
    healthy = healthy && make_room(chat->engine, prompt.token_count) && stream_reply(chat, &prompt);
    samebits_free(prompt.text);
    samebits_free(prompt.tokens);
    return healthy;
}

static bool take_first_turn(conversation *chat) {
    const cli_options *options = chat->engine->options;
    if (!options->prompt_file)
        return !options->prompt || take_turn(chat, options->prompt, strlen(options->prompt));
    char *text = NULL;
    size_t length = 0;
    const bool healthy =
        read_prompt_file(options, &text, &length, chat->engine->error) && take_turn(chat, text, length);
    free(text);
    return healthy;
}

static bool converse_by_lines(conversation *chat) {
    samebits_error *error = chat->engine->error;
    line_reader reader = {0};
    buffer line = {0};
    bool healthy = lines_open(&reader, "-", error);
    for (bool found = true; healthy && found; line.length = 0)
        healthy = lines_next(&reader, &line, &found, error) &&
                  (!line.length || take_turn(chat, line.bytes, line.length));
    free(line.bytes);
    lines_close(&reader);
    return healthy;
}

/* A turn that the template or the context refuses is taken back, so that the user can go on. */
static bool take_typed_turn(conversation *chat, const char *text, size_t length) {
    const samebits_error *error = chat->engine->error;
    const size_t before = json_array_size(chat->messages);
    if (take_turn(chat, text, length))
        return true;
    if (error->status != SAMEBITS_ERROR_ARGUMENT)
        return false;
    keep_messages(chat, before);
    log_line("samebits: %s. That turn is dropped; /clear starts over.", error->message);
    return true;
}

static bool converse_on_terminal(conversation *chat) {
    cli_engine *engine = chat->engine;
    line_editor editor = {0};
    if (!make_room(engine, 1))
        return false;
    fputs("Alt-Enter breaks a line, Ctrl-C stops a reply, /clear starts over, and Ctrl-D or /exit leaves.\n",
          stderr);
    interruption_expect();
    bool healthy;
    while ((healthy = editor_read(&editor, engine->error)) && editor.length &&
           strcmp(editor.text, "/exit") != 0) {
        if (strcmp(editor.text, "/clear") == 0)
            keep_messages(chat, chat->opening);
        else if (!(healthy = take_typed_turn(chat, editor.text, editor.length)))
            break;
    }
    editor_free(&editor);
    return healthy;
}

static bool open_template(conversation *chat) {
    cli_engine *engine = chat->engine;
    const char *path = engine->options->template_file;
    char *text = NULL;
    size_t length = 0;
    bool opened =
        engine_open_tokenizer(engine) && (!path || read_text_file(path, &text, &length, engine->error));
    if (opened && path && !length)
        opened = FAIL(engine->error, FILE, "%s is empty; give --chat-template-file a Jinja template", path);
    const samebits_chat_template_options options = {sizeof options,
                                                    path ? text : engine->options->template_text};
    if (opened && samebits_chat_template_open(engine->tokenizer, &options, &chat->template, engine->error)) {
        const samebits_error cause = *engine->error;
        opened = false;
        if (path)
            sb_error_prefix(engine->error, "%s", path);
        else if (options.text)
            sb_error_prefix(engine->error, "--chat-template");
        else if (cause.status != SAMEBITS_ERROR_MEMORY)
            sb_error_set(engine->error, cause.status, "%s (--chat-template-file)", cause.message);
    }
    free(text);
    return opened;
}

static bool add_system_message(conversation *chat) {
    const cli_options *options = chat->engine->options;
    char *read = NULL;
    bool healthy =
        !options->system_file || read_message_file(options->system_file, &read, chat->engine->error);
    const char *text = read ? read : options->system;
    healthy = healthy && (!text || add_message(chat, "system", text, strlen(text)));
    free(read);
    return healthy;
}

/* The model decides how many tokens a picture takes, so it loads before the prompt is made. */
static bool open_pictures(cli_engine *engine) {
    const text_list *paths = &engine->options->images;
    return !paths->count ||
           (bitmaps_read(&engine->images, paths, engine->error) && engine_load_model(engine) &&
            !samebits_model_check_vision(engine->model, engine->error));
}

static bool converse(conversation *chat) {
    const cli_options *options = chat->engine->options;
    if (!chat->messages)
        return out_of_memory(chat);
    size_t length = 0;
    if (options->tools_file &&
        !read_text_file(options->tools_file, &chat->tools, &length, chat->engine->error))
        return false;
    if (!open_template(chat) || !generation_compile_grammar(chat->engine) || !add_system_message(chat))
        return false;
    chat->opening = json_array_size(chat->messages);
    if (!open_pictures(chat->engine) || !take_first_turn(chat))
        return false;
    return is_one_turn(options) ||
           (editor_is_possible() ? converse_on_terminal(chat) : converse_by_lines(chat));
}

static bool hold_conversation(cli_engine *engine) {
    conversation chat = {engine, .messages = json_array(),
                         .time = engine->options->time ? engine->options->time : time(NULL)};
    const bool done = converse(&chat);
    generation_free(&chat.replies);
    free(chat.tools);
    json_decref(chat.messages);
    samebits_chat_template_close(chat.template);
    return done;
}

static bool check_arguments(const cli_options *options, samebits_error *error) {
    if (options->system && options->system_file)
        return FAIL(error, ARGUMENT, "give either -sys TEXT or -sysf FILE");
    return (!has_first_turn(options) || check_prompt(options, error)) && generation_check(options, error);
}

const cli_command chat_command = {.name = "chat",
                                  .bit = FOR_CHAT,
                                  .run_on_model = hold_conversation,
                                  .synopsis = "-m MODEL [-p TEXT]",
                                  .summary = "Hold a conversation, through the chat template",
                                  .check = check_arguments};
