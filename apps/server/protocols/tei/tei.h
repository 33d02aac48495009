/* The API of Hugging Face's Text Embeddings Inference. */
#ifndef SB_SERVER_TEI_H
#define SB_SERVER_TEI_H

#include "server/http/exchange.h"

extern const protocol tei;

exchange_step serve_tei_vectors, serve_tei_ranking, serve_tei_info;

#endif
