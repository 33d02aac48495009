/* Takes requests from libmicrohttpd to their routes, and sends the replies. */
#include "server/http/http.h"

#include "base/os/clock.h"
#include "common/failure.h"

#include <errno.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#define STACK_BYTES ((size_t)8 << 20)
#define HEADER_BYTES ((size_t)64 << 10)
#define STREAM_BLOCK_BYTES 16384
#define HEADER_SECONDS 1

/* A client that is still sending would not see a refusal, so this much past the limit is read and dropped. */
#define DROPPED_BYTES ((uint64_t)256 << 20)

const char *http_header(const exchange *call, const char *name) {
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

const char *http_argument(const exchange *call, const char *name) {
    return MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, name);
}

static int socket_of(const exchange *call) {
    return MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

unsigned http_port(const exchange *call) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } local = {.v6 = {0}};
    socklen_t length = sizeof local;
    if (getsockname(socket_of(call), &local.any, &length) != 0)
        return 0;
    return ntohs(local.any.sa_family == AF_INET ? local.v4.sin_port : local.v6.sin6_port);
}

bool http_keep_waiting(const exchange *call) {
    /* Turning the timeout off and on restarts its clock. */
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              call->owner->settings->idle_seconds);
    char byte;
    const ssize_t count = recv(socket_of(call), &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

/* ---- The reply ---- */

/* The next piece is made only when the last has been sent, so a slow reader holds just one. */
static ssize_t read_stream(void *context, uint64_t position, char *bytes, size_t capacity) {
    (void)position;
    exchange *call = context;
    buffer *reply = &call->reply;
    /* Only server-sent events have comments. */
    const uint32_t interval = call->route->protocol->stream_type ? 0 : call->owner->settings->ping_seconds;
    call->quiet_until = interval ? sb_seconds() + interval : 0;
    while (call->sent == reply->length && !reply->failed) {
        if (!call->produce)
            return MHD_CONTENT_READER_END_OF_STREAM;
        call->sent = reply->length = 0;
        if (!call->produce(call)) {
            call->produce = NULL;
            call->route->protocol->put_refusal(reply, call);
        } else if (call->produce && !reply->length && is_overdue(call)) {
            put(reply, ":\n\n");
        }
    }
    if (reply->failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    const size_t length = SB_MIN(reply->length - call->sent, capacity);
    memcpy(bytes, reply->bytes + call->sent, length);
    call->sent += length;
    return (ssize_t)length;
}

static const char *methods_of(const route *found) {
    return found->parse ? "POST" : found->remove ? "GET, DELETE" : "GET";
}

static bool add_headers(const exchange *call, struct MHD_Response *response) {
    const char *origin = allowed_origin(call);
    const bool is_busy = call->status == 429 || call->status == 503, is_page = call->route->is_page;
    const char *const headers[][2] = {
        {"Content-Type", call->content_type},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", is_page ? page_policy : NULL},
        /* Or else a browser looks up the host of each link that a model writes. */
        {"X-DNS-Prefetch-Control", is_page ? "off" : NULL},
        {"Refresh", is_page && is_busy ? "2" : NULL},
        {"X-Accel-Buffering", call->is_stream ? "no" : NULL},
        {"Samebits-Warning", call->status ? NULL : call->warning},
        {"Samebits-Fingerprint", call->status ? NULL : call->fingerprint.text},
        {"Retry-After", is_busy ? "1" : NULL},
        {"WWW-Authenticate", call->status == 401 ? "Bearer" : NULL},
        {"Allow", call->status == 405 ? methods_of(call->route) : NULL},
        {"Connection", call->owner->phase > PHASE_READY ? "close" : NULL},
        {"Access-Control-Allow-Origin", origin},
        {"Access-Control-Allow-Methods", origin ? "GET, POST, DELETE" : NULL},
        {"Access-Control-Allow-Headers", origin ? http_header(call, "Access-Control-Request-Headers") : NULL},
        {"Access-Control-Expose-Headers",
         origin ? "Retry-After, Samebits-Fingerprint, Samebits-Warning" : NULL},
        {"Vary", origin ? "Origin" : NULL},
    };
    for (size_t i = 0; i < SB_COUNT(headers); i++)
        if (headers[i][1] && *headers[i][1] &&
            !MHD_add_response_header(response, headers[i][0], headers[i][1]))
            return false;
    return true;
}

static enum MHD_Result respond(exchange *call) {
    if (call->reply.failed)
        (void)OUT_OF_MEMORY(call);
    if (call->status) {
        call->is_stream = false;
        call->content_type = "application/json";
        buffer_free(&call->reply);
        call->route->protocol->put_refusal(&call->reply, call);
    }
    if (!call->is_stream)
        job_destroy(call);
    if (call->reply.failed)
        return MHD_NO;
    struct MHD_Response *response =
        call->is_stream
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, call, NULL)
            : MHD_create_response_from_buffer(call->reply.length, call->reply.bytes, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    const enum MHD_Result result =
        add_headers(call, response)
            ? MHD_queue_response(call->connection, call->status ? call->status : 200, response)
            : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

/* A stream's headers wait a moment for its first piece, so that an early failure still gets its status. */
static void answer(exchange *call) {
    if (call->body.failed) {
        (void)OUT_OF_MEMORY(call);
    } else if ((!call->route->parse || call->route->parse(call)) && call->route->handle(call) &&
               call->produce) {
        call->is_stream = true;
        const char *type = call->route->protocol->stream_type;
        call->content_type = type ? type : "text/event-stream";
        call->quiet_until = sb_seconds() + HEADER_SECONDS;
        call->produce(call);
    }
}

/* ---- The request ---- */

static bool check_size(exchange *call, uint64_t bytes) {
    const size_t limit = call->owner->settings->body_bytes;
    return bytes <= limit ||
           REFUSE_AS(call, 413, NULL, "the body is over the limit of %zu MiB; see --max-body", limit >> 20);
}

static bool is_preflight(const char *method) {
    return !strcmp(method, "OPTIONS");
}

static bool is_removal(const route *found, const char *method) {
    return found->remove && !strcmp(method, "DELETE");
}

static bool check_head(exchange *call, const char *method) {
    const route *found = call->route;
    if (!check_origin(call) || is_preflight(method) || (!found->is_open && !check_key(call)))
        return false;
    if (!found->handle)
        return REFUSE_AS(call, 404, NULL, "there is no route %.80s", call->path);
    if (found->parse
            ? strcmp(method, "POST") != 0
            : strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0 && !is_removal(found, method))
        return REFUSE_AS(call, 405, NULL, "%s takes %s", found->path, methods_of(found));
    const service_phase phase = call->owner->phase;
    return phase == PHASE_READY ||
           REFUSE_AS(call, 503, NULL, "the server is %s", phase == PHASE_LOADING ? "loading" : "stopping");
}

static enum MHD_Result begin(exchange *call, const char *method) {
    const char *declared = http_header(call, "Content-Length");
    const uint64_t length = declared ? strtoull(declared, NULL, 10) : 0;
    if (check_head(call, method))
        check_size(call, length);
    const bool is_worth_reading =
        !http_header(call, "Expect") && length <= call->owner->settings->body_bytes + DROPPED_BYTES;
    return call->status && !is_worth_reading ? respond(call) : MHD_YES;
}

static enum MHD_Result receive(exchange *call, const char *bytes, size_t length) {
    call->received += length;
    if (!call->status && check_size(call, call->received))
        buffer_add(&call->body, bytes, length);
    else
        buffer_free(&call->body);
    return call->received <= call->owner->settings->body_bytes + DROPPED_BYTES ? MHD_YES : MHD_NO;
}

/* libmicrohttpd calls this for a request's head, for each piece of its body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes, size_t *length,
                                  void **state) {
    (void)version;
    exchange *call = *state;
    if (!call) {
        *state = call = malloc(sizeof *call);
        if (!call)
            return MHD_NO;
        *call = (exchange){.owner = context,
                           .connection = connection,
                           .route = find_route(((service *)context)->routes, path),
                           .path = path,
                           .started = sb_seconds(),
                           .arrived = time(NULL),
                           .content_type = "application/json"};
        call->time = call->owner->settings->time ? call->owner->settings->time : call->arrived;
        call->owner->exchanges++;
        return begin(call, method);
    }
    if (*length) {
        const size_t count = *length;
        *length = 0;
        return receive(call, bytes, count);
    }
    if (!call->status && is_removal(call->route, method))
        call->route->remove(call);
    else if (!call->status && !is_preflight(method))
        answer(call);
    return respond(call);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode ending) {
    (void)connection;
    service *owner = context;
    exchange *call = *state;
    if (!call)
        return;
    if (call->status == 500)
        log_line("samebits: %s failed: %s", call->route->path, call->error.message);
    if (!call->status && ending != MHD_REQUEST_TERMINATED_COMPLETED_OK)
        call->status = STATUS_CLIENT_LEFT;
    job_destroy(call);
    count_request(call);
    json_decref(call->fields);
    buffer_free(&call->asked);
    buffer_free(&call->body);
    buffer_free(&call->reply);
    free(call);
    *state = NULL;
    owner->exchanges--;
}

struct MHD_Daemon *http_start(service *owner, char *address, samebits_error *error) {
    const server_settings *settings = owner->settings;
    const int listener = listen_at(settings, address, error);
    if (listener < 0)
        return NULL;
    json_object_seed(0);
#ifdef __GLIBC__
    /* Each of the connections' many arenas would otherwise keep the largest body or picture that it has seen.
     */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
#endif
    /* clang-format off */
    struct MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, owner,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, owner,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, settings->connections,
        MHD_OPTION_CONNECTION_TIMEOUT, settings->idle_seconds,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEADER_BYTES,
        MHD_OPTION_THREAD_STACK_SIZE, STACK_BYTES,
        MHD_OPTION_END);
    /* clang-format on */
    if (!daemon)
        sb_error_set(error, SAMEBITS_ERROR_MEMORY,
                     "cannot start the HTTP threads; raise the limits on processes and open files");
    return daemon;
}

void http_stop(struct MHD_Daemon *daemon) {
    MHD_stop_daemon(daemon);
}
