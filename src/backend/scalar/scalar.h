/* Plain C on one thread: the definition of the arithmetic, which the other back ends must match. */
#ifndef SB_BACKEND_SCALAR_H
#define SB_BACKEND_SCALAR_H

#include "program/backend.h"

extern const sb_backend sb_backend_scalar;

#endif
