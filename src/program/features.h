/* Tells the programs of speech and pictures from those of text, for back ends that plan them differently. */
#ifndef SB_PROGRAM_FEATURES_H
#define SB_PROGRAM_FEATURES_H

#include "program/program.h"

/* Whether it has an op, a buffer or a cache of a kind that no text model has. */
bool sb_program_goes_beyond_text(const sb_program *program);

#endif
