/* Split weights: a float matrix read as the sum of two Q8_0 matrices, the second for the first's rounding
 * error. Together they take about the memory of `wide` codes, and are some twenty times as precise. */
#ifndef SB_QUANT_SPLIT_H
#define SB_QUANT_SPLIT_H

#include "quant/matrix.h"

/* Gives the two views, or false unless the matrix has plain rows of whole blocks in F32, F16 or BF16. */
bool sb_matrix_split(const sb_matrix *matrix, sb_matrix *leading, sb_matrix *remainder);

#endif
