/* Loads a chat template, learns what it reads, and renders prompts with it. */
#include "text/chat/chat.h"

#include "base/memory.h"
#include "base/os/text_decoder.h"
#include "text/chat/conversation.h"
#include "text/jinja/syntax.h"
#include "text/tokenizer/keys.h"

#include <stdlib.h>
#include <time.h>

/* Ends a message that is to be continued. The space shows whether the template trims the message. */
#define END_MARK "samebits_continues_here"
#define SPACED_END_MARK END_MARK " "

typedef struct variant {
    sb_text source;
    char *decoded; /* holds the source */
    const sbj_node *statements;
    sb_message_form messages;
    const sb_reply_form *form;
    uint32_t time_step; /* 0 if it never reads the clock */
} variant;

struct samebits_chat_template {
    const sb_tokenizer *tokenizer;
    sbj_job parsed;
    variant usual, for_tools; /* few models have the second */
};

typedef struct rendering {
    const sb_chat_template *chat;
    const samebits_chat_request *request;
    const variant *chosen;
    sb_message_form form;
    sbj_string result;
} rendering;

static void set_token(sbj_job *job, sbj_dict *variables, const char *name, const sb_vocabulary *vocabulary,
                      int32_t id) {
    if (id != SB_NO_TOKEN)
        sbj_put(job, variables, sbj_text(job, sb_text_of(name), false),
                sbj_text(job, vocabulary->tokens[id].spelling, false));
}

static void mark_last_message(sbj_job *job, const sbj_dict *variables) {
    const sbj_list *messages = sbj_find_name(job, variables, sb_text_of("messages"))->list;
    sbj_value *text = sbj_find_name(job, messages->items[messages->count - 1].dict, sb_text_of("content"));
    if (text->kind == SBJ_LIST && text->list->count)
        text = sbj_find_name(job, text->list->items[text->list->count - 1].dict, sb_text_of("text"));
    if (!text)
        SBJ_FAIL(job, "the last message ends with a picture, so it cannot be continued");
    const sbj_value mark = sbj_text(job, sb_text_of(SPACED_END_MARK), true);
    *text = text->kind == SBJ_STRING ? sbj_concatenate(job, text->string, mark.string) : mark;
}

static sb_text cut_at_mark(sbj_job *job, sb_text text) {
    size_t last = SIZE_MAX;
    for (size_t at = 0; (at = sbj_search(job, text, sb_text_of(END_MARK), at)) != SIZE_MAX; at++)
        last = at;
    if (last == SIZE_MAX)
        SBJ_FAIL(job,
                 "the chat template leaves out the end of the last message, so that cannot be continued");
    const bool trims =
        !sb_text_starts_with(sb_text_slice(text, last, text.length), sb_text_of(SPACED_END_MARK));
    while (trims && sbj_is_space(sb_character_before(text, last).code))
        last -= sb_character_before(text, last).length;
    return sb_text_slice(text, 0, last);
}

static void render(sbj_job *job, void *context) {
    rendering *work = context;
    const sb_vocabulary *vocabulary = &work->chat->tokenizer->vocabulary;
    const bool continues = work->request->ending == SAMEBITS_CHAT_CONTINUE;
    sbj_dict variables = {0};
    set_token(job, &variables, "bos_token", vocabulary, vocabulary->roles.bos);
    set_token(job, &variables, "eos_token", vocabulary, vocabulary->roles.eos);
    set_token(job, &variables, "unk_token", vocabulary, vocabulary->roles.unknown);
    set_token(job, &variables, "pad_token", vocabulary, vocabulary->roles.padding);
    sb_conversation_read(job, work->request, work->form, &variables);
    if (continues)
        mark_last_message(job, &variables);
    work->result = *sbj_render(job, work->chosen->statements, variables);
    if (work->form.pictures)
        work->result = sb_expand_pictures(job, work->result, work->form.pictures);
    if (continues)
        work->result.text = cut_at_mark(job, work->result.text);
}

static bool holds(sb_text text, const char *word) {
    return word && memmem(text.bytes, text.length, word, strlen(word));
}

/* A template reads a form of content if it prints its text, and not its other fields. */
static sb_status probe_content(const sb_chat_template *chat, const variant *tried, const char *messages,
                               bool *reads, sb_error *error) {
    sb_error cause;
    sbj_job job = {.error = &cause};
    rendering work = {chat, &(samebits_chat_request){.messages = messages}, tried, .form.text_parts = true};
    const sb_status status = sbj_run(&job, render, &work);
    *reads = status == SAMEBITS_OK && holds(work.result.text, "shown_text") &&
             !holds(work.result.text, "hidden_field");
    sbj_free(&job);
    return status == SAMEBITS_ERROR_MEMORY ? SB_FAIL(error, MEMORY, "%s", cause.message) : SAMEBITS_OK;
}

static sb_status probe_parts(const sb_chat_template *chat, variant *loaded, sb_error *error) {
    static const char with_string[] = "[{\"role\": \"user\", \"content\": \"shown_text\"}]",
                      with_parts[] = "[{\"role\": \"user\", \"content\": [{\"type\": \"text\", "
                                     "\"text\": \"shown_text\", \"hidden_field\": 0}]}]";
    bool reads_strings = true;
    SB_TRY(probe_content(chat, loaded, with_parts, &loaded->messages.text_parts, error));
    if (loaded->messages.text_parts)
        SB_TRY(probe_content(chat, loaded, with_string, &reads_strings, error));
    loaded->messages.only_parts = !reads_strings;
    return SAMEBITS_OK;
}

static uint32_t finer(uint32_t first, uint32_t second) {
    return first && (!second || first < second) ? first : second;
}

/* `rest` follows the clock's name. Unless that is a test, or a call with a plain format, it may show seconds.
 */
static uint32_t time_step_of_use(sb_text rest) {
    enum { MINUTE = 60, HOUR = 3600, DAY = 86400 };
    if (sb_text_starts_with(rest, sb_text_of(" is ")))
        return 0;
    if (!sb_text_starts_with(rest, sb_text_of("('")) && !sb_text_starts_with(rest, sb_text_of("(\"")))
        return 1;
    uint32_t step = DAY;
    for (size_t at = 2; at + 1 < rest.length && !strchr("S\\", rest.bytes[at]); at++) {
        const char letter = rest.bytes[at];
        if (letter == rest.bytes[1])
            return rest.bytes[at + 1] == ')' ? step : 1;
        step = finer(step, letter == 'M' ? MINUTE : strchr("HIp", letter) ? HOUR : DAY);
    }
    return 1;
}

static uint32_t time_step_of(sb_text source) {
    static const char clock[] = "strftime_now";
    uint32_t step = 0;
    for (const char *at; (at = memmem(source.bytes, source.length, clock, strlen(clock))) != NULL;) {
        source = sb_text_slice(source, (size_t)(at - source.bytes) + strlen(clock), source.length);
        step = finer(step, time_step_of_use(source));
    }
    return step;
}

const sb_tokenizer *sb_chat_template_tokenizer(const sb_chat_template *chat) {
    return chat->tokenizer;
}

sb_text sb_chat_template_source(const sb_chat_template *chat) {
    return chat->usual.source;
}

uint32_t sb_chat_template_time_step(const sb_chat_template *chat) {
    return finer(chat->usual.time_step, chat->for_tools.time_step);
}

static void parse(sbj_job *job, void *context) {
    variant *parsed = context;
    parsed->statements = sbj_parse(job, parsed->source);
}

static sb_status load_variant(sb_chat_template *chat, variant *loaded, sb_error *error) {
    chat->parsed.error = error;
    loaded->time_step = time_step_of(loaded->source);
    loaded->form = sb_reply_form_of(loaded->source);
    SB_TRY(sbj_run(&chat->parsed, parse, loaded));
    return probe_parts(chat, loaded, error);
}

/* A folder's keys hold its template files as they were saved, since its hash covers them. */
static sb_status load_saved(sb_chat_template *chat, variant *loaded, sb_error *error) {
    SB_TRY(
        sb_text_decode("the chat template", loaded->source, &loaded->decoded, &loaded->source.length, error));
    loaded->source.bytes = loaded->decoded;
    return load_variant(chat, loaded, error);
}

static sb_status load_given(sb_chat_template *chat, const char *text, sb_error *error) {
    char *copy = chat->usual.decoded = sb_copy_text(text, strlen(text), error);
    if (!copy)
        return SAMEBITS_ERROR_MEMORY;
    chat->usual.source = sb_text_without_mark(sb_text_of(copy));
    return load_variant(chat, &chat->usual, error);
}

static sb_status load_own(sb_chat_template *chat, sb_error *error) {
    const sb_source *keys = chat->tokenizer->keys;
    SB_TRY(sb_source_text(keys, SB_KEY_CHAT_TEMPLATE, SB_OPTIONAL, &chat->usual.source, error));
    SB_TRY(sb_source_text(keys, SB_KEY_TOOL_TEMPLATE, SB_OPTIONAL, &chat->for_tools.source, error));
    if (!chat->usual.source.length)
        return SB_FAIL(error, FILE,
                       "%s: the model has no chat template; use an instruct model, or give a template",
                       sb_source_path(keys));
    sb_status status = load_saved(chat, &chat->usual, error);
    if (status == SAMEBITS_OK && chat->for_tools.source.length)
        status = load_saved(chat, &chat->for_tools, error);
    if (status != SAMEBITS_OK)
        sb_error_prefix(error, "%s", sb_source_path(keys));
    return status;
}

sb_status sb_chat_template_create(const sb_tokenizer *tokenizer, const char *text, sb_chat_template **result,
                                  sb_error *error) {
    sb_chat_template *chat = *result = sb_allocate(1, sizeof *chat, error);
    SB_TRY_MEMORY(chat);
    chat->tokenizer = tokenizer;
    const sb_status status = text ? load_given(chat, text, error) : load_own(chat, error);
    if (status != SAMEBITS_OK) {
        sb_chat_template_free(chat);
        *result = NULL;
    }
    return status;
}

void sb_chat_template_free(sb_chat_template *chat) {
    if (!chat)
        return;
    sbj_free(&chat->parsed);
    free(chat->usual.decoded);
    free(chat->for_tools.decoded);
    free(chat);
}

/* Most templates want a tool call's arguments as a dict, but a few fail unless they are a string, and some
 * fail on a tool without a description. The first failure is the one to report. Free the job afterwards. */
static sb_status render_somehow(rendering *work, sbj_job *job, bool has_tools) {
    const sbj_job fresh = *job;
    const sb_status status = sbj_run(job, render, work);
    if (status == SAMEBITS_OK || status == SAMEBITS_ERROR_MEMORY || !has_tools)
        return status;
    for (int attempt = 1; attempt < 4 && job->steps < SBJ_MOST_STEPS / 4; attempt++) {
        sb_error cause;
        sbj_free(job);
        *job = (sbj_job){&cause, .time = fresh.time};
        work->form.string_arguments = attempt & 1;
        work->form.fills_gaps = attempt & 2;
        const sb_status again = sbj_run(job, render, work);
        job->error = fresh.error;
        if (again == SAMEBITS_OK)
            return again;
        if (again == SAMEBITS_ERROR_MEMORY)
            return SB_FAIL(fresh.error, MEMORY, "%s", cause.message);
    }
    return status;
}

#define PROBE_USER "{\"role\": \"user\", \"content\": \"?\"}"
#define PROBE_CALL(n)                                                                                        \
    "{\"id\": \"abcdefgh" n "\", \"type\": \"function\", \"function\": {\"name\": \"probed_tool\", "         \
    "\"arguments\": \"{\\\"a\\\": \\\"probed_call" n "\\\"}\"}}"
#define PROBE_CALLS(content, calls)                                                                          \
    "[" PROBE_USER ", {\"role\": \"assistant\", \"content\": \"" content "\", \"tool_calls\": [" calls "]}"
#define PROBE_RESULT(n)                                                                                      \
    ", {\"role\": \"tool\", \"tool_call_id\": \"abcdefgh" n "\", \"content\": \"probed_result" n "\"}"

typedef struct question {
    const char *messages;
    const char *words[2]; /* that the prompt should show */
    const char *variable; /* a template that refuses the messages is trusted if it reads this */
} question;

static sb_status probe(const rendering *asked, question given, bool *hides, sb_error *error) {
    const samebits_chat_request request = {
        .messages = given.messages,
        .variables = asked->request->variables,
        .tools =
            "[{\"type\": \"function\", \"function\": {\"name\": \"probed_tool\", \"description\": \"?\", "
            "\"parameters\": {\"type\": \"object\", \"properties\": {}}}}]"};
    rendering work = {asked->chat, &request, asked->chosen, .form = asked->chosen->messages};
    sb_error cause;
    sbj_job job = {.error = &cause};
    const sb_status status = render_somehow(&work, &job, true);
    *hides = status == SAMEBITS_OK
                 ? !holds(work.result.text, given.words[0]) || !holds(work.result.text, given.words[1])
                 : !holds(asked->chosen->source, given.variable);
    sbj_free(&job);
    return status == SAMEBITS_ERROR_MEMORY ? SB_FAIL(error, MEMORY, "%s", cause.message) : SAMEBITS_OK;
}

/* A request's variables may change what a template shows, so each request with tools finds that out anew. */
static sb_status probe_habits(const rendering *work, bool has_tools, bool has_results, sb_tool_habits *habits,
                              sb_error *error) {
    static const question of_tools = {"[" PROBE_USER "]", {"probed_tool", ""}, "tools"};
    static const question of_system = {"[{\"role\": \"system\", \"content\": \"probed_system\"}, " PROBE_USER
                                       "]",
                                       {"probed_system", ""},
                                       NULL};
    static const question of_one_call = {PROBE_CALLS("", PROBE_CALL("1")) PROBE_RESULT("1") "]",
                                         {"probed_call1", "probed_result1"},
                                         "tool_calls"};
    static const question of_two_calls = {PROBE_CALLS("", PROBE_CALL("1") ", " PROBE_CALL("2"))
                                              PROBE_RESULT("1") PROBE_RESULT("2") "]",
                                          {"probed_call2", "probed_result2"},
                                          NULL};
    static const question of_remarks = {
        PROBE_CALLS("?", PROBE_CALL("1")) PROBE_RESULT("1") "]", {"probed_call1", ""}, NULL};
    SB_TRY(probe(work, of_tools, &habits->hides_tools, error));
    if (habits->hides_tools)
        SB_TRY(probe(work, of_system, &habits->hides_system, error));
    if (habits->hides_tools || has_results)
        SB_TRY(probe(work, of_two_calls, &habits->hides_second_call, error));
    if (habits->hides_second_call)
        SB_TRY(probe(work, of_one_call, &habits->hides_calls, error));
    if (has_results && !habits->hides_calls)
        SB_TRY(probe(work, of_remarks, &habits->hides_calls_after_text, error));
    if (has_tools)
        sb_tool_habits_settle(habits);
    habits->hides_calls_after_text &= !habits->hides_calls;
    habits->hides_second_call &= !habits->hides_calls;
    return SAMEBITS_OK;
}

static bool lists_tools(const char *tools) {
    return tools && tools[strspn(tools, SB_BLANKS "[")] == '{';
}

sb_status sb_chat_template_apply(const sb_chat_template *chat, const samebits_chat_request *request,
                                 const sb_picture_texts *pictures, sb_bytes *text, sb_ids *ids,
                                 const char **form, sb_error *error) {
    const bool has_tools = lists_tools(request->tools);
    const bool has_results =
        strstr(request->messages, "\"tool_calls\"") || strstr(request->messages, "\"tool\"");
    const variant *chosen = has_tools && chat->for_tools.statements ? &chat->for_tools : &chat->usual;
    sb_tool_habits habits = {.form = chosen->form};
    rendering work = {chat, request, chosen, .form = chosen->messages};
    work.form.habits = &habits;
    work.form.pictures = pictures;
    if (has_tools || has_results)
        SB_TRY(probe_habits(&work, has_tools, has_results, &habits, error));
    if (form)
        *form = habits.form->name;
    sbj_job job = {.error = error, .time = request->time ? request->time : time(NULL)};
    sb_status status = render_somehow(&work, &job, has_tools || has_results);
    if (status == SAMEBITS_OK)
        status = sb_tokenizer_encode(chat->tokenizer, work.result.text, work.result.foreign,
                                     SAMEBITS_ENCODE_NO_SPECIAL, ids, error);
    if (status == SAMEBITS_OK)
        status = sb_bytes_append(text, work.result.text, error);
    sbj_free(&job);
    SB_TRY(status);
    SB_TRY(sb_bytes_append(text, (sb_text){"", 1}, error));
    text->count--;
    return SAMEBITS_OK;
}
