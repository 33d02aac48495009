/* Fills the cache from the hub. */
#ifndef SB_HUB_DOWNLOAD_H
#define SB_HUB_DOWNLOAD_H

#include "cache.h"

/* Sets the commit and files to those that the hub has for a revision. A failure leaves them as they were. */
bool hub_list(hub_repository *repository, const char *revision, bool impatient);

/* Skips a file that the snapshot has already, unless an update finds it damaged. */
bool hub_download(const hub_repository *repository, const char *name);

/* For a file that a model's text can do without. Outside an update, a failure to fetch it is only a notice.
 */
bool hub_download_if_possible(const hub_repository *repository, const char *name);

/* Fetches only the start of a GGUF file. Both fail as soon as its header shows that it cannot be run. */
bool hub_preview(const hub_repository *repository, const char *name);

#endif
