/* Resolves a name twice, into the empty folder FUZZ_CACHE, and then lists and removes it. The input is a byte
 * of flags, a name, and the hub's replies in order, each after a zero byte. This file stands in for libcurl,
 * so there is no socket. */
#include "samebits/hub.h"
#include "harness.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <ftw.h>
#include <stdarg.h>
#include <strings.h>

static char *next_reply, *end_of_replies;

static struct connection {
    curl_write_callback on_header, on_body;
    void *context;
    bool wants_no_body, is_refused;
    char redirect[256];
} only;

CURL *curl_easy_init(void) {
    only = (struct connection){0};
    return &only;
}

void curl_easy_cleanup(CURL *curl) {
    (void)curl;
}

CURLcode(curl_easy_setopt)(CURL *curl, CURLoption option, ...) {
    (void)curl;
    va_list value;
    va_start(value, option);
    if (option == CURLOPT_HEADERFUNCTION)
        only.on_header = va_arg(value, curl_write_callback);
    else if (option == CURLOPT_WRITEFUNCTION)
        only.on_body = va_arg(value, curl_write_callback);
    else if (option == CURLOPT_WRITEDATA)
        only.context = va_arg(value, void *);
    else if (option == CURLOPT_NOBODY)
        only.wants_no_body = va_arg(value, long);
    va_end(value);
    return CURLE_OK;
}

CURLcode(curl_easy_getinfo)(CURL *curl, CURLINFO info, ...) {
    (void)curl;
    require(info == CURLINFO_REDIRECT_URL, "only a redirect is asked for");
    va_list value;
    va_start(value, info);
    *va_arg(value, const char **) = only.redirect[0] ? only.redirect : NULL;
    va_end(value);
    return CURLE_OK;
}

/* A reply is lines of headers, an empty line and a body. A body that ends with '~' was broken off. */
CURLcode curl_easy_perform(CURL *curl) {
    (void)curl;
    only.redirect[0] = 0;
    if (next_reply >= end_of_replies)
        return CURLE_COULDNT_CONNECT;
    char *at = next_reply;
    next_reply += strlen(at) + 1;
    for (char *end; (end = strchr(at, '\n')) && end > at; at = end + 1) {
        if (strncasecmp(at, "HTTP/", 5) == 0)
            only.is_refused = strncmp(at, "HTTP/2 2", 8) != 0 && strncmp(at, "HTTP/2 3", 8) != 0;
        sscanf(at, "location: %255[^\n]", only.redirect);
        only.on_header(at, 1, (size_t)(end + 1 - at), only.context);
    }
    at += *at == '\n';
    const bool is_broken = *at && next_reply[-2] == '~';
    const size_t length = only.wants_no_body ? 0 : strlen(at) - is_broken;
    if (length && only.on_body(at, 1, length, only.context) != length)
        return CURLE_WRITE_ERROR;
    return is_broken ? CURLE_PARTIAL_FILE : CURLE_OK;
}

/* This cancels the wait that may follow a refusal. */
static bool is_patient(void *context, const char *file, uint64_t done, uint64_t total) {
    (void)context, (void)file, (void)done, (void)total;
    return !only.is_refused;
}

static void require_inside(const char *path) {
    require(!path || (strstr(path, setting("FUZZ_CACHE")) == path && !strstr(path, "/../")),
            "a path stays in the cache");
}

static void check_entry(void *context, const samebits_hub_entry *entry) {
    (void)context;
    require_inside(entry->path);
}

static void resolve(const char *name, uint64_t flags) {
    const samebits_hub_options options = {sizeof options, flags, is_patient};
    char *path, *mmproj;
    samebits_error error;
    require_message(samebits_hub_resolve_with_mmproj(name, &options, &path, &mmproj, &error), &error);
    require_inside(path);
    require_inside(mmproj);
    samebits_free(path);
    samebits_free(mmproj);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (!length)
        return 0;
    const char *cache = setting("FUZZ_CACHE");
    setenv("HF_HOME", cache, true);
    setenv("HF_HUB_CACHE", cache, true);
    setenv("HF_ENDPOINT", "http://127.0.0.1", true);
    unsetenv("HF_HUB_OFFLINE");
    char *text = terminated_copy(bytes + 1, length - 1), name[256];
    snprintf(name, sizeof name, "hf:%s", text);
    next_reply = text + strlen(text) + 1;
    end_of_replies = text + length - 1;
    const uint64_t flags = bytes[0] % (2 * SAMEBITS_HUB_LORA);
    resolve(name, flags & ~(uint64_t)SAMEBITS_HUB_UPDATE);
    resolve(name, flags);
    samebits_error error;
    uint64_t freed;
    require_message(samebits_hub_list(check_entry, NULL, &error), &error);
    require_message(samebits_hub_remove(name, &freed, &error), &error);
    nftw(cache, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(text);
    return 0;
}
