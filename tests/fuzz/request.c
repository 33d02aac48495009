/* The input is a path, a newline and a body. It goes through the server's routes, with no socket: this file
 * stands in for HTTP. Whatever comes back must be JSON, and never the server's own fault. */
#include "server/http/fields.h"
#include "server/http/http.h"
#include "server/jobs/store.h"
#include "server/server.h"

/* The server has a function of that name. */
#define require demand
#include "harness.h"

#include <microhttpd.h>

/* The client leaves a job that keeps it waiting through this many looks at the connection. */
#define PATIENCE 4

static _Thread_local unsigned looks;

const char *http_argument(const exchange *call, const char *name) {
    (void)call, (void)name;
    return NULL;
}

bool http_keep_waiting(const exchange *call) {
    (void)call;
    return ++looks <= PATIENCE;
}

/* ---- Forms. A piece is NAME=BYTES and ends with '&'. One without '=' goes on with the last field. ---- */

struct MHD_PostProcessor {
    MHD_PostDataIterator take;
    void *context;
};

struct MHD_PostProcessor *MHD_create_post_processor(struct MHD_Connection *connection, size_t buffer_size,
                                                    MHD_PostDataIterator iter, void *iter_cls) {
    (void)connection, (void)buffer_size;
    static struct MHD_PostProcessor only;
    only = (struct MHD_PostProcessor){iter, iter_cls};
    return &only;
}

enum MHD_Result MHD_post_process(struct MHD_PostProcessor *pp, const char *post_data, size_t post_data_len) {
    char *name = NULL;
    enum MHD_Result result = MHD_YES;
    for (size_t at = 0, offset = 0; result && at < post_data_len;) {
        const char *piece = post_data + at, *end = memchr(piece, '&', post_data_len - at);
        end = end ? end : post_data + post_data_len;
        const char *equals = memchr(piece, '=', (size_t)(end - piece));
        if (equals) {
            free(name);
            name = terminated_copy((const uint8_t *)piece, (size_t)(equals - piece));
            piece = equals + 1;
            offset = 0;
        }
        const size_t length = (size_t)(end - piece);
        result = pp->take(pp->context, MHD_POSTDATA_KIND, name, NULL, NULL, NULL, piece, offset, length);
        offset += length;
        at = (size_t)(end - post_data) + 1;
    }
    free(name);
    return result;
}

enum MHD_Result MHD_destroy_post_processor(struct MHD_PostProcessor *pp) {
    (void)pp;
    return MHD_YES;
}

/* ---- The server ---- */

static bool open_device(const void *context, samebits_device **device, samebits_error *error) {
    (void)context;
    const samebits_device_options options = {.size = sizeof options, .name = "cpu", .threads = 1};
    return !samebits_device_open(&options, device, error);
}

static void on_fault(service *shared, const samebits_error *error) {
    (void)shared;
    require(false, error->message);
}

static void *own_device(void *shared) {
    scheduler_run(shared, on_fault);
    return NULL;
}

static service *shared_service(void) {
    static model_source sources[] = {{"text"},  {"embedding"}, {"reranking"},
                                     {"image"}, {"speech"},    {"vision"}};
    static samebits_lora lora;
    static const char *const lora_name = "adapted";
    static const char *const paths[] = {"FUZZ_TEXT",  "FUZZ_EMBEDDING", "FUZZ_RERANKING",
                                        "FUZZ_IMAGE", "FUZZ_SPEECH",    "FUZZ_VISION"};
    static const server_settings settings = {sources,
                                             SB_COUNT(sources),
                                             open_device,
                                             .text_options = {sizeof settings.text_options},
                                             .loras = {&lora, &lora_name, 1},
                                             .context = 384,
                                             .sequences = 2,
                                             .time = 1,
                                             .body_bytes = 1 << 20,
                                             .store_bytes = 1 << 16};
    static service shared = {.settings = &settings,
                             .phase = PHASE_READY,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .store_lock = PTHREAD_MUTEX_INITIALIZER,
                             .device_wanted = PTHREAD_COND_INITIALIZER,
                             .notifier_wanted = PTHREAD_COND_INITIALIZER};
    if (shared.counts)
        return &shared;
    shared.routes = server_routes;
    shared.counts = request_counts_create(server_routes);
    for (size_t i = 0; i < SB_COUNT(sources); i++)
        sources[i].path = setting(paths[i]);
    lora.path = setting("FUZZ_LORA");
    samebits_error error;
    require(models_open(&shared, &error), error.message);
    /* A step of these is slow, so their queues are full: a request is read whole, and then refused. */
    for (size_t i = 0; i < shared.model_count; i++)
        if (shared.models[i].kind == KIND_IMAGE || shared.models[i].kind == KIND_SPEECH)
            shared.models[i].job_count = settings.sequences;
    pthread_t thread;
    require(!pthread_create(&thread, NULL, own_device, &shared) && !pthread_detach(thread),
            "a thread starts");
    return &shared;
}

/* ---- One request ---- */

static void require_json(const char *bytes, size_t length) {
    json_error_t problem;
    json_t *value = json_loadb(bytes, length, JSON_ALLOW_NUL, &problem);
    /* A token is a key among the alternatives, and Jansson cannot hold one with U+0000. */
    if (!value && json_error_code(&problem) != json_error_null_byte_in_key)
        fprintf(stderr, "%s in %.*s\n", problem.text, (int)length, bytes);
    require(value || json_error_code(&problem) == json_error_null_byte_in_key, "the reply is JSON");
    json_decref(value);
}

/* Only the streams of OpenAI's older routes end with [DONE], and their events have no names. */
static void require_events(const buffer *reply, const char *path) {
    static const char start[] = "data: ";
    const bool are_named = sb_starts_with(reply->bytes, "event: ");
    const char *last = are_named || !sb_starts_with(path, "/v1/") ? "" : "data: [DONE]\n\n";
    for (const char *at = reply->bytes, *end; strcmp(at, last) != 0; at = end + 2) {
        end = strstr(at, "\n\n");
        require(end != NULL, "a stream is whole events");
        at += are_named ? strcspn(at, "\n") + 1 : 0;
        require(sb_starts_with(at, start), "an event has data");
        require_json(at + strlen(start), (size_t)(end - at) - strlen(start));
    }
}

static void require_lines(const buffer *reply) {
    for (const char *at = reply->bytes, *end; *at; at = end + 1) {
        end = strchr(at, '\n');
        require(end != NULL, "a stream is whole lines");
        require_json(at, (size_t)(end - at));
    }
}

/* Ids are random, so the seeds refer to this response. */
static void store_known_response(service *shared) {
    static const char id[] = "resp_0000000000000000";
    const sb_text parts[] = {
        [STORED_REPLY] = sb_text_of("{}"),
        [STORED_OUTPUT] =
            sb_text_of("[{\"id\":\"msg_00000000000000000\",\"role\":\"assistant\",\"content\":\"b\"}]"),
        [STORED_HISTORY] =
            sb_text_of("{\"messages\":[{\"role\":\"system\",\"content\":\"a\"}],\"tools\":[]}")};
    store_remove(shared, 0, id);
    require(!store_add(shared, 0, id, parts), "a response is stored");
}

static bool answer(exchange *call) {
    if ((call->route->parse && !call->route->parse(call)) || !call->route->handle(call))
        return false;
    call->is_stream = call->produce != NULL;
    if (!call->is_stream)
        return true;
    /* A stream makes its next piece only once the last has been taken. */
    buffer events = {0};
    bool healthy = true;
    while (healthy && call->produce) {
        healthy = call->produce(call);
        buffer_add(&events, call->reply.bytes, call->reply.length);
        call->reply.length = 0;
    }
    buffer_free(&call->reply);
    call->reply = events;
    return healthy;
}

static void check_exchange(exchange *call) {
    if (!answer(call)) {
        require(call->status >= 400 && call->status != 500, call->error.message);
        require_message(SAMEBITS_ERROR_ARGUMENT, &call->error);
        buffer_free(&call->reply);
        call->is_stream = false;
        call->route->protocol->put_refusal(&call->reply, call);
    }
    if (call->is_stream && call->route->protocol->stream_type)
        require_lines(&call->reply);
    else if (call->is_stream)
        require_events(&call->reply, call->path);
    else if (!strcmp(call->content_type, "application/json"))
        require_json(call->reply.bytes, call->reply.length);
    job_destroy(call);
    count_request(call);
    json_decref(call->fields);
    buffer_free(&call->asked);
    buffer_free(&call->body);
    buffer_free(&call->reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const uint8_t *newline = memchr(bytes, '\n', length);
    const size_t path_length = newline ? (size_t)(newline - bytes) : length;
    char *path = terminated_copy(bytes, path_length);
    exchange call = {.owner = shared_service(),
                     .route = find_route(server_routes, path),
                     .path = path,
                     .time = 1,
                     .content_type = "application/json"};
    looks = 0;
    store_known_response(call.owner);
    if (call.route->handle && newline)
        buffer_add(&call.body, (const char *)newline + 1, length - path_length - 1);
    if (call.route->handle)
        check_exchange(&call);
    free(path);
    return 0;
}
