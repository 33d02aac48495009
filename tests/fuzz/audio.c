/* Decodes the input as a sound file. */
#include "harness.h"
#include "samebits/speech.h"

#define SAMPLES 4096
#define MOST_READS 64

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static float samples[SAMPLES];
    samebits_audio *audio = NULL;
    samebits_audio_info info = {.size = sizeof info};
    samebits_error error;
    samebits_status status = samebits_audio_open_memory(bytes, length, NULL, &audio, &error);
    if (status == SAMEBITS_OK)
        samebits_audio_get_info(audio, &info);
    for (size_t i = 0, count = 1; status == SAMEBITS_OK && count && i < MOST_READS; i++)
        status = samebits_audio_read(audio, samples, SAMPLES / info.channels, &count, &error);
    require_message(status, &error);
    samebits_audio_close(audio);
    return 0;
}
