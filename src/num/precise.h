/* Double precision for host code whose results reach the output, where libm would differ by platform. */
#ifndef SB_NUM_PRECISE_H
#define SB_NUM_PRECISE_H

#define SB_TWO_PI 6.283185307179586
#define SB_LN_2 0.6931471805599453

/* Zero below -1000 and infinity above 1000. */
double sb_precise_exp2(double x);

/* For positive, normal x. */
double sb_precise_log2(double x);

#endif
