#include "hub_http.h"

#ifdef SB_DOWNLOADS

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_REDIRECTS 10
#define CONNECT_SECONDS 20L
#define STALL_SECONDS 60L
#define IMPATIENT_SECONDS 5L

typedef struct exchange {
    const hub_repository *repository;
    const hub_request *request;
    hub_reply *reply;
    CURL *curl;
    bool receiver_failed;
} exchange;

static bool starts_with(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* ---- Replies ---- */

static void copy_value(char *to, size_t capacity, const char *value) {
    value += strspn(value, " \t");
    snprintf(to, capacity, "%.*s", (int)strcspn(value, "\r\n"), value);
}

static void copy_etag(hub_reply *reply, const char *value) {
    const char *quote = strchr(value, '"');
    copy_value(reply->etag, sizeof reply->etag, quote ? quote + 1 : value);
    reply->etag[strcspn(reply->etag, "\"")] = '\0';
}

static size_t on_header(char *bytes, size_t size, size_t count, void *context) {
    hub_reply *reply = ((exchange *)context)->reply;
    char line[512];
    snprintf(line, sizeof line, "%.*s", (int)(size * count), bytes);
    const char *value = line + strcspn(line, ": ");
    value += *value != '\0';
    if (starts_with(line, "HTTP/")) {
        *reply = (hub_reply){.status = strtol(value, NULL, 10)};
    } else if (starts_with(line, "x-linked-etag:")) {
        copy_etag(reply, value);
        reply->etag_is_linked = true;
    } else if (starts_with(line, "etag:") && !reply->etag_is_linked) {
        copy_etag(reply, value);
    } else if (starts_with(line, "x-linked-size:") ||
               (starts_with(line, "content-length:") && reply->status == 200 && !reply->size)) {
        reply->size = strtoull(value, NULL, 10);
    } else if (starts_with(line, "content-range:") && reply->status == 206) {
        reply->first_byte = strtoull(value + strcspn(value, "0123456789"), NULL, 10);
    } else if (starts_with(line, "x-error-message:")) {
        copy_value(reply->refusal, sizeof reply->refusal, value);
    }
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context) {
    exchange *talk = context;
    const hub_request *request = talk->request;
    if (talk->reply->status == 200 || talk->reply->status == 206)
        talk->receiver_failed = !request->receive(request->context, talk->reply, bytes, size * count);
    return talk->receiver_failed ? 0 : size * count;
}

static bool explain_refusal(const exchange *talk) {
    const hub_reply *reply = talk->reply;
    const char *cure = "try again later";
    if (reply->status == 401 || reply->status == 403)
        cure = "check the name; a private or gated model needs HF_TOKEN";
    else if (reply->status == 404)
        cure = "check the name";
    return hub_fail(talk->repository, "the hub answered HTTP %ld for %s%s%s; %s", reply->status,
                    talk->request->subject, reply->refusal[0] ? ": " : "", reply->refusal, cure);
}

/* ---- Requests ---- */

static hub_text endpoint_url(const char *path) {
    const char *endpoint = hub_setting("HF_ENDPOINT");
    hub_text url = hub_format("%s", endpoint ? endpoint : "https://huggingface.co");
    size_t length = strlen(url.text);
    while (length && url.text[length - 1] == '/')
        url.text[--length] = '\0';
    for (; *path && length + 4 < sizeof url.text; path++) {
        const unsigned char byte = (unsigned char)*path;
        const bool plain = isalnum(byte) || strchr("/-._~", byte);
        length += (size_t)snprintf(url.text + length, 4, plain ? "%c" : "%%%02X", byte);
    }
    return url;
}

/* Scheme, host and port: all up to the third slash. */
static bool same_origin(const char *url, const char *other) {
    const size_t host = strcspn(url, "/") + 2;
    return strncasecmp(url, other, host + strcspn(url + host, "/") + 1) == 0;
}

static hub_text find_token(void) {
    const char *token = hub_setting("HF_TOKEN");
    if (token)
        return hub_format("%.*s", (int)strcspn(token, "\r\n"), token);
    const hub_text home = hub_home();
    const hub_text saved = hub_format("%s/token", home.text);
    return hub_read_word(saved.text);
}

static void set_limits(CURL *curl, bool impatient) {
    const char *chosen = hub_setting("HF_HUB_DOWNLOAD_TIMEOUT");
    const long stall = chosen ? strtol(chosen, NULL, 10) : 0;
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall > 0 ? stall : STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, impatient ? IMPATIENT_SECONDS : 0L);
}

static void prepare(exchange *talk) {
    CURL *curl = talk->curl;
    const hub_request *request = talk->request;
    const hub_text agent = hub_format("samebits/%s", samebits_version());
    const hub_text range = hub_format("%" PRIu64 "-", request->first_byte);
    const char *bundle = hub_setting("CURL_CA_BUNDLE");
    if (!bundle)
        bundle = hub_setting("SSL_CERT_FILE");
    if (bundle)
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (request->first_byte)
        curl_easy_setopt(curl, CURLOPT_RANGE, range.text);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, agent.text);
    curl_easy_setopt(curl, CURLOPT_NOBODY, request->receive ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, talk);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, talk);
    set_limits(curl, request->impatient);
}

static bool perform(exchange *talk, const char *url, bool with_token) {
    struct curl_slist *headers = NULL;
    const hub_text token = find_token();
    if (with_token && token.text[0]) {
        const hub_text line = hub_format("Authorization: Bearer %s", token.text);
        headers = curl_slist_append(NULL, line.text);
    }
    curl_easy_setopt(talk->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(talk->curl, CURLOPT_URL, url);
    const CURLcode code = curl_easy_perform(talk->curl);
    curl_slist_free_all(headers);
    if (code == CURLE_OK || talk->receiver_failed)
        return !talk->receiver_failed;
    return hub_fail(talk->repository, "cannot download %s: %s; check the network and run again to resume",
                    talk->request->subject, curl_easy_strerror(code));
}

static bool follow_redirects(exchange *talk) {
    const hub_text first = endpoint_url(talk->request->path);
    const bool plain_allowed = starts_with(first.text, "http://");
    if (!plain_allowed && !starts_with(first.text, "https://"))
        return hub_fail(talk->repository, "HF_ENDPOINT must start with https:// or http://");
    hub_text url = first;
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        if (!perform(talk, url.text, same_origin(first.text, url.text)))
            return false;
        const char *next = NULL;
        curl_easy_getinfo(talk->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next)
            return talk->reply->status == 200 || talk->reply->status == 206 || explain_refusal(talk);
        if (!talk->request->receive && talk->reply->etag_is_linked)
            return true;
        if (!starts_with(next, "https://") && !(plain_allowed && starts_with(next, "http://")))
            return hub_fail(talk->repository, "the hub redirected %s away from HTTPS",
                            talk->request->subject);
        url = hub_format("%s", next);
    }
    return hub_fail(talk->repository, "the hub redirected %s too many times", talk->request->subject);
}

bool hub_http(const hub_repository *repository, const hub_request *request, hub_reply *reply) {
    exchange talk = {repository, request, reply, curl_easy_init(), false};
    *reply = (hub_reply){0};
    if (!talk.curl)
        return hub_fail(repository, "libcurl could not start");
    prepare(&talk);
    const bool fine = follow_redirects(&talk);
    curl_easy_cleanup(talk.curl);
    return fine;
}

#endif
