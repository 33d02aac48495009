/* The pictures of a session's prompts. A tile is encoded only once a step is about to compute one of its
 * rows, so the tower never runs for what prefix caching has. */
#ifndef SB_TASK_GENERATE_PICTURES_H
#define SB_TASK_GENERATE_PICTURES_H

#include "task/vision.h"

typedef struct sb_picture_entry {
    sb_bitmap *bitmap;
    int64_t number; /* in its session; see pictures.c */
    sb_tiling tiling;
    uint32_t start, end; /* the positions of its first row, and after its last */
} sb_picture_entry;

/* A sequence has these if its request has pictures. */
typedef struct sb_pictures {
    int32_t token;
    int32_t *marks;              /* for each position of the prompt: its picture's mark for the lease, or 0 */
    uint32_t *ranks;             /* likewise: how many of that picture's rows come before it */
    const sb_picture_entry *cut; /* the picture whose tiles these are, or NULL */
    sb_tiles tiles;
    struct sb_encoded_tile *current; /* it holds the one that it is in the middle of */
    uint32_t encoded_end,
        wanted_end; /* the tiles before these positions have been encoded, or are waited for */
    size_t count;
    sb_picture_entry entries[];
} sb_pictures;

/* What a session's program has for pictures. It is zero if the model takes none. */
typedef struct sb_picture_inputs {
    uint32_t whole_rows; /* the most that a step must take together */
    bool has_axes;
    sb_id addends[SB_MOST_PROJECTORS]; /* for the first layers; they are zero in the rows of text */
    uint32_t addend_count;
    uint32_t stale_rows; /* so many of their first rows may not be zero */
} sb_picture_inputs;

/* A session has this from its first picture on. */
typedef struct sb_picture_reader sb_picture_reader;

/* ---- picture_steps.c ---- */

/* These three go before the builder is made, before the passes are recorded, and after the last op. */
void sb_pictures_widen(samebits_session *session, sb_limits *limits);
void sb_pictures_begin(samebits_session *session, sb_builder *builder);
void sb_pictures_prepare(const samebits_session *session, sb_builder *builder);

/* Lowers a position to the start of a picture that it would split, where pictures are seen whole. */
uint32_t sb_before_split(const samebits_sequence *sequence, uint32_t position);

/* Moves the end of a sequence's next rows so that they hold all that is left of a picture that is seen whole,
 * and start no other. Sets `last_seen` to that picture's last position, or to 0. */
uint32_t sb_end_around_pictures(const samebits_sequence *sequence, uint32_t end, uint32_t *last_seen);

/* Gives some of the step's rows, which are the sequence's, their coordinates, if the model reads any. */
void sb_place_rows(const samebits_sequence *sequence, uint32_t first_row, uint32_t end_row);

/* ---- pictures.c ---- */

/* The pictures' rows go to the first tokens that stand for them, of which there must be enough. */
sb_status sb_pictures_open(samebits_sequence *sequence, const samebits_request *request, sb_error *error);
void sb_pictures_free(sb_pictures *pictures);

/* A CPU takes long over a tile, so it encodes a little in each step, while the sequence sits out. The first
 * gives how many of its offered rows it may add to the step, and the second follows once the step is full. */
uint32_t sb_rows_with_tiles(samebits_sequence *sequence, uint32_t offered);
void sb_pictures_work_ahead(samebits_session *session);

/* Gives the step its coordinates. If it has rows of pictures, this runs the op that gathers the embeddings,
 * puts those rows in their places, and moves the pass's start beyond that op. */
sb_status sb_pictures_embed(samebits_session *session, sb_text_pass *pass, sb_error *error);

void sb_picture_reader_free(sb_picture_reader *reader);

#endif
