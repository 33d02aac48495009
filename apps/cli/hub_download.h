/* Fills the cache from the hub. Only in builds with SB_DOWNLOADS. */
#ifndef SB_CLI_HUB_DOWNLOAD_H
#define SB_CLI_HUB_DOWNLOAD_H

#include "hub_cache.h"
#include "json.h"

/* Sets the commit and files to those of the hub's main branch. */
bool hub_list(hub_repository *repository, bool impatient);

/* These skip what the snapshot has already. The second takes the files that a cached index names. */
bool hub_download(const hub_repository *repository, const char *name);
bool hub_download_indexed(const hub_repository *repository, const char *index_name);

/* A cached file. One that is damaged gives NULL and no failure, and is left for the library to describe. */
bool hub_read_json(const hub_repository *repository, const char *name, json_t **root);

#endif
