#include "model/families/whisper/window.h"

#include "base/mix.h"
#include "base/sizes.h"
#include "media/audio/pauses.h"
#include "num/maths.h"

#define POSITION_SAMPLES (SB_WHISPER_FRAMES_PER_POSITION * SB_MEL_HOP)
#define HOTTEST 1.000001f

/* Silence is at most eight steps of 16-bit audio, which covers dither. Whisper would hear words in it. */
#define SILENCE 0x1p-12f

/* The first timestamp cannot skip more silence than this. Longer silence is cut, but for a little beside the
 * sound. */
#define LONG_SILENCE SB_SPEECH_RATE
#define MARGIN (SB_SPEECH_RATE / 5)

/* No sound without a voice has been seen to make a language this likely. */
#define CLEAR_LANGUAGE 0.9f
#define MOST_ODDS 32.0f
#define ENGLISH 0U

static const sb_whisper_sizes *sizes_of(const sb_whisper_window *window) {
    return &window->filter->model->sizes;
}

static void append(sb_whisper_window *window, uint32_t token) {
    window->text.tokens[window->text.length++] = (int32_t)token;
}

/* ---- Before the text ---- */

static bool is_silent(const sb_whisper_window *window, uint32_t sample) {
    return sb_magnitude(window->audio->samples[sample]) <= sb_magnitude(SILENCE);
}

static uint32_t silence_from(const sb_whisper_window *window, uint32_t first, uint32_t end) {
    uint32_t count = 0;
    while (first + count < end && is_silent(window, first + count))
        count++;
    return count;
}

/* Returns how much of a silence to leave out, in whole steps of the timestamps. */
static uint32_t excess_of(uint32_t silence) {
    return silence > LONG_SILENCE ? (silence - MARGIN) / POSITION_SAMPLES * POSITION_SAMPLES : 0;
}

static void begin_pass(sb_whisper_window *window, uint32_t first) {
    const sb_speech_window *audio = window->audio;
    const uint32_t most = sizes_of(window)->encoder.positions * POSITION_SAMPLES;
    window->stage = SB_WHISPER_DONE;
    for (; first + SB_LEAST_WINDOW_SAMPLES <= audio->sample_count; first += most) {
        first += excess_of(silence_from(window, first, audio->sample_count));
        window->first_sample = first;
        window->sample_count = SB_MIN(audio->sample_count - first, most);
        if (silence_from(window, first, first + window->sample_count) < window->sample_count) {
            window->stage = SB_WHISPER_ENCODING;
            return;
        }
    }
}

void sb_whisper_window_start(sb_whisper_window *window, const sb_whisper_filter *filter,
                             sb_whisper_beams *beams, sb_speech_window *audio) {
    const sb_whisper_settings *settings = audio->settings;
    *window =
        (sb_whisper_window){.filter = filter, .audio = audio, .beams = beams, .language = settings->language};
    for (uint32_t i = 0; audio->language && i < SB_WHISPER_LANGUAGES; i++)
        if (!strcmp(audio->language, sb_whisper_languages[i]))
            window->language = i;
    begin_pass(window, 0);
}

static void begin_context(sb_whisper_window *window, sb_whisper_stage stage) {
    const sb_whisper_settings *settings = window->audio->settings;
    window->stage = stage;
    window->text.length = 0;
    if (settings->prompt_length && stage == SB_WHISPER_STARTING) {
        append(window, sb_whisper_token(sizes_of(window), SB_WHISPER_PREVIOUS));
        for (uint32_t i = 0; i < settings->prompt_length; i++)
            append(window, (uint32_t)settings->prompt[i]);
    }
    append(window, sizes_of(window)->start_token);
}

/* The language and the voice are judged without the prompt, which may suggest either. */
void sb_whisper_window_encoded(sb_whisper_window *window) {
    window->retries = 0;
    begin_context(window, SB_WHISPER_DETECTING);
}

static float temperature_at(const sb_whisper_window *window, uint32_t retries) {
    return window->audio->options->temperature + (float)retries * window->audio->options->temperature_step;
}

static void begin_attempt(sb_whisper_window *window) {
    const bool samples = temperature_at(window, window->retries) > 0;
    const uint32_t width = samples ? window->audio->options->best_of : window->audio->options->beam_size;
    window->stage = width > 1 ? SB_WHISPER_SEARCHING : SB_WHISPER_DECODING;
    window->text.length = window->prefix;
    if (width > 1)
        sb_whisper_beams_start(window->beams, &window->text, width, samples);
}

static void state_task(sb_whisper_window *window) {
    const sb_whisper_sizes *sizes = sizes_of(window);
    const samebits_recording_options *options = window->audio->options;
    if (sizes->multilingual) {
        append(window, sizes->start_token + 1 + window->language);
        append(window,
               sb_whisper_token(sizes, options->translate ? SB_WHISPER_TRANSLATE : SB_WHISPER_TRANSCRIBE));
    }
    if (options->no_timestamps)
        append(window, sizes->no_timestamps_token);
    window->prefix = window->text.length;
    begin_attempt(window);
}

static bool checks_for_voice(const sb_whisper_window *window) {
    const samebits_recording_options *options = window->audio->options;
    return window->filter->notes.vocabulary && !options->keep_non_speech && options->no_speech_threshold < 1;
}

/* Whisper writes notes most readily in English. */
static void begin_noting(sb_whisper_window *window) {
    const sb_whisper_sizes *sizes = sizes_of(window);
    if (sizes->multilingual) {
        append(window, sizes->start_token + 1 + ENGLISH);
        append(window, sb_whisper_token(sizes, SB_WHISPER_TRANSCRIBE));
    }
    window->prefix = window->text.length;
    append(window, sb_whisper_token(sizes, SB_WHISPER_FIRST_TIMESTAMP));
    window->stage = SB_WHISPER_NOTING;
}

/* Returns the likeliest language's probability. A pass that gave no text has not settled the language. */
static float detect_language(sb_whisper_window *window, const float *logits) {
    float probability;
    const uint32_t language = sb_whisper_likeliest_language(sizes_of(window), logits, &probability);
    if (window->language == SB_WHISPER_ANY_LANGUAGE ||
        (window->language_odds > 0 && !window->audio->result.count)) {
        window->language = language;
        window->language_odds = probability / sb_at_least(1 - probability, probability / MOST_ODDS);
    }
    return probability;
}

static bool follow_start(sb_whisper_window *window, const float *logits) {
    window->no_speech_probability = sb_whisper_no_speech(sizes_of(window), logits);
    if (!sb_is_finite(window->no_speech_probability))
        return false;
    const sb_whisper_settings *settings = window->audio->settings;
    const bool detects = window->stage == SB_WHISPER_DETECTING;
    const bool is_clear =
        !detects || (sizes_of(window)->multilingual && detect_language(window, logits) >= CLEAR_LANGUAGE);
    if (!is_clear && checks_for_voice(window))
        begin_noting(window);
    else if (detects && settings->prompt_length)
        begin_context(window, SB_WHISPER_STARTING);
    else
        state_task(window);
    return true;
}

/* ---- After the text ---- */

/* Returns the time of the timestamp at this place, from the pass's start, or -1 if there is no timestamp. */
static int32_t time_at(const sb_whisper_window *window, uint32_t place) {
    const int32_t zero = (int32_t)sb_whisper_token(sizes_of(window), SB_WHISPER_FIRST_TIMESTAMP);
    const bool is_time = place < window->text.length && window->text.tokens[place] >= zero;
    return is_time ? (window->text.tokens[place] - zero) * (int32_t)POSITION_SAMPLES : -1;
}

static uint32_t sample_at(const sb_whisper_window *window, uint32_t place, uint32_t fallback) {
    const int32_t time = time_at(window, place);
    return window->first_sample + (time < 0 ? fallback : (uint32_t)time);
}

/* A token starts where the one before it ends. */
static uint32_t start_of(const sb_whisper_window *window, const uint32_t *ends, uint32_t place) {
    const uint32_t position = place > window->prefix ? ends[place - 1 - window->prefix] : 0;
    return (window->first_sample + position * POSITION_SAMPLES) / SB_SAMPLES_PER_MS;
}

static sb_status emit_segments(const sb_whisper_window *window, const uint32_t *ends, sb_error *error) {
    for (uint32_t first = window->prefix, end = first; first < window->text.length; first = ++end) {
        while (end < window->text.length && time_at(window, end) < 0)
            end++;
        sb_speech_token token = {.start_ms = sample_at(window, first - 1, 0) / SB_SAMPLES_PER_MS,
                                 .end_ms = sample_at(window, end, window->sample_count) / SB_SAMPLES_PER_MS};
        for (uint32_t place = first; place < end; place++) {
            token.id = window->text.tokens[place];
            token.log_probability = window->text.log_probabilities[place];
            token.starts_segment = place == first;
            token.own_start_ms = ends ? start_of(window, ends, place) : 0;
            token.own_end_ms = ends ? start_of(window, ends, place + 1) : 0;
            SB_TRY(sb_speech_add_token(&window->audio->result, token, error));
            window->audio->result.language_evidence +=
                sb_flush(window->language_odds * sb_whisper_mass(token.log_probability, 0));
        }
    }
    return SAMEBITS_OK;
}

/* Whisper opens a segment and leaves it unfinished when it wants to hear the rest afresh. This drops that
 * segment, and returns the samples that the others cover. */
static uint32_t drop_open_segment(sb_whisper_window *window) {
    uint32_t opening = window->text.length - 1;
    while (opening > window->prefix && time_at(window, opening) < 0)
        opening--;
    if (opening <= window->prefix || time_at(window, opening - 1) <= 0)
        return window->sample_count;
    window->text.length = opening;
    return (uint32_t)time_at(window, opening - 1);
}

static bool is_at_callers_limit(const sb_whisper_window *window) {
    const uint32_t most = window->audio->options->max_tokens;
    return most && window->earlier_tokens + window->text.length - window->prefix >= most;
}

sb_status sb_whisper_window_aligned(sb_whisper_window *window, const uint32_t *ends, sb_error *error) {
    const uint32_t heard = is_at_callers_limit(window) ? SB_WINDOW_SAMPLES : drop_open_segment(window);
    SB_TRY(emit_segments(window, ends, error));
    window->earlier_tokens += window->text.length - window->prefix;
    begin_pass(window, window->first_sample + heard);
    return SAMEBITS_OK;
}

static sb_status accept_attempt(sb_whisper_window *window, float mean_log_probability, sb_error *error) {
    sb_speech_result *result = &window->audio->result;
    if (!result->count) {
        result->language = sb_whisper_languages[window->language];
        result->mean_log_probability = mean_log_probability;
        result->no_speech_probability = window->no_speech_probability;
    }
    result->temperature = sb_at_least(temperature_at(window, window->retries), result->temperature);
    window->stage = SB_WHISPER_ALIGNING;
    const bool aligns = window->audio->times_words && window->text.length > window->prefix;
    return aligns ? SAMEBITS_OK : sb_whisper_window_aligned(window, NULL, error);
}

/* Finds hiss and hum, in which Whisper is confident of words that it also doubts were spoken. Taking
 * differences leaves out rumble, which is not steady over so short a time. */
static bool is_steady(const float *samples, uint32_t count) {
    double loudest = 0, total = 0;
    uint32_t blocks = 0;
    for (; (blocks + 1) * POSITION_SAMPLES <= count; blocks++, samples += POSITION_SAMPLES) {
        double energy = 0;
        for (uint32_t i = 1; i < POSITION_SAMPLES; i++) {
            const double change = (double)samples[i] - samples[i - 1];
            energy += change * change;
        }
        loudest = SB_MAX(loudest, energy);
        total += energy;
    }
    return loudest * blocks <= 2 * total;
}

/* `total` starts as the end token's log probability, if one came. */
static sb_status end_attempt(sb_whisper_window *window, double total, sb_error *error) {
    const samebits_recording_options *options = window->audio->options;
    const uint32_t count = window->text.length - window->prefix;
    for (uint32_t place = window->prefix; place < window->text.length; place++)
        total += window->text.log_probabilities[place];
    const float mean = sb_flush((float)(total / (count + 1)));
    const bool unlikely = mean < options->log_probability_threshold;
    if (window->no_speech_probability > options->no_speech_threshold &&
        (unlikely || is_steady(window->audio->samples + window->first_sample, window->sample_count))) {
        begin_pass(window, window->first_sample + window->sample_count);
        return SAMEBITS_OK;
    }
    const int32_t end_token = (int32_t)sb_whisper_end_token(sizes_of(window));
    const bool may_retry = !options->no_fallback && temperature_at(window, window->retries + 1) <= HOTTEST;
    if (!may_retry || !(unlikely || sb_whisper_repeats(window->text.tokens + window->prefix, count, end_token,
                                                       options->entropy_threshold)))
        return accept_attempt(window, mean, error);
    window->retries++;
    begin_attempt(window);
    return SAMEBITS_OK;
}

/* ---- The text ---- */

static sb_whisper_attempt attempt_of(const sb_whisper_window *window) {
    const sb_speech_window *audio = window->audio;
    const uint64_t pass_seed = sb_mix(sb_mix(audio->options->seed, audio->index), window->first_sample);
    return (sb_whisper_attempt){.tokens = window->text.tokens + window->prefix,
                                .count = window->text.length - window->prefix,
                                .timestamps = !audio->options->no_timestamps,
                                .keep_non_speech = audio->options->keep_non_speech,
                                .temperature = temperature_at(window, window->retries),
                                .seed = sb_mix(pass_seed, window->retries)};
}

static sb_status fail_window(sb_whisper_window *window) {
    window->audio->result.not_finite = true;
    window->stage = SB_WHISPER_DONE;
    return SAMEBITS_OK;
}

static bool is_full(const sb_whisper_window *window) {
    const uint32_t context = sizes_of(window)->decoder.positions;
    return window->text.length >= SB_MIN(window->prefix + context / 2, context);
}

static sb_status search(sb_whisper_window *window, const float *logits, sb_error *error) {
    sb_whisper_beams *beams = window->beams;
    if (!sb_whisper_beams_advance(beams, window->filter, attempt_of(window), logits))
        return fail_window(window);
    window->text.length++;
    if (is_full(window) || is_at_callers_limit(window))
        sb_whisper_beams_stop(beams);
    if (beams->count)
        return SAMEBITS_OK;
    window->text = beams->best.text;
    return end_attempt(window, beams->end_log_probability, error);
}

/* ---- The check for a voice ---- */

/* Whether the notes go on, as far as they have come, without a sign of a voice. */
static bool follow_notes(sb_whisper_window *window, const float *logits, int32_t token) {
    const sb_whisper_notes *notes = &window->filter->notes;
    if (window->text.length == window->prefix + 1 &&
        !sb_whisper_expects_note(notes, logits, window->no_speech_probability))
        return false;
    if ((uint32_t)token != sb_whisper_end_token(sizes_of(window)) && !is_full(window)) {
        append(window, (uint32_t)token);
        return !sb_whisper_tells_of_voice(notes, window->text.tokens + window->prefix,
                                          window->text.length - window->prefix);
    }
    window->noted_samples = drop_open_segment(window);
    window->text.length = window->prefix + 1;
    for (uint32_t i = 0; i < notes->song_length; i++)
        append(window, notes->song_tokens[i]);
    window->stage = SB_WHISPER_SINGING;
    return true;
}

static sb_status check_for_voice(sb_whisper_window *window, const float *logits) {
    const sb_whisper_attempt freely = {.tokens = window->text.tokens + window->prefix,
                                       .count = window->text.length - window->prefix,
                                       .timestamps = true,
                                       .keep_non_speech = true};
    const int32_t token = sb_whisper_choose(window->filter, &freely, logits).token;
    if (token < 0)
        return fail_window(window);
    const bool is_noting = window->stage == SB_WHISPER_NOTING;
    if (is_noting ? !follow_notes(window, logits, token)
                  : sb_whisper_expects_lyrics(&window->filter->notes, logits))
        begin_context(window, SB_WHISPER_STARTING);
    else if (!is_noting)
        begin_pass(window, window->first_sample + window->noted_samples);
    return SAMEBITS_OK;
}

sb_status sb_whisper_window_advance(sb_whisper_window *window, const float *logits, sb_error *error) {
    if (window->stage == SB_WHISPER_SEARCHING)
        return search(window, logits, error);
    if (window->stage == SB_WHISPER_NOTING || window->stage == SB_WHISPER_SINGING)
        return check_for_voice(window, logits);
    if (window->stage != SB_WHISPER_DECODING)
        return follow_start(window, logits) ? SAMEBITS_OK : fail_window(window);
    const sb_whisper_attempt attempt = attempt_of(window);
    const sb_whisper_choice choice = sb_whisper_choose(window->filter, &attempt, logits);
    if (choice.token < 0)
        return fail_window(window);
    if ((uint32_t)choice.token == sb_whisper_end_token(sizes_of(window)))
        return end_attempt(window, choice.log_probability, error);
    window->text.log_probabilities[window->text.length] = choice.log_probability;
    append(window, (uint32_t)choice.token);
    return is_full(window) || is_at_callers_limit(window) ? end_attempt(window, 0, error) : SAMEBITS_OK;
}
