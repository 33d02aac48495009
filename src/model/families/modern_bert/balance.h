/* A few hidden channels of ModernBERT reach thousands, and would leave the others of their group few bits. */
#ifndef SB_MODEL_FAMILIES_MODERN_BERT_BALANCE_H
#define SB_MODEL_FAMILIES_MODERN_BERT_BALANCE_H

#include "model/blocks/feed_forward.h"

/* Gives a `down` of floats the column scales that even out its inputs and its weights. */
void sb_modern_bert_balance(sb_reader *reader, const sb_feed_forward *block);

#endif
