/* The Hugging Face cache: blobs/ETAG, links to them in snapshots/COMMIT, and the commit in refs/main.
 * Functions that return false have described the failure in the repository's error. */
#ifndef SB_CLI_HUB_CACHE_H
#define SB_CLI_HUB_CACHE_H

#include "hub.h"

#define HUB_COMMIT_LENGTH 40

/* A path or URL. One that had to be cut is still longer than any system accepts. */
typedef struct hub_text {
    char text[8192];
} hub_text;

hub_text hub_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct hub_repository {
    const char *model; /* as the user wrote it */
    char id[200];      /* OWNER/NAME */
    const char *file;  /* or NULL */
    hub_need need;
    hub_text folder;
    hub_text locks;
    char commit[HUB_COMMIT_LENGTH + 1];
    char **files; /* of that commit, on the hub or in the cache */
    size_t file_count;
    samebits_error *error;
} hub_repository;

/* Always false. */
bool hub_fail(const hub_repository *repository, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* NULL if the variable is unset or empty. */
const char *hub_setting(const char *variable);
bool hub_switch(const char *variable);

/* Empty if there is none, or if it is not to be used. */
hub_text hub_token(void);

/* Whether a name stays inside the folder that it is joined to. */
bool hub_is_safe_name(const char *name);
bool hub_is_hex(const char *text, size_t length);

bool hub_add_file(hub_repository *repository, const char *name);
bool hub_has_file(const hub_repository *repository, const char *name);
void hub_forget_files(hub_repository *repository);

/* Sets the folders from the id and the environment. */
void hub_cache_locate(hub_repository *repository);

/* Sets the commit and files to those cached, which may be none. */
bool hub_cache_list(hub_repository *repository);

/* An empty name gives the snapshot itself. */
hub_text hub_cache_path(const hub_repository *repository, const char *name);

bool hub_make_parents(const hub_repository *repository, const char *path);
bool hub_cache_link(const hub_repository *repository, const char *name, const char *etag);

/* Makes the commit the one that is used without a network. */
bool hub_cache_set_main(const hub_repository *repository);

#endif
