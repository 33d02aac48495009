/* Adds up the pieces of a saved stream, as a client would, into the reply that it stands for. */
#ifndef SB_CLI_VERIFY_STREAM_H
#define SB_CLI_VERIFY_STREAM_H

#include "common/json.h"

/* It starts zeroed. */
typedef struct saved_stream {
    json_t *replies; /* so far: one, or one for each of llama-server's choices. NULL between streams */
    enum stream_form { STREAM_OF_CHUNKS, STREAM_OF_MESSAGE, STREAM_OF_RESPONSE } form;
    json_t *pieces; /* by the address of a text in the replies: a list of it and what is to follow it */
    size_t made_items;
    bool is_complete;
    samebits_error problem; /* the first, if it has a status */
} saved_stream;

/* `is_event` says that the value came as a server-sent event. */
bool stream_takes(const saved_stream *self, const json_t *value, bool is_event);

/* Whether the piece starts another stream, after one that has no mark for its end. */
bool stream_is_over(const saved_stream *self, const json_t *piece);

/* The stream may keep and change parts of the piece. */
void stream_add(saved_stream *self, json_t *piece);

/* The replies' texts are whole only after this. */
void stream_join_texts(saved_stream *self);

#endif
