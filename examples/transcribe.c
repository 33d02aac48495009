/* Prints a recording's subtitles as they are ready. Memory does not grow with its length. */
#include <samebits/speech.h>
#include <stdio.h>

int main(int count, char **arguments) {
    if (count != 3) {
        fprintf(stderr, "usage: %s MODEL AUDIO\n", arguments[0]);
        return 2;
    }
    samebits_error error;
    samebits_file *file = NULL;
    samebits_device *device = NULL;
    samebits_transcriber *transcriber = NULL;
    samebits_recording *recording = NULL;
    samebits_recording_options options = {.size = sizeof options, .format = SAMEBITS_TRANSCRIPT_SRT};

    bool failed = samebits_audio_open(arguments[2], NULL, &options.audio, &error) ||
                  samebits_file_open(arguments[1], &file, &error) ||
                  samebits_device_open(NULL, &device, &error) ||
                  samebits_transcriber_create(file, device, NULL, &transcriber, &error) ||
                  samebits_transcriber_start(transcriber, &options, &recording, &error);
    for (samebits_transcript news = {.size = sizeof news}; !failed && !news.finished;) {
        failed = samebits_transcriber_step(transcriber, &error) ||
                 samebits_recording_read(recording, &news, &error);
        if (!failed)
            fputs(news.text, stdout);
    }
    if (failed)
        fprintf(stderr, "%s\n", error.message);

    samebits_transcriber_free(transcriber);
    samebits_device_close(device);
    samebits_file_close(file);
    samebits_audio_close(options.audio);
    return failed;
}
