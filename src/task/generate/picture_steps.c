/* What pictures change in a text model's steps: the keys that their rows see, and how all rows turn. A text
 * without pictures gets the bits that it has without a tower. */
#include "task/generate/session.h"

static const sb_vision *vision_of(const sb_session *session) {
    return sb_vision_check(session->model, NULL) == SAMEBITS_OK ? session->model->vision : NULL;
}

/* A step that has room for one row of a picture takes it whole, with an output for each row if need be. */
void sb_pictures_widen(sb_session *session, sb_limits *limits) {
    const sb_vision *vision = vision_of(session);
    if (!vision || vision->tower.sight == SB_SEEN_IN_ORDER)
        return;
    const uint32_t rows = SB_MIN(sb_most_whole_rows(&vision->tower), session->options.context);
    session->picture_inputs.whole_rows = session->cache.whole_rows = rows;
    limits->rows += rows - 1;
    limits->outputs =
        SB_MAX(limits->outputs, rows + SB_MIN(session->options.sequences, session->batch_rows) - 1);
}

void sb_pictures_begin(sb_session *session, sb_builder *builder) {
    const sb_vision *vision = vision_of(session);
    sb_picture_inputs *inputs = &session->picture_inputs;
    if (!vision)
        return;
    inputs->has_axes = vision->tower.kind->has_axes;
    while (inputs->addend_count < SB_MIN(vision->tower.projector_count - 1, session->model->text.layer_count))
        inputs->addends[inputs->addend_count++] = sb_host_rows(builder, session->model->text.width);
    inputs->stale_rows = inputs->addend_count ? builder->program->limits.rows : 0;
    builder->layer_addends = inputs->addends;
    builder->layer_addend_count = inputs->addend_count;
}

/* The second and third axes have every third pair, for as long as their sections last. */
static void deal_pairs(const sb_vision *vision, sb_rope *rope) {
    rope->interleaved = rope->pairs > 0;
    rope->axis_pairs[1] = SB_MIN(vision->sections[1], (rope->pairs + 1) / 3);
    rope->axis_pairs[2] = SB_MIN(vision->sections[2], rope->pairs / 3);
    rope->axis_pairs[0] = rope->pairs - rope->axis_pairs[1] - rope->axis_pairs[2];
}

void sb_pictures_prepare(const sb_session *session, sb_builder *builder) {
    const sb_vision *vision = vision_of(session);
    const sb_program *program = builder->program;
    if (!vision || builder->status != SAMEBITS_OK)
        return;
    for (size_t i = 0; i < SB_PASSES; i++)
        if (session->passes[i].end_op)
            sb_keep(builder, sb_embeddings_of(session, &session->passes[i]));
    for (sb_op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (vision->tower.kind->has_axes && (op->kind == SB_OP_ATTENTION || op->kind == SB_OP_INDEX))
            deal_pairs(vision, op->kind == SB_OP_INDEX ? &op->index.rope : &op->attention.rope);
        if (op->kind == SB_OP_ATTENTION)
            op->attention.sees_ahead =
                vision->tower.sight == SB_SEEN_WHOLE ||
                (vision->tower.sight == SB_SEEN_WHOLE_IN_WINDOWS && op->attention.window);
    }
    sb_check_attention_ops(builder);
}

static size_t count_whole(const sb_sequence *sequence) {
    return sequence->pictures && sequence->session->picture_inputs.whole_rows ? sequence->pictures->count : 0;
}

uint32_t sb_before_split(const sb_sequence *sequence, uint32_t position) {
    for (size_t i = 0; i < count_whole(sequence); i++)
        if (sequence->pictures->entries[i].start < position && position < sequence->pictures->entries[i].end)
            return sequence->pictures->entries[i].start;
    return position;
}

/* Prefix caching may have supplied the first rows. Their keys are those that the whole picture gave. */
uint32_t sb_end_around_pictures(const sb_sequence *sequence, uint32_t end, uint32_t *last_seen) {
    *last_seen = 0;
    for (size_t i = 0; i < count_whole(sequence); i++) {
        const sb_picture_entry *picture = &sequence->pictures->entries[i];
        if (picture->start > sequence->lease.computed)
            return SB_MIN(end, picture->start);
        if (picture->end > sequence->lease.computed) {
            *last_seen = picture->end - 1;
            end = SB_MAX(end, picture->end);
        }
    }
    return end;
}

/* A picture takes up only as many places as its longer side has rows. */
static void write_coordinates(const sb_pictures *pictures, uint32_t position, uint32_t *coordinates) {
    uint32_t saved = 0, line = 0, column = 0;
    for (size_t i = 0; pictures && i < pictures->count && pictures->entries[i].start <= position; i++) {
        const sb_picture_entry *picture = &pictures->entries[i];
        const sb_grid rows = picture->tiling.rows;
        if (position >= picture->end) {
            saved += sb_grid_size(rows) - SB_MAX(rows.columns, rows.lines);
            continue;
        }
        saved += position - picture->start;
        line = (position - picture->start) / rows.columns;
        column = (position - picture->start) % rows.columns;
    }
    coordinates[0] = position - saved;
    coordinates[1] = coordinates[0] + line;
    coordinates[2] = coordinates[0] + column;
}

void sb_place_rows(const sb_sequence *sequence, uint32_t first_row, uint32_t end_row) {
    const sb_runner *runner = &sequence->session->runner;
    for (size_t row = first_row; sequence->session->picture_inputs.has_axes && row < end_row; row++) {
        const uint32_t position = runner->positions[row];
        write_coordinates(sequence->pictures, position, runner->coordinates + row * SB_ROPE_AXES);
        write_coordinates(sequence->pictures, position - position % SB_GROUP_KEYS,
                          runner->group_coordinates + row * SB_ROPE_AXES);
    }
}
