/* What sentence-transformers keeps beside a model, as the keys of model/embedding.h. */
#ifndef SB_MODEL_IMPORT_EMBEDDING_H
#define SB_MODEL_IMPORT_EMBEDDING_H

#include "model/import_family.h"

/* Sets nothing for a language model without modules.json. */
sb_status sb_import_embedding(const sb_import *import);

bool sb_import_is_classifier(const sb_import *import);

#endif
