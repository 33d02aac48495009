/* Words and cues, from tokens and pauses that are made up. */
#include "base/sizes.h"
#include "task/transcribe/cues.h"
#include "unit.h"

#include <stdio.h>

enum { MOST = 100, TOKEN_MS = 300 };

static char text[1000];
static samebits_speech_token tokens[MOST];
static sb_word words[MOST];
static size_t token_count;
static sb_pauses pauses;

/* A bar ends a token. The tokens follow each other in one sound. */
static void say(const char *script) {
    size_t length = 0;
    for (token_count = 0; *script; token_count++) {
        const size_t bytes = strcspn(script, "|");
        tokens[token_count] = (samebits_speech_token){.start_ms = token_count * TOKEN_MS,
                                                      .end_ms = (token_count + 1) * TOKEN_MS,
                                                      .text_start = length,
                                                      .text_length = bytes};
        memcpy(text + length, script, bytes);
        length += bytes;
        script += bytes + (script[bytes] == '|');
    }
    text[length] = '\0';
    pauses = (sb_pauses){30000, .sounds = {1, {{0, (uint32_t)token_count * TOKEN_MS}}}};
}

/* Gives the lines with a slash after each, and a bar after each cue. */
static const char *laid_out(uint32_t max_length) {
    static char lines[1000];
    const sb_cue_limits limits = sb_cue_limits_of(&(samebits_recording_options){.max_length = max_length});
    const size_t count = sb_find_words(sb_text_of(text), tokens, token_count, &pauses, words);
    OK(sb_break_cues(words, count, limits, NULL));
    char *at = lines;
    for (size_t first = 0, end = 0; first < count;) {
        while (end <= first || !words[end - 1].ends_cue)
            end++;
        const size_t last = first + sb_first_line(words + first, end - first, limits.line_length) - 1;
        const char *start = words[first].text.bytes;
        at += sprintf(at, "%.*s%c", (int)(words[last].text.bytes + words[last].text.length - start), start,
                      last + 1 == end ? '|' : '/');
        first = last + 1;
    }
    return lines;
}

static void a_title_or_an_initial_ends_no_sentence(void **state) {
    (void)state;
    say(" And| Mr|.| John| F|.| Smith| left| the| U|.S|.| Army|.| It| was| very| late| ?| Yes| it| was|.");
    assert_string_equal(laid_out(0),
                        "And Mr. John F. Smith left the U.S. Army.|It was very late ?|Yes it was.|");
}

static void lines_are_even_and_break_after_clauses(void **state) {
    (void)state;
    say(" When| you| are| muted|,| you| cannot| send| any| audio| to| the| others|.");
    assert_string_equal(laid_out(0), "When you are muted, you cannot/send any audio to the others.|");
    say(" When| you| have| been| muted|,| you| cannot| send| any| audio|.");
    assert_string_equal(laid_out(0), "When you have been muted,/you cannot send any audio.|");
    say(" One| extra|ordinary| day");
    assert_string_equal(laid_out(1), "One|extraordinary|day|");
}

static void a_script_without_spaces_breaks_between_whole_characters(void **state) {
    (void)state;
    say("今日|は|\xE5\xA4|\xA9|気|、|いい|。");
    assert_string_equal(laid_out(1), "今日|は|天|気、|いい。|");
}

static void a_late_full_stop_and_an_early_start_leave_the_pause(void **state) {
    (void)state;
    say(" It| ends|.| The| next");
    pauses.sounds = (sb_stretches){2, {{0, 700}, {14000, 14600}}};
    tokens[2] = (samebits_speech_token){.start_ms = 9000, .end_ms = 9080, .text_start = 8, .text_length = 1};
    tokens[3].start_ms = 9080;
    tokens[3].end_ms = tokens[4].start_ms = 14100;
    tokens[4].end_ms = 14500;
    assert_string_equal(laid_out(0), "It ends.|The next|");
    assert_true(words[1].time.end_ms == 700 && tokens[2].end_ms == 700);
    assert_true(words[2].time.start_ms == 14000 && tokens[3].start_ms == 14000);
    assert_int_equal(words[3].time.end_ms, 14600);
}

static void times_skip_what_the_model_did_not_hear(void **state) {
    (void)state;
    static float samples[20 * SB_SPEECH_RATE];
    for (uint32_t i = 0, random = 1; i < SB_COUNT(samples); i++) {
        const uint32_t second = i / SB_SPEECH_RATE;
        random = random * 1664525 + 1013904223;
        samples[i] = (float)(int32_t)random * (second == 6 ? 0x1p-32f : second == 13 ? 0x1p-39f : 0x1p-40f);
    }
    const uint32_t left = sb_find_pauses(samples, SB_COUNT(samples), SB_SKIP_STRETCHES, &pauses);
    assert_in_range(left / SB_SAMPLES_PER_MS, 4000,
                    4400); /* with the second that is only 6 dB over the noise */
    assert_true(pauses.sounds.items[0].start_ms == 6000 && pauses.sounds.items[0].end_ms <= 7020);
    assert_in_range(sb_time_in_window(&pauses, 0), 5400, 5500);
    assert_in_range(sb_time_in_window(&pauses, 3000), 13200, 13500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_title_or_an_initial_ends_no_sentence),
        cmocka_unit_test(lines_are_even_and_break_after_clauses),
        cmocka_unit_test(a_script_without_spaces_breaks_between_whole_characters),
        cmocka_unit_test(a_late_full_stop_and_an_early_start_leave_the_pause),
        cmocka_unit_test(times_skip_what_the_model_did_not_hear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
