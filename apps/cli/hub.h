/* Models named hf:OWNER/NAME[/FILE], kept in the standard Hugging Face cache. */
#ifndef SB_CLI_HUB_H
#define SB_CLI_HUB_H

#include "samebits.h"

/* How much of a folder is needed. */
typedef enum hub_need { HUB_MODEL, HUB_TOKENIZER } hub_need;

/* Gives the local path of a model, for free(), after downloading what the cache lacks.
 * A model that does not start with "hf:" is a path already, and is copied. */
bool hub_resolve(const char *model, hub_need need, char **path, samebits_error *error);

#endif
