/* One request and its reply, on the thread of their connection. */
#ifndef SB_SERVER_EXCHANGE_H
#define SB_SERVER_EXCHANGE_H

#include "common/buffer.h"
#include "common/failure.h"
#include "common/json.h"
#include "server/jobs/service.h"

typedef struct exchange exchange;

/* A step of answering a request. It returns false once it has refused the request. */
typedef bool exchange_step(exchange *call);

/* A field that a protocol's clients send, and that no route reads. */
typedef struct known_field {
    const char *name;
    /* The values that ask for nothing, each between spaces, or NULL if none changes an answer. An empty text
     * or list asks for nothing too, and so does false unless true is listed. */
    const char *idle;
    const char *cure; /* optional */
} known_field;

/* clang-format off */
#define INERT(name) {name, NULL, NULL}
#define IDLE(name, values) {name, values, NULL}
/* clang-format on */

/* unread.c. The list ends with a field that has no name. */
const known_field *find_known_field(const known_field *known, const char *name);

/* What HTTP needs of the API that a route belongs to. */
typedef struct protocol {
    /* Writes the refusal as a whole body, or as the last event if the reply is a stream. */
    void (*put_refusal)(buffer *out, const exchange *call);
    const known_field *known_fields;
    /* Stands in for the list where that depends on the request. Gives NULL for a name that is not known. */
    const known_field *(*find_field)(const exchange *call, const char *name);
    const char *stream_type; /* default: server-sent events */
} protocol;

/* A list of routes ends with one that has no handler, and that one stands for all other paths. */
typedef struct route {
    const char *path; /* anything may follow a last slash, unless that is the whole path */
    const protocol *protocol;
    exchange_step *handle;
    exchange_step *parse;  /* of a POST's body; NULL for a GET */
    bool is_open;          /* it needs no key */
    bool is_page;          /* it is the same on every server, so any origin may ask for it */
    exchange_step *remove; /* answers a DELETE, beside a GET */
} route;

const route *find_route(const route *routes, const char *path);

enum { STATUS_CLIENT_LEFT = 499 };

struct exchange {
    service *owner;
    struct MHD_Connection *connection;
    const route *route;
    const char *path;
    uint64_t id;             /* of a generation's reply; 0 draws one */
    size_t key;              /* the place of its API key among the server's; 0 if none is needed */
    double started, checked; /* the second is when the connection was last seen open */
    int64_t arrived, time;   /* in seconds since 1970; the second is what a chat template sees */

    uint64_t received;
    buffer body; /* once it has been read, only a form's file */
    json_t *fields;
    buffer asked; /* the names of the fields that were looked for, each terminated */
    job *work;
    const served_model *model; /* the job's, which may end first */
    fingerprint fingerprint;   /* of that model */

    unsigned status; /* 0 until it is refused */
    char parameter[80];
    const char *code;
    samebits_error error;

    char warning[200];
    const char *content_type;
    buffer reply;
    size_t sent;
    bool is_stream;
    double quiet_until;     /* when a stream stops waiting for its next piece, or 0 */
    exchange_step *produce; /* adds a stream's next piece, waiting if it must; the last call clears it */
};

/* ---- Refusals. A parameter may be NULL; else it is put before the message. ---- */

/* Refuses the request with the message that is in `call->error`. */
void set_refusal(exchange *call, unsigned status, const char *parameter);

#define REFUSE_AS(call, status, parameter, ...)                                                              \
    (sb_error_set(&(call)->error, SAMEBITS_ERROR_ARGUMENT, __VA_ARGS__),                                     \
     set_refusal(call, status, parameter), false)
#define REFUSE(call, parameter, ...) REFUSE_AS(call, 400, parameter, __VA_ARGS__)
#define OUT_OF_MEMORY(call) REFUSE_AS(call, 503, NULL, "the server is out of memory")

/* Whether a call of the library, which was given `&call->error`, succeeded. If not, it refuses. */
bool succeeded(exchange *call, const char *parameter, samebits_status status);

/* Warns of a request that is answered, but not quite as it asked. The reply gets a header unless it has
 * begun, and put_warning then writes a member that follows others. */
void set_warning(exchange *call, const char *format, ...) __attribute__((format(printf, 2, 3)));
void put_warning(buffer *out, const exchange *call);

/* Writes the fingerprint of the job's model, as a member that follows others. */
void put_fingerprint(buffer *out, const exchange *call);

/* Gives zeroed memory for free(). It refuses and gives NULL if memory is out. */
void *allocate_for(exchange *call, size_t count, size_t size);

/* ---- Jobs ---- */

bool is_named(const served_model *model, const char *name);

/* Finds the model that the request names, among those of a kind. */
served_model *choose_model(exchange *call, model_kind kind);

/* A reply names the adapter that its request gave as the model, or else the job's model. */
const char *reply_model_name(const exchange *call);

/* Makes a zeroed struct that starts with a job for that model. It lasts as long as the exchange. */
void *job_create(exchange *call, model_kind kind, size_t size, void (*release)(job *work));

/* Queues the job. It refuses a field that has not been read by now, and a job for which the model's queue has
 * no room. */
bool job_submit(exchange *call);

/* Refuses if the client has left or the server is stopping. Long work asks between its parts. */
bool is_still_wanted(exchange *call);

/* Whether a stream has been quiet for so long that it should send something. */
bool is_overdue(const exchange *call);

/* Waits for news, until it is overdue, or for the end, which sets `ended`. It refuses if the job failed or is
 * no longer wanted. */
bool job_wait(exchange *call, bool *ended);
bool job_wait_for_end(exchange *call);

/* Cancels the job, waits until the device thread lets go, and frees it. */
void job_destroy(exchange *call);

#endif
