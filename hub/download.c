/* Fetches a commit's list of files, and single files with locking, resuming and checking. */
#include "download.h"

#include "base/memory.h"
#include "base/os/mapping.h"
#include "base/os/output.h"
#include "digest.h"
#include "http.h"
#include "model.h"
#include "samebits/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LISTING_BYTES (64U << 20)
#define FIRST_CHECK_BYTES (1U << 20)
#define MAX_ATTEMPTS 5
#define LOCK_SECONDS 0.1

/* ---- The list of files ---- */

typedef struct listing {
    const hub_repository *repository;
    char *bytes;
    size_t size, capacity;
} listing;

static bool receive_listing(void *context, const hub_reply *reply, const char *bytes, size_t size) {
    (void)reply;
    listing *body = context;
    if (body->size + size > MAX_LISTING_BYTES)
        return hub_fail(body->repository, "the hub's list of files is too large");
    if (!sb_reserve(&body->bytes, &body->capacity, body->size + size + 1, 1, body->repository->error))
        return false;
    memcpy(body->bytes + body->size, bytes, size);
    body->size += size;
    return true;
}

static bool adopt_listing(hub_repository *repository, const char *revision, const json_t *root) {
    const char *commit = json_string_value(json_object_get(root, "sha"));
    const json_t *siblings = json_object_get(root, "siblings");
    if (!commit || !hub_is_hex(commit, HUB_COMMIT_LENGTH) || !json_is_array(siblings))
        return hub_fail(repository,
                        "the server's reply is no list of files; check HF_ENDPOINT and the network");
    if (hub_is_hex(revision, HUB_COMMIT_LENGTH) && strcmp(revision, commit) != 0)
        return hub_fail(repository, "the server gave the commit %s for %s; check HF_ENDPOINT", commit,
                        revision);
    memcpy(repository->commit, commit, sizeof repository->commit);
    hub_forget_files(repository);
    for (size_t i = 0; i < json_array_size(siblings); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(siblings, i), "rfilename"));
        if (name && !hub_add_file(repository, name))
            return false;
    }
    repository->files_are_all = true;
    return true;
}

bool hub_list(hub_repository *repository, const char *revision, bool impatient) {
    const hub_text path = hub_format("/api/models/%s/revision/", repository->id);
    listing body = {.repository = repository};
    const hub_request request = {.path = path.text,
                                 .last_part = revision,
                                 .subject = "the list of files",
                                 .impatient = impatient,
                                 .receive = receive_listing,
                                 .context = &body};
    hub_reply reply;
    const bool fine = hub_http(repository, &request, &reply);
    json_auto_t *root = NULL;
    if (fine && body.size)
        sb_json_from_text((sb_text){body.bytes, body.size}, SB_JSON_NUL | SB_JSON_HUGE_INTEGERS, &root,
                          repository->error);
    free(body.bytes);
    return fine && adopt_listing(repository, revision, root);
}

/* ---- One file ---- */

typedef struct transfer {
    const hub_repository *repository;
    hub_request request;
    hub_reply expected;
    sb_output partial;
    hub_meter meter;
    bool receiving;      /* this attempt's body has begun */
    bool hopeless;       /* another attempt would fail too */
    bool header_only;    /* the transfer ends once the header has passed, and a later one resumes it */
    uint64_t next_check; /* of a GGUF file's header, when so many bytes are there; 0 for no more */
} transfer;

static bool check_written(transfer *job) {
    job->meter.done = job->partial.position;
    job->hopeless = job->partial.failure != 0;
    return !job->hopeless ||
           hub_fail(job->repository, "cannot write %s: %s; make room, or set HF_HOME to another folder",
                    job->partial.path, strerror(job->partial.failure));
}

static bool discard(transfer *job, const char *flaw) {
    job->hopeless = true;
    unlink(job->partial.path);
    return hub_fail(job->repository, "the download of %s has the wrong %s and was discarded; run again",
                    job->request.subject, flaw);
}

/* A header's length shows only as it is read, so it is tried each time that the file has doubled. */
static bool check_header(transfer *job) {
    if (!job->next_check || job->partial.position < job->next_check ||
        job->partial.position == job->expected.size)
        return true;
    sb_mapping start;
    sb_error cause;
    fflush(job->partial.stream);
    if (sb_map_file(job->partial.temporary, &start, NULL) != SAMEBITS_OK)
        return true;
    const hub_text name = hub_format("hf:%s/%s", job->repository->id, job->request.subject);
    const samebits_status status = samebits_file_check_header(name.text, start.bytes, start.size, &cause);
    sb_unmap_file(&start);
    job->next_check = status == SAMEBITS_OK ? 0 : 2 * job->partial.position;
    if (status == SAMEBITS_ERROR_UNSUPPORTED) {
        *job->repository->error = cause;
        unlink(job->partial.temporary);
    }
    job->hopeless = status == SAMEBITS_ERROR_UNSUPPORTED || (status == SAMEBITS_OK && job->header_only);
    return !job->hopeless;
}

static bool receive_file(void *context, const hub_reply *reply, const char *bytes, size_t size) {
    transfer *job = context;
    if (!job->receiving && reply->first_byte > job->partial.position)
        return discard(job, "range");
    /* A server may ignore the range and start over. */
    if (!job->receiving)
        sb_output_truncate(&job->partial, reply->first_byte);
    job->receiving = true;
    if (job->expected.size && job->partial.position + size > job->expected.size)
        return discard(job, "size");
    sb_output_write(&job->partial, bytes, size);
    return check_written(job) && check_header(job);
}

/* Goes on after a broken connection, if the last attempt brought something. */
static bool receive_rest(transfer *job) {
    for (int attempt = 1; !job->expected.size || job->partial.position < job->expected.size; attempt++) {
        hub_reply reply;
        job->request.first_byte = job->partial.position < job->expected.size ? job->partial.position : 0;
        job->receiving = false;
        if (hub_http(job->repository, &job->request, &reply))
            break;
        if (job->hopeless || !job->receiving || attempt == MAX_ATTEMPTS)
            return false;
    }
    return true;
}

static bool complete_partial(transfer *job) {
    /* A partial file that is longer than the whole is started again. */
    if (job->partial.position > job->expected.size)
        sb_output_truncate(&job->partial, 0);
    if (!check_written(job) || !receive_rest(job) || !hub_finish(job->repository, &job->meter))
        return false;
    if (job->expected.size && job->partial.position != job->expected.size)
        return discard(job, "size");
    /* Only a SHA-256 is checked here, since a mirror's shorter tag need not be Git's digest. */
    if (hub_is_hex(job->expected.etag, HUB_SHA256_LENGTH) &&
        !hub_matches_digest(job->repository, job->partial.path, job->expected.etag, job->request.subject))
        return !hub_must_stop(job->repository) && discard(job, "SHA-256");
    return true;
}

/* A file's size is always checked, but only an update checks its digest, which takes long. */
static bool is_sound(const transfer *job, const char *path) {
    const hub_reply *expected = &job->expected;
    struct stat status;
    if (stat(path, &status) != 0 || (expected->size && (uint64_t)status.st_size != expected->size))
        return false;
    return !job->repository->repaired || !hub_is_digest(expected->etag) ||
           hub_matches_digest(job->repository, path, expected->etag, job->request.subject);
}

static bool ensure_blob(transfer *job) {
    const hub_text blob = hub_format("%s/blobs/%s", job->repository->folder.text, job->expected.etag);
    if (is_sound(job, blob.text))
        return true;
    if (hub_must_stop(job->repository) || !hub_make_parents(job->repository, blob.text))
        return false;
    if (sb_output_resume(&job->partial, blob.text, ".incomplete", job->repository->error) != SAMEBITS_OK)
        return hub_cannot_store(job->repository);
    const bool complete = complete_partial(job);
    sb_output_close(&job->partial, complete ? SAMEBITS_OK : SAMEBITS_ERROR_FILE, NULL);
    return complete && check_written(job);
}

static bool is_held_elsewhere(int lock) {
    return flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/* Holds the lock that huggingface_hub takes, so that two downloads of one file become one. */
static bool store(transfer *job, const char *name) {
    const hub_text path = hub_format("%s/%s.lock", job->repository->locks.text, job->expected.etag);
    if (!hub_make_parents(job->repository, path.text))
        return false;
    const int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (lock < 0)
        return hub_fail(job->repository, "cannot create %s: %s; set HF_HOME to a writable folder", path.text,
                        strerror(errno));
    if (is_held_elsewhere(lock))
        hub_notify(job->repository, hub_format("waiting for another download of %s", name));
    bool fine = true;
    while (fine && is_held_elsewhere(lock))
        fine = hub_wait(job->repository, LOCK_SECONDS);
    fine = fine && ensure_blob(job) && hub_cache_link(job->repository, name, job->expected.etag);
    /* Closing would not release the lock if another thread has forked meanwhile. */
    flock(lock, LOCK_UN);
    close(lock);
    return fine;
}

static bool fetch_file(const hub_repository *repository, const char *name, bool header_only) {
    const hub_text cached = hub_cache_path(repository, name), etag = hub_linked_etag(cached.text);
    const bool exists = access(cached.text, F_OK) == 0, has_digest = hub_is_digest(etag.text);
    if (exists &&
        (!repository->repaired ||
         (has_digest ? hub_matches_digest(repository, cached.text, etag.text, name) : hub_is_offline())))
        return true;
    const hub_text path = hub_format("/%s/resolve/%s/%s", repository->id, repository->commit, name);
    transfer job = {.repository = repository, .request = {.path = path.text, .subject = name}};
    if (hub_must_stop(repository) || !hub_http(repository, &job.request, &job.expected))
        return false;
    if (!hub_is_safe_name(job.expected.etag) || strchr(job.expected.etag, '/'))
        return hub_fail(repository, "the server gave no usable ETag for %s; check HF_ENDPOINT", name);
    if (!has_digest && is_sound(&job, cached.text))
        return true;
    job.meter = (hub_meter){.file = name, .total = job.expected.size};
    job.request.meter = &job.meter;
    job.request.receive = receive_file;
    job.request.context = &job;
    job.header_only = header_only;
    job.next_check = sb_path_matches(name, "*.gguf") && hub_needs_weights(repository) ? FIRST_CHECK_BYTES : 0;
    if (!store(&job, name))
        return header_only && job.hopeless && !job.next_check && !job.partial.failure;
    if (exists)
        hub_notify(repository, hub_format("replaced %s, which was damaged", name));
    return true;
}

static bool check_name(const hub_repository *repository, const char *name) {
    return hub_is_safe_name(name) || hub_fail(repository, "the repository has the unsafe file name %s", name);
}

bool hub_preview(const hub_repository *repository, const char *name) {
    return check_name(repository, name) &&
           (!hub_needs_weights(repository) || hub_cache_has(repository, name) ||
            fetch_file(repository, name, true));
}

bool hub_download(const hub_repository *repository, const char *name) {
    if (json_object_get(repository->repaired, name))
        return true;
    return check_name(repository, name) && fetch_file(repository, name, false) &&
           (!repository->repaired ||
            hub_check_memory(repository,
                             json_object_set_new_nocheck(repository->repaired, name, json_true()) == 0));
}

bool hub_download_if_possible(const hub_repository *repository, const char *name) {
    if (hub_download(repository, name))
        return true;
    if (hub_must_stop(repository) || (repository->repaired && !hub_is_offline()))
        return false;
    if (!hub_is_offline())
        hub_notify(repository, hub_format("%s. Without %s, the model takes no pictures",
                                          repository->error->message, name));
    return true;
}
