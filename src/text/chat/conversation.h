/* Turns a request's JSON into the variables that a chat template expects. */
#ifndef SB_TEXT_CHAT_CONVERSATION_H
#define SB_TEXT_CHAT_CONVERSATION_H

#include "samebits/chat.h"
#include "text/chat/pictures.h"
#include "text/chat/tool_turns.h"

/* OpenAI's messages have several forms, and a template reads only one of them. */
typedef struct sb_message_form {
    bool text_parts;       /* a user's `content` may stay a list of parts */
    bool only_parts;       /* every `content` becomes a list of parts */
    bool string_arguments; /* a tool call's `arguments` stay a string of JSON */
    bool fills_gaps; /* tools get what they lack, and arguments that are no object become an empty one */
    const sb_tool_habits *habits;     /* NULL leaves tools, calls and results as they are */
    const sb_picture_texts *pictures; /* NULL without any */
} sb_message_form;

/* Sets `messages`, `tools`, `documents` and `add_generation_prompt`, then the request's own variables. */
void sb_conversation_read(sbj_job *job, const samebits_chat_request *request, sb_message_form form,
                          sbj_dict *variables);

static inline sbj_value sb_own_text(sbj_job *job, const char *text) {
    return sbj_text(job, sb_text_of(text), false);
}

/* The result is absent unless the value is a dict with that key. */
static inline sbj_value sb_field(sbj_job *job, sbj_value object, const char *key) {
    const sbj_value *found =
        object.kind == SBJ_DICT ? sbj_find_name(job, object.dict, sb_text_of(key)) : NULL;
    return found ? *found : SBJ_OF(ABSENT);
}

static inline void sb_set_field(sbj_job *job, sbj_value dict, const char *key, sbj_value value) {
    sbj_put(job, dict.dict, sb_own_text(job, key), value);
}

/* Templates ask whether a field is there, so one that is null must go. */
void sb_drop_nulls(sbj_dict *fields);

/* Joins the parts of a content that has been checked. A string stays as it is. */
sbj_value sb_text_of_parts(sbj_job *job, sbj_value content);

#endif
