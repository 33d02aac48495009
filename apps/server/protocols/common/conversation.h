/* Builds a chat's messages and tools, for the protocols that send lists of blocks or items instead. Whatever
 * returns false has refused the request. */
#ifndef SB_SERVER_COMMON_CONVERSATION_H
#define SB_SERVER_COMMON_CONVERSATION_H

#include "server/http/fields.h"

/* Where a value lies in the request, such as "input[2].content". Its text lasts as long as it does. */
typedef struct place {
    char text[sizeof((exchange *)0)->parameter];
} place;

place place_of_item(const char *list, size_t index);
place place_of_member(const char *object, const char *name);

/* An object inside a list, which the readers of fields do not reach. */
typedef struct element {
    exchange *call;
    json_t *value;
    place place;
} element;

static inline element element_of(exchange *call, const char *name, const json_t *list, size_t index) {
    return (element){call, json_array_get(list, index), place_of_item(name, index)};
}

/* The type may be that of a string, an array or an object. An optional member may come back as NULL. */
bool optional_member(const element *item, const char *name, json_type type, json_t **value);
bool required_member(const element *item, const char *name, json_type type, json_t **value);

/* Refuses the element for its "type". `known` lists those that it may have. */
bool refuse_type(const element *item, const char *known);

typedef struct conversation {
    exchange *call;
    json_t *messages, *tools;
} conversation;

json_t *last_message(const conversation *self);

/* The first starts a message. The second goes on with the last one instead, if that has the role. */
bool add_message(conversation *self, const char *role);
bool join_message(conversation *self, const char *role);

/* Adds a part to the last message, or to the start of the system message. */
bool add_message_text(conversation *self, json_t *text);
bool add_instructions(conversation *self, json_t *text);

/* Adds a picture to the last message, from a string that is its URL or its base64. */
bool add_message_picture(conversation *self, const json_t *data, bool is_url);

/* Takes a text, or a list of parts, which `add_part` reads. */
bool add_content(conversation *self, const char *name, json_t *content,
                 bool (*add_part)(conversation *self, const element *part));

/* These go on with the assistant's message. A NULL for the arguments means that memory ran out. */
bool add_reasoning(conversation *self, sb_text text);
bool add_call(conversation *self, json_t *id, json_t *name, const char *arguments);

/* Starts the message that holds a call's result. */
bool add_result(conversation *self, json_t *id);

/* Adds a function whose name, description, strict and schema are the tool's members. */
bool add_function(conversation *self, const element *tool, json_t *name, const char *schema_name);

/* roles.c. Puts the finished messages in an order that the model's template shows. */
bool fit_roles(conversation *self);

/* For the protocols in which the reply goes on from a last message of the assistant's. */
samebits_chat_ending choose_ending(conversation *self);

#endif
