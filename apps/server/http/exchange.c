/* Finds a request's route and model, words its refusals, and waits for its job. */
#include "server/http/exchange.h"

#include "base/os/clock.h"
#include "server/http/fields.h"
#include "server/http/http.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* How often a request that waits looks at its connection. */
#define CHECK_SECONDS 0.05
#define NANOSECONDS 1000000000

const route *find_route(const route *routes, const char *path) {
    for (; routes->handle; routes++) {
        const size_t length = strlen(routes->path);
        const bool is_prefix = length > 1 && routes->path[length - 1] == '/';
        if (!strncmp(path, routes->path, length) && (!path[length] || is_prefix))
            break;
    }
    return routes;
}

/* The library calls a model by its path, which is not a client's business. */
static void hide_path(samebits_error *error, const model_source *model) {
    const samebits_error cause = *error;
    const char *at = model->path && model->path[0] == '/' ? strstr(cause.message, model->path) : NULL;
    if (at)
        sb_error_set(error, cause.status, "%.*s%s%s", (int)(at - cause.message), cause.message, model->name,
                     at + strlen(model->path));
}

void set_refusal(exchange *call, unsigned status, const char *parameter) {
    const server_settings *settings = call->owner->settings;
    for (size_t i = 0; i < settings->model_count; i++)
        hide_path(&call->error, &settings->models[i]);
    call->status = status;
    snprintf(call->parameter, sizeof call->parameter, "%s", parameter ? parameter : "");
    if (parameter)
        sb_error_prefix(&call->error, "%s", parameter);
}

bool succeeded(exchange *call, const char *parameter, samebits_status status) {
    if (status == SAMEBITS_ERROR_ARGUMENT || status == SAMEBITS_ERROR_UNSUPPORTED ||
        (status == SAMEBITS_ERROR_FILE && parameter))
        set_refusal(call, 400, parameter);
    else if (status)
        set_refusal(call, status == SAMEBITS_ERROR_MEMORY ? 503 : 500, NULL);
    return status == SAMEBITS_OK;
}

void set_warning(exchange *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->warning, sizeof call->warning, format, arguments);
    va_end(arguments);
    for (char *at = call->warning; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
}

void put_warning(buffer *out, const exchange *call) {
    if (!call->warning[0])
        return;
    put(out, ",'warning':");
    put_string(out, call->warning);
}

void put_fingerprint(buffer *out, const exchange *call) {
    put(out, ",'system_fingerprint':'%s'", call->fingerprint.text);
}

void *allocate_for(exchange *call, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        (void)OUT_OF_MEMORY(call);
    return memory;
}

/* Ollama's clients add its default tag to a name. */
bool is_named(const served_model *model, const char *name) {
    const size_t length = strlen(model->name);
    return !strncmp(name, model->name, length) && (!name[length] || !strcmp(name + length, ":latest"));
}

served_model *choose_model(exchange *call, model_kind kind) {
    const char *name = json_string_value(json_object_get(call->fields, "model"));
    served_model *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < call->owner->model_count; i++) {
        served_model *model = &call->owner->models[i];
        if (model->kind != kind)
            continue;
        if (!name || is_named(model, name) || find_lora(model, name) < model->lora_count)
            return model;
        first = count++ ? first : model;
    }
    if (count == 1 && !(first->lora_count && call->owner->settings->loras.are_by_name))
        return first;
    call->code = "model_not_found";
    if (count)
        (void)REFUSE_AS(call, 404, "model", "no %s model is named '%.80s'; /v1/models lists them",
                        kind_name(kind), name);
    else
        (void)REFUSE_AS(call, 404, "model", "no %s model is loaded; start the server with one",
                        kind_name(kind));
    return NULL;
}

const char *reply_model_name(const exchange *call) {
    const size_t adapter = find_lora(call->model, json_string_value(json_object_get(call->fields, "model")));
    return adapter < call->model->lora_count ? call->owner->settings->loras.names[adapter]
                                             : call->model->name;
}

void *job_create(exchange *call, model_kind kind, size_t size, void (*release)(job *work)) {
    served_model *model = choose_model(call, kind);
    if (!model || !(call->work = allocate_for(call, 1, size)))
        return NULL;
    *call->work = (job){.model = model, .release = release, .changed = PTHREAD_COND_INITIALIZER};
    call->model = model;
    call->fingerprint = fingerprint_of(model, call->time);
    return call->work;
}

bool job_submit(exchange *call) {
    if (!refuse_unread(call))
        return false;
    service *owner = call->owner;
    served_model *model = call->work->model;
    const size_t limit = (size_t)owner->sequences + owner->settings->queue;
    pthread_mutex_lock(&owner->lock);
    const bool fits = model->job_count < limit;
    if (fits) {
        job **link = &model->arrivals;
        while (*link)
            link = &(*link)->next;
        *link = call->work;
        call->work->active = true;
        model->job_count++;
        pthread_cond_signal(&owner->device_wanted);
    }
    pthread_mutex_unlock(&owner->lock);
    if (!fits)
        call->code = "queue_full";
    return fits || REFUSE_AS(call, 429, NULL, "the queue of %s is full; try again soon", model->name);
}

bool is_still_wanted(exchange *call) {
    if (call->owner->phase == PHASE_ABORTING)
        return REFUSE_AS(call, 503, NULL, "the server is stopping");
    const double now = sb_seconds();
    if (now - call->checked < CHECK_SECONDS)
        return true;
    call->checked = now;
    return http_keep_waiting(call) || REFUSE_AS(call, STATUS_CLIENT_LEFT, NULL, "the client has left");
}

static struct timespec next_check(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const long nanoseconds = now.tv_nsec + (long)(CHECK_SECONDS * NANOSECONDS);
    return (struct timespec){now.tv_sec + nanoseconds / NANOSECONDS, nanoseconds % NANOSECONDS};
}

bool is_overdue(const exchange *call) {
    return call->quiet_until > 0 && sb_seconds() >= call->quiet_until;
}

bool job_wait(exchange *call, bool *ended) {
    job *work = call->work;
    pthread_mutex_t *lock = &call->owner->lock;
    for (bool has_news = false; !has_news;) {
        if (!is_still_wanted(call))
            return false;
        const struct timespec deadline = next_check();
        pthread_mutex_lock(lock);
        if (work->active && !work->has_news)
            pthread_cond_timedwait(&work->changed, lock, &deadline);
        *ended = !work->active;
        has_news = work->has_news || *ended || is_overdue(call);
        work->has_news = false;
        pthread_mutex_unlock(lock);
    }
    if (!*ended || !work->error.status)
        return true;
    call->error = work->error;
    const job_runner *runner = work->model->runner;
    return succeeded(call, runner->blame ? runner->blame(&call->error) : NULL, call->error.status);
}

bool job_wait_for_end(exchange *call) {
    for (bool ended = false; !ended;)
        if (!job_wait(call, &ended))
            return false;
    return true;
}

void job_destroy(exchange *call) {
    job *work = call->work;
    if (!work)
        return;
    pthread_mutex_lock(&call->owner->lock);
    work->cancelled = true;
    if (work->active)
        pthread_cond_signal(&call->owner->device_wanted);
    while (work->active)
        pthread_cond_wait(&work->changed, &call->owner->lock);
    pthread_mutex_unlock(&call->owner->lock);
    if (work->release)
        work->release(work);
    pthread_cond_destroy(&work->changed);
    free(work);
    call->work = NULL;
}
