/* Follows an output through a grammar. A schema's alternatives may overlap, so the matcher keeps a thread for
 * each way to read the text so far, and every thread can still be finished. A network's chart keeps such
 * threads for the JSON values in it. It needs no library but libc. */
#ifndef SB_TEXT_GRAMMAR_MATCHER_H
#define SB_TEXT_GRAMMAR_MATCHER_H

#include "text/grammar/chart.h"
#include "text/grammar/frame.h"

typedef struct sb_frames {
    sb_frame *items;
    size_t count, capacity;
} sb_frames;

typedef enum sb_matcher_fault {
    SB_MATCHER_SOUND,
    SB_MATCHER_OUT_OF_MEMORY,
    SB_MATCHER_TOO_AMBIGUOUS
} sb_matcher_fault;

/* Trying bytes appends to both lists, and is undone by cutting them back. */
typedef struct sb_matcher {
    const sb_grammar *grammar;
    sb_frames threads; /* each one's innermost frame */
    sb_frames saved;   /* the outer frames, which never change and which threads share */
    size_t first_new;  /* of the threads that the byte at hand has led to */
    sb_chart chart;
    int64_t budget; /* of work, for the mask or token at hand */
    sb_matcher_fault fault;
} sb_matcher;

/* The matcher starts zeroed, and must be closed even after a failure. */
sb_status sb_matcher_open(sb_matcher *matcher, const sb_grammar *grammar, sb_error *error);
void sb_matcher_close(sb_matcher *matcher);

/* Fails once the matcher has a fault. Its answers since then mean nothing. */
sb_status sb_matcher_check(const sb_matcher *matcher, sb_error *error);

/* These tell whether the output may end here, and whether it must. */
bool sb_matcher_is_complete(const sb_matcher *matcher);
bool sb_matcher_is_at_end(sb_matcher *matcher);

bool sb_matcher_allows(sb_matcher *matcher, int32_t token);

/* Gives false if the token is not allowed. */
bool sb_matcher_advance(sb_matcher *matcher, int32_t token);

/* Sets the flag of each token that is allowed, among flags that start as zeros. */
void sb_matcher_mask(sb_matcher *matcher, uint8_t *allowed);

/* The same for a mask that may not be needed. It gives up, without a fault, on one that takes over a few
 * milliseconds, and then gives false. */
bool sb_matcher_try_mask(sb_matcher *matcher, uint8_t *allowed);

/* Appends the threads that follow from reading a byte in those from `first` on, and tells whether there are
 * any. */
bool sb_matcher_read(sb_matcher *matcher, size_t first, uint8_t byte);

/* ---- For the matcher's own parts ---- */

static inline bool sb_matcher_spend(sb_matcher *matcher, size_t work) {
    matcher->budget -= (int64_t)work;
    if (matcher->budget < 0 && !matcher->fault)
        matcher->fault = SB_MATCHER_TOO_AMBIGUOUS;
    return !matcher->fault;
}

void sb_matcher_read_threads(sb_matcher *matcher, size_t first, size_t count, uint8_t byte);

/* Reads the first byte of a value that a network holds. */
void sb_matcher_start_value(sb_matcher *matcher, sb_frame outer, uint32_t rule, uint8_t byte);

/* Tells whether such a value may end with this thread, and then replaces the frame by the outer one. */
bool sb_matcher_ends_value(const sb_matcher *matcher, sb_frame *frame);

/* Gives the index of the new frame. */
uint32_t sb_matcher_append(sb_matcher *matcher, sb_frames *frames, const sb_frame *frame);
void sb_matcher_add_thread(sb_matcher *matcher, const sb_frame *frame);
bool sb_frame_is_reasoning(const sb_frame *frame);

#endif
