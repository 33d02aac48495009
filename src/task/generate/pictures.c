#include "base/memory.h"
#include "base/os/clock.h"
#include "base/os/parallel.h"
#include "task/generate/session.h"
#include "task/tile_encoder.h"

#include <stdlib.h>

#define PIECE_FLOATS ((size_t)1 << 19) /* that a thread copies at a time */
#define KNOWN_PICTURES 4096
#define MOST_KEPT_TILES 256U
#define MOST_KEPT_BYTES ((size_t)256 << 20) /* but the latest tile is kept whatever its size */

/* A step spends about so long on tiles that are waited for, and a sequence waits for so many rows of them. */
#define AHEAD_SECONDS 0.05
#define AHEAD_ROWS 512U

typedef struct sb_encoded_tile {
    size_t holders, bytes;
    int64_t picture; /* its number */
    uint32_t tile;
    float rows[]; /* [projector][row][width] */
} encoded_tile;

/* Each new picture gets the next number, whose negative is its mark. No number is given twice, so pictures
 * cannot be confused as they could by a hash that fits a token. One that is forgotten only misses the caches.
 */
struct sb_picture_reader {
    sb_tile_encoder encoder;
    int64_t begun_picture; /* the encoder's, by number */
    uint32_t begun_tile;
    sb_sequence *waiter; /* the oldest that sits out the step which is being filled */
    float *inputs;       /* a step's embeddings, and then each of its addends */
    int64_t last_number;
    sb_digest known[KNOWN_PICTURES]; /* a ring, by number */

    /* A ring of the latest tiles, since cached prefixes may end inside one. */
    encoded_tile *kept[MOST_KEPT_TILES];
    size_t first_kept, end_kept, kept_bytes;
};

/* ---- Encoded tiles ---- */

static void let_go(encoded_tile **tile) {
    if (*tile && !--(*tile)->holders)
        free(*tile);
    *tile = NULL;
}

static void drop_oldest(sb_picture_reader *reader) {
    encoded_tile **oldest = &reader->kept[reader->first_kept++ % MOST_KEPT_TILES];
    reader->kept_bytes -= (*oldest)->bytes;
    let_go(oldest);
}

static void forget_cut(sb_pictures *self) {
    sb_tiles_free(&self->tiles);
    self->cut = NULL;
}

/* Cuts the picture, and has the encoder give up any other tile. */
static sb_status turn_to(sb_session *session, sb_pictures *self, const sb_picture_entry *picture,
                         uint32_t tile, sb_error *error) {
    sb_picture_reader *reader = session->picture_reader;
    const sb_tower *tower = &session->model->vision->tower;
    if (self->cut != picture) {
        forget_cut(self);
        SB_TRY(sb_tiles_cut(tower, picture->bitmap, session->model->device->threads, &self->tiles, error));
        self->cut = picture;
    }
    if (reader->begun_picture != picture->number || reader->begun_tile != tile)
        reader->encoder.next_op = 0;
    reader->begun_picture = picture->number;
    reader->begun_tile = tile;
    return SAMEBITS_OK;
}

static sb_status encode(sb_session *session, sb_pictures *self, const sb_picture_entry *picture,
                        uint32_t tile, sb_error *error) {
    sb_picture_reader *reader = session->picture_reader;
    const sb_tower *tower = &session->model->vision->tower;
    SB_TRY(turn_to(session, self, picture, tile, error));
    const double start = sb_seconds();
    const size_t bytes =
        sizeof(float) * tower->projector_count * sb_grid_size(picture->tiling.rows) * tower->output_width;
    while (reader->first_kept < reader->end_kept &&
           (reader->kept_bytes + bytes > MOST_KEPT_BYTES ||
            reader->end_kept - reader->first_kept == MOST_KEPT_TILES))
        drop_oldest(reader);
    encoded_tile *made = self->current = sb_allocate(1, sizeof *made + bytes, error);
    SB_TRY_MEMORY(made);
    *made = (encoded_tile){1, bytes, .tile = tile};
    SB_TRY(sb_encode_tile(&reader->encoder, session->model, &self->tiles, tile, made->rows, error));
    made->picture = picture->number;
    made->holders++;
    reader->kept[reader->end_kept++ % MOST_KEPT_TILES] = made;
    reader->kept_bytes += bytes;
    session->totals.picture_tiles++;
    session->totals.picture_seconds += sb_seconds() - start;
    return SAMEBITS_OK;
}

static bool is_tile(const encoded_tile *encoded, const sb_picture_entry *picture, uint32_t tile) {
    return encoded && encoded->picture == picture->number && encoded->tile == tile;
}

static encoded_tile *find_kept(const sb_picture_reader *reader, const sb_picture_entry *picture,
                               uint32_t tile) {
    for (size_t i = 0; i < MOST_KEPT_TILES; i++)
        if (is_tile(reader->kept[i], picture, tile))
            return reader->kept[i];
    return NULL;
}

static sb_status make_current(sb_session *session, sb_pictures *self, const sb_picture_entry *picture,
                              uint32_t tile, sb_error *error) {
    if (is_tile(self->current, picture, tile))
        return SAMEBITS_OK;
    let_go(&self->current);
    if (!(self->current = find_kept(session->picture_reader, picture, tile)))
        return encode(session, self, picture, tile, error);
    self->current->holders++;
    return SAMEBITS_OK;
}

/* ---- Working ahead. It changes no bit, since a step encodes whatever it then lacks. ---- */

/* Moves `encoded_end` on to the next row whose tile is lacking, and gives that tile's picture, or NULL. */
static const sb_picture_entry *find_lack(const sb_sequence *sequence, uint32_t *tile) {
    sb_pictures *self = sequence->pictures;
    self->encoded_end = SB_MAX(self->encoded_end, sequence->lease.computed);
    for (const sb_picture_entry *picture = self->entries; picture < self->entries + self->count; picture++) {
        for (uint32_t found = UINT32_MAX; self->encoded_end < picture->end; self->encoded_end++) {
            *tile = self->ranks[self->encoded_end] / sb_grid_size(picture->tiling.rows);
            if (!self->marks[self->encoded_end] || *tile == found)
                continue;
            if (!is_tile(self->current, picture, *tile) &&
                !find_kept(sequence->session->picture_reader, picture, *tile))
                return picture;
            found = *tile;
        }
    }
    return NULL;
}

uint32_t sb_rows_with_tiles(sb_sequence *sequence, uint32_t offered) {
    const sb_session *session = sequence->session;
    sb_pictures *self = sequence->pictures;
    uint32_t tile;
    if (!self || session->model->device->traits.is_gpu || !find_lack(sequence, &tile))
        return offered;
    self->wanted_end = sequence->lease.computed + SB_MIN(offered, SB_MIN(session->batch_rows, AHEAD_ROWS));
    if (self->encoded_end >= self->wanted_end)
        return SB_MIN(offered, self->encoded_end - sequence->lease.computed);
    if (!session->picture_reader->waiter)
        session->picture_reader->waiter = sequence;
    return 0;
}

static sb_status work_on(sb_sequence *sequence, const sb_picture_entry *picture, uint32_t tile,
                         double deadline, sb_error *error) {
    sb_session *session = sequence->session;
    sb_pictures *self = sequence->pictures;
    bool is_near_end;
    SB_TRY(turn_to(session, self, picture, tile, error));
    const double start = sb_seconds();
    SB_TRY(sb_advance_tile(&session->picture_reader->encoder, session->model, &self->tiles, tile, deadline,
                           &is_near_end, error));
    session->totals.picture_seconds += sb_seconds() - start;
    return is_near_end ? make_current(session, self, picture, tile, error) : SAMEBITS_OK;
}

/* After a failure the sequence waits no more, and its own step meets the cause. */
void sb_pictures_work_ahead(sb_session *session) {
    sb_picture_reader *reader = session->picture_reader;
    sb_sequence *sequence = reader ? reader->waiter : NULL;
    if (!sequence)
        return;
    reader->waiter = NULL;
    sb_pictures *self = sequence->pictures;
    const double deadline = sb_seconds() + AHEAD_SECONDS;
    for (bool has_time = true; has_time; has_time = sb_seconds() < deadline) {
        uint32_t tile;
        sb_error ignored;
        const sb_picture_entry *picture = find_lack(sequence, &tile);
        if (!picture || self->encoded_end >= self->wanted_end)
            return;
        if (work_on(sequence, picture, tile, deadline, &ignored) != SAMEBITS_OK) {
            reader->encoder.next_op = 0;
            self->encoded_end = UINT32_MAX;
        }
    }
}

/* ---- Sequences ---- */

static size_t input_floats(const sb_session *session) {
    return (size_t)session->runner.program.limits.rows * session->model->text.width;
}

static sb_status open_reader(sb_session *session, sb_error *error) {
    if (!session->picture_reader)
        SB_TRY_MEMORY(session->picture_reader = sb_allocate(1, sizeof *session->picture_reader, error));
    sb_picture_reader *reader = session->picture_reader;
    if (!reader->inputs)
        SB_TRY_MEMORY(reader->inputs = sb_allocate(1 + session->picture_inputs.addend_count,
                                                   input_floats(session) * sizeof(float), error));
    return SAMEBITS_OK;
}

void sb_picture_reader_free(sb_picture_reader *reader) {
    if (!reader)
        return;
    sb_tile_encoder_close(&reader->encoder);
    while (reader->first_kept < reader->end_kept)
        drop_oldest(reader);
    free(reader->inputs);
    free(reader);
}

/* Only sequences that may share their cache share a number, so that no other can tell by the time. */
static int64_t number_of(sb_picture_reader *reader, const sb_bitmap *picture, const sb_sequence *sequence) {
    const bool shares = sequence->session->options.keep_cache && !sequence->lease.is_private;
    const sb_digest parts[] = {picture->digest, sequence->lease.scope.salt};
    const sb_digest key = shares ? sb_sha256_of(parts, sizeof parts) : (sb_digest){0};
    for (int64_t n = reader->last_number; shares && n > SB_MAX(reader->last_number - KNOWN_PICTURES, 0); n--)
        if (memcmp(&reader->known[n % KNOWN_PICTURES], &key, sizeof key) == 0)
            return n;
    reader->known[++reader->last_number % KNOWN_PICTURES] = key;
    return reader->last_number;
}

/* The encoder gets its room now, so that a picture which is too large fails no other request. */
sb_status sb_pictures_open(sb_sequence *sequence, const samebits_request *request, sb_error *error) {
    if (!request->image_count)
        return SAMEBITS_OK;
    sb_session *session = sequence->session;
    SB_TRY(open_reader(session, error));
    sb_pictures *self = sequence->pictures =
        sb_allocate(1, sizeof *self + request->image_count * sizeof *self->entries, error);
    SB_TRY_MEMORY(self);
    self->token = (int32_t)request->image_token;
    sequence->lease.marks = self->marks = sb_allocate(sequence->prompt_length, sizeof *self->marks, error);
    self->ranks = sb_allocate(sequence->prompt_length, sizeof *self->ranks, error);
    SB_TRY_MEMORY(self->marks && self->ranks);
    for (uint32_t position = 0; self->count < request->image_count;) {
        const sb_bitmap *bitmap = request->images[self->count];
        const int64_t number = number_of(session->picture_reader, bitmap, sequence);
        sb_picture_entry *picture = &self->entries[self->count++];
        *picture = (sb_picture_entry){sb_bitmap_hold(bitmap), number,
                                      .tiling = sb_tiling_of(&session->model->vision->tower, bitmap)};
        /* Once the marks have run out, new pictures stay out of prefix caching. */
        sequence->lease.is_private |= number > INT32_MAX;
        for (uint32_t rank = 0; rank < sb_tiling_rows(picture->tiling); position++) {
            if (sequence->tokens[position] != self->token)
                continue;
            picture->start = rank ? picture->start : position;
            self->marks[position] = -(int32_t)SB_MIN(number, INT32_MAX);
            self->ranks[position] = rank++;
        }
        picture->end = position;
        SB_TRY(sb_tile_encoder_open(&session->picture_reader->encoder, session->model,
                                    sb_grid_size(picture->tiling.rows), error));
    }
    return SAMEBITS_OK;
}

void sb_pictures_free(sb_pictures *pictures) {
    if (!pictures)
        return;
    for (size_t i = 0; i < pictures->count; i++)
        sb_bitmap_release(pictures->entries[i].bitmap);
    sb_tiles_free(&pictures->tiles);
    let_go(&pictures->current);
    free(pictures->marks);
    free(pictures->ranks);
    free(pictures);
}

/* ---- Steps ---- */

/* Adjacent rows of one tile, for each of the step's inputs. */
typedef struct copy_job {
    const float *from;
    float *to;
    size_t from_stride, to_stride, floats, pieces;
} copy_job;

static void copy_piece(void *context, size_t index) {
    const copy_job *job = context;
    const size_t input = index / job->pieces, first = index % job->pieces * PIECE_FLOATS;
    memcpy(job->to + input * job->to_stride + first, job->from + input * job->from_stride + first,
           SB_MIN(PIECE_FLOATS, job->floats - first) * sizeof(float));
}

static bool is_in_picture(const sb_sequence *sequence, uint32_t position) {
    return sequence->pictures && position < sequence->prompt_length && sequence->pictures->marks[position];
}

/* Copies the rows of one tile that follow each other from `row` on, and counts them. */
static sb_status copy_rows(sb_session *session, const sb_chunk *chunk, uint32_t row, uint32_t *count,
                           sb_error *error) {
    sb_pictures *self = chunk->sequence->pictures;
    const uint32_t position = session->runner.positions[row], rank = self->ranks[position];
    const sb_picture_entry *picture = self->entries;
    while (position >= picture->end)
        picture++;
    const size_t rows = sb_grid_size(picture->tiling.rows), width = session->model->text.width;
    SB_TRY(make_current(session, self, picture, (uint32_t)(rank / rows), error));
    while (row + *count < chunk->end_row && (rank + *count) % rows &&
           is_in_picture(chunk->sequence, position + *count))
        ++*count;
    copy_job job = {self->current->rows + rank % rows * width,
                    session->picture_reader->inputs + row * width,
                    rows * width,
                    input_floats(session),
                    *count * width,
                    SB_DIVIDE_UP(*count * width, PIECE_FLOATS)};
    sb_parallel_for(job.pieces > 1 ? session->model->device->threads : 1,
                    job.pieces * (1 + session->picture_inputs.addend_count), copy_piece, &job);
    if (session->model->vision->tower.kind->is_padding)
        memset(session->runner.tokens + row, 0, *count * sizeof *session->runner.tokens);
    if (position + *count == picture->end) {
        forget_cut(self);
        let_go(&self->current);
    }
    return SAMEBITS_OK;
}

static sb_status put_pictures(sb_session *session, sb_text_pass *pass, bool has_text, sb_error *error) {
    const sb_runner *runner = &session->runner;
    sb_picture_inputs *own = &session->picture_inputs;
    const size_t width = session->model->text.width;
    float *inputs = session->picture_reader->inputs;
    const sb_id embeddings = sb_embeddings_of(session, pass);
    if (has_text) {
        SB_TRY(sb_runner_run(runner, pass->first_op, pass->first_op + 1, error));
        SB_TRY(sb_runner_read_packed(runner, embeddings, runner->step.rows, inputs, error));
    }
    pass->first_op++;
    const sb_chunk *chunk = session->batch.chunks;
    for (uint32_t row = 0, count; row < runner->step.rows; row += count) {
        chunk += row == chunk->end_row;
        count = 1;
        if (is_in_picture(chunk->sequence, runner->positions[row]))
            SB_TRY(copy_rows(session, chunk, row, &count, error));
        else
            for (size_t i = 1; i <= own->addend_count; i++)
                memset(inputs + i * input_floats(session) + row * width, 0, width * sizeof *inputs);
    }
    own->stale_rows = own->addend_count ? SB_MAX(own->stale_rows, runner->step.rows) : 0;
    for (size_t i = 0; i <= own->addend_count; i++)
        SB_TRY(sb_runner_write_packed(runner, i ? own->addends[i - 1] : embeddings, runner->step.rows,
                                      inputs + i * input_floats(session), error));
    return SAMEBITS_OK;
}

static sb_status clear_addends(sb_session *session, sb_error *error) {
    sb_picture_inputs *own = &session->picture_inputs;
    const size_t stride = sb_runner_stride(&session->runner, own->addends[0]);
    float *zeros = sb_allocate(own->stale_rows, stride * sizeof *zeros, error);
    sb_status status = zeros ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
    for (size_t i = 0; status == SAMEBITS_OK && i < own->addend_count; i++)
        status = sb_runner_write(&session->runner, own->addends[i], own->stale_rows, zeros, error);
    own->stale_rows = status == SAMEBITS_OK ? 0 : own->stale_rows;
    free(zeros);
    return status;
}

sb_status sb_pictures_embed(sb_session *session, sb_text_pass *pass, sb_error *error) {
    const sb_runner *runner = &session->runner;
    uint32_t picture_rows = 0;
    for (uint32_t i = 0; i < session->batch.chunk_count; i++) {
        const sb_chunk *chunk = &session->batch.chunks[i];
        const uint32_t first_row = runner->sequences[i].first_row;
        sb_place_rows(chunk->sequence, first_row, chunk->end_row);
        for (uint32_t row = first_row; chunk->sequence->pictures && row < chunk->end_row; row++)
            picture_rows += is_in_picture(chunk->sequence, runner->positions[row]);
    }
    if (picture_rows)
        return put_pictures(session, pass, picture_rows < runner->step.rows, error);
    return session->picture_inputs.stale_rows ? clear_addends(session, error) : SAMEBITS_OK;
}
