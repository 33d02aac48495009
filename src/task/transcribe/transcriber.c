#include "task/transcribe/transcriber.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "model/family.h"

#include <stdlib.h>

#define HOST_BATCH_WINDOWS 4U

static uint32_t default_batch(const sb_speech_family *family, const sb_source *source,
                              const sb_device *device) {
    if (!device->traits.wants_large_steps)
        return HOST_BATCH_WINDOWS;
    return family->gpu_windows ? family->gpu_windows(source) : SB_MAX_BATCH_WINDOWS;
}

sb_status sb_transcriber_open(sb_transcriber *transcriber, const sb_source *source, sb_device *device,
                              uint32_t batch_windows, sb_error *error) {
    transcriber->source = source;
    const sb_family *family = sb_family_of(source);
    transcriber->family = family ? family->speech : NULL;
    if (!transcriber->family) {
        char supported[256] = "";
        for (size_t i = 0; sb_family_at(i); i++)
            if (sb_family_at(i)->speech)
                sb_list_append(supported, sizeof supported, sb_family_at(i)->architecture);
        return SB_FAIL(error, UNSUPPORTED, "%s: architecture '%.*s' does not transcribe; these do: %s",
                       sb_source_path(source), SB_QUOTED(sb_architecture_of(source)), supported);
    }
    transcriber->batch_windows = batch_windows ? SB_MIN(batch_windows, SB_MAX_BATCH_WINDOWS)
                                               : default_batch(transcriber->family, source, device);
    transcriber->reads_ahead = device->traits.is_gpu;
    return transcriber->family->open(source, device, transcriber->batch_windows, &transcriber->model, error);
}

void sb_transcriber_close(sb_transcriber *transcriber) {
    for (sb_recording *recording = transcriber->recordings, *next; recording; recording = next) {
        next = recording->next;
        samebits_recording_free(recording);
    }
    if (transcriber->family)
        transcriber->family->close(transcriber->model);
}

/* Returns the link that points to the recording, or to NULL at the end of the list. */
static sb_recording **link_to(sb_transcriber *transcriber, const sb_recording *recording) {
    sb_recording **link = &transcriber->recordings;
    while (*link != recording)
        link = &(*link)->next;
    return link;
}

sb_status sb_transcriber_start(sb_transcriber *transcriber, const samebits_recording_options *options,
                               sb_recording **started, sb_error *error) {
    sb_recording *recording = sb_allocate(1, sizeof *recording, error);
    SB_TRY_MEMORY(recording);
    recording->transcriber = transcriber;
    *link_to(transcriber, NULL) = recording;
    const sb_status status =
        sb_recording_open(recording, options, transcriber->family, transcriber->model, error);
    if (status == SAMEBITS_OK)
        *started = recording;
    else
        samebits_recording_free(recording);
    return status;
}

void samebits_recording_free(sb_recording *recording) {
    if (!recording)
        return;
    *link_to(recording->transcriber, recording) = recording->next;
    sb_recording_close(recording);
    free(recording);
}

typedef struct batch {
    sb_speech_batch drawn;
    sb_transcriber *transcriber;
    sb_recording **turn; /* the link to the next recording to ask */
    struct {
        sb_recording *recording;
        sb_lined_window *lined;
        const sb_speech_window *window; /* NULL for silence */
    } entries[SB_MAX_BATCH_WINDOWS];
    sb_speech_window windows[SB_MAX_BATCH_WINDOWS];
    uint32_t count, prepared;
} batch;

static bool add_entry(batch *work, sb_recording *recording) {
    sb_lined_window *lined =
        sb_recording_is_wanted(recording) ? sb_recording_take(recording, !work->count) : NULL;
    if (!lined)
        return false;
    work->entries[work->count].recording = recording;
    work->entries[work->count++].lined = lined;
    return true;
}

static void prepare_entries(const void *context, uint32_t first, uint32_t end) {
    const batch *work = context;
    for (uint32_t i = work->prepared + first; i < work->prepared + end; i++)
        sb_window_prepare(work->entries[i].lined, work->transcriber->family,
                          &work->entries[i].recording->options);
}

static const sb_speech_window *add_window(batch *work, sb_recording *recording,
                                          const sb_lined_window *lined) {
    const sb_clip *clip = lined->clip;
    const bool is_preview = lined == recording->preview;
    sb_speech_window *window = sb_clip_is_silent(clip) ? NULL : &work->windows[work->drawn.count++];
    if (window)
        *window = (sb_speech_window){
            .samples = clip->samples,
            .sample_count = clip->count,
            .index = clip->index,
            .options = is_preview ? &recording->preview_options : &recording->options,
            .settings = recording->settings,
            .is_wanted = sb_recording_is_wanted,
            .read_ahead = recording->transcriber->reads_ahead ? sb_recording_read_ahead : NULL,
            .recording = recording,
            .language = lined->language,
            .times_words = !is_preview && sb_transcript_needs_words(&recording->transcript)};
    return window;
}

/* A recording that gives a window goes to the back of the line. */
static void fill(batch *work, uint32_t count) {
    while (*work->turn && work->count < count) {
        sb_recording *recording = *work->turn;
        if (!add_entry(work, recording)) {
            work->turn = &recording->next;
            continue;
        }
        *work->turn = recording->next;
        recording->next = NULL;
        *link_to(work->transcriber, NULL) = recording;
    }
}

static bool draw(sb_speech_batch *drawn, uint32_t most, sb_team *team) {
    batch *work = (batch *)drawn;
    const uint32_t limit = work->transcriber->batch_windows;
    fill(work, SB_MIN(work->count + most, limit));
    sb_team_run(team, work->count - work->prepared, prepare_entries, work);
    for (uint32_t i = work->prepared; i < work->count; i++)
        work->entries[i].window = add_window(work, work->entries[i].recording, work->entries[i].lined);
    work->prepared = work->count;
    return *work->turn && work->count < limit;
}

sb_status sb_transcriber_step(sb_transcriber *transcriber, sb_error *error) {
    batch work = {
        .drawn = {work.windows, 0, draw}, .transcriber = transcriber, .turn = &transcriber->recordings};
    sb_error fault = {0};
    sb_status status =
        transcriber->family->transcribe(transcriber->model, &work.drawn, &transcriber->times, &fault);
    if (work.drawn.count)
        status = sb_source_vouch(transcriber->source, status, &fault);
    for (uint32_t i = 0; i < work.count; i++) {
        const sb_speech_result result =
            work.entries[i].window ? work.entries[i].window->result : (sb_speech_result){0};
        sb_window_heard(work.entries[i].lined, &result);
        if (status != SAMEBITS_OK)
            sb_recording_finish(work.entries[i].recording, &fault);
    }
    for (sb_recording *recording = transcriber->recordings; recording; recording = recording->next)
        sb_recording_deliver(recording);
    if (error && status != SAMEBITS_OK)
        *error = fault;
    return status;
}
