#include "task/transcribe/window_line.h"

#include "base/memory.h"
#include "media/audio/level.h"

#include <stdlib.h>
#include <string.h>

/* A short sentence in a clear voice gives this much evidence, and three tokens never do. */
#define ENOUGH_EVIDENCE 100.0f

/* The first words wait for at most so many windows, since the recording may be live. */
#define LATER_WINDOWS 2U

sb_lined_window *sb_window_create(sb_clip *clip, sb_error *error) {
    sb_lined_window *window = sb_allocate(1, sizeof *window, error);
    if (window)
        window->clip = clip;
    else
        sb_clip_free(clip);
    return window;
}

void sb_window_prepare(sb_lined_window *window, const sb_speech_family *family,
                       const samebits_recording_options *options) {
    sb_clip *clip = window->clip;
    if (window->is_prepared)
        return;
    const bool skips = options->no_speech_threshold < 1 && !options->keep_non_speech;
    const sb_skipping skipping = !skips                 ? SB_SKIP_NOTHING
                                 : family->keeps_pauses ? SB_SKIP_WHOLE_WINDOWS
                                                        : SB_SKIP_STRETCHES;
    sb_level_samples(clip->samples, clip->count);
    clip->count = sb_find_pauses(clip->samples, clip->count, skipping, &window->pauses);
    window->is_prepared = true;
}

void sb_window_free(sb_lined_window *window) {
    if (!window)
        return;
    free(window->result.tokens);
    sb_clip_free(window->clip);
    free(window);
}

void sb_window_line_add(sb_window_line *line, sb_lined_window *window) {
    sb_lined_window **end = &line->first;
    while (*end)
        end = &(*end)->next;
    *end = window;
}

sb_lined_window *sb_window_line_again(const sb_window_line *line) {
    sb_lined_window *window = line->first;
    while (window && window->state != SB_WINDOW_AGAIN)
        window = window->next;
    return window;
}

void sb_window_heard(sb_lined_window *window, const sb_speech_result *result) {
    free(window->result.tokens);
    window->result = *result;
    const bool is_settled = window->language || result->language_evidence == 0 || result->not_finite;
    window->state = is_settled ? SB_WINDOW_READY : SB_WINDOW_HEARD;
}

/* Among a window and the next few, returns the first with enough evidence, or else the one with the most. It
 * returns NULL if that depends on windows still to come. */
static const sb_speech_result *look_ahead(const sb_lined_window *window, bool is_whole) {
    const sb_speech_result *best = &window->result;
    for (uint32_t i = 0; i < LATER_WINDOWS && best->language_evidence < ENOUGH_EVIDENCE; i++) {
        window = window->next;
        if (!window)
            return is_whole ? best : NULL;
        if (window->result.language_evidence > best->language_evidence)
            best = &window->result;
    }
    return best;
}

void sb_window_line_settle(sb_window_line *line, bool is_whole) {
    for (sb_lined_window *window = line->first; window; window = window->next) {
        if (window->state != SB_WINDOW_HEARD)
            continue;
        const sb_speech_result *best = line->language ? &window->result : look_ahead(window, is_whole);
        if (!best)
            return;
        if (!line->language || best->language_evidence >= ENOUGH_EVIDENCE ||
            best->language_evidence > line->evidence) {
            line->language = best->language;
            line->evidence = best->language_evidence;
        }
        window->language = strcmp(line->language, window->result.language) ? line->language : NULL;
        window->state = window->language ? SB_WINDOW_AGAIN : SB_WINDOW_READY;
    }
}

void sb_window_line_drop(sb_window_line *line) {
    sb_lined_window *window = line->first;
    line->first = window->next;
    sb_window_free(window);
}
