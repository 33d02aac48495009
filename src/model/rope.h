/* Rotary positions, with every kind of scaling fixed by the file's keys. */
#ifndef SB_MODEL_ROPE_H
#define SB_MODEL_ROPE_H

#include "model/reader.h"

#define SB_YARN_FAST_TURNS 32
#define SB_YARN_SLOW_TURNS 1

/* YaRN's factor on queries and keys, where `strength` is usually 1. */
double sb_yarn_amplitude(double factor, double strength);

sb_rope sb_read_rope(sb_reader *reader, uint32_t context, bool split, uint32_t head_width);

/* The pairs of `like`, unscaled, with the base under another key. */
sb_rope sb_read_plain_rope(sb_reader *reader, const char *base_key, float usual_base, const sb_rope *like);

#endif
