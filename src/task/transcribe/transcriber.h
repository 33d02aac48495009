/* Fills batches with the windows of its recordings, in turn, and hands them to the model's family. */
#ifndef SB_TASK_TRANSCRIBE_TRANSCRIBER_H
#define SB_TASK_TRANSCRIBE_TRANSCRIBER_H

#include "task/transcribe/recording.h"

/* The public samebits_transcriber. */
typedef struct samebits_transcriber {
    const sb_speech_family *family;
    const sb_source *source;
    void *model;
    uint32_t batch_windows;
    bool reads_ahead; /* the host is free while the device works */
    sb_speech_times times;
    sb_recording *recordings; /* the one whose turn it is comes first */
} sb_transcriber;

/* The transcriber starts zeroed. Call sb_transcriber_close even after a failure. */
sb_status sb_transcriber_open(sb_transcriber *transcriber, const sb_source *source, sb_device *device,
                              uint32_t batch_windows, sb_error *error);
void sb_transcriber_close(sb_transcriber *transcriber);

sb_status sb_transcriber_start(sb_transcriber *transcriber, const samebits_recording_options *options,
                               sb_recording **started, sb_error *error);

sb_status sb_transcriber_step(sb_transcriber *transcriber, sb_error *error);

#endif
