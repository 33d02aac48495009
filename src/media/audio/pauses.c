#include "media/audio/pauses.h"

#include "base/sizes.h"
#include "num/maths.h"
#include "num/widest.h"

#define BLOCK_MS 20U
#define BLOCK_SAMPLES 320U
#define MOST_BLOCKS (SB_WINDOW_SAMPLES / BLOCK_SAMPLES)
#define LANES 16U

/* These lengths are in blocks. */
#define CLICK 3U /* a sound is at least this long */
#define SYLLABLE 5U
#define FLOOR 15U
#define LEAST_SKIP 250U /* without shorter pauses, Whisper more often drops a phrase that is repeated */
#define MARGIN 25U

/* This is a block's energy when its samples differ by four steps of 16 bits, which covers dither. */
#define SILENCE (0x1p-26 * BLOCK_SAMPLES)

/* Differences leave out offsets and rumble. Over 8 samples they favour vowels, and over 1 the hissing sounds.
 */
static const uint32_t lags[] = {8, 1};

typedef struct band {
    uint32_t count;
    float energies[MOST_BLOCKS];
} band;

SB_LOOP float add_squares(const float *samples, const float *earlier) {
    float lanes[LANES] = {0};
    for (size_t i = 0; i < BLOCK_SAMPLES; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] += (samples[i + lane] - earlier[i + lane]) * (samples[i + lane] - earlier[i + lane]);
    return sb_tree_sum(lanes, LANES);
}

SB_DEFINE_WIDEST(float, energy_between, add_squares, (const float *samples, const float *earlier),
                 (samples, earlier))

static void measure(const float *samples, uint32_t blocks, uint32_t lag, band *heard) {
    heard->count = blocks;
    for (uint32_t i = 0; i < blocks; i++) {
        const float *block = samples + SB_MAX(i * BLOCK_SAMPLES, lag);
        heard->energies[i] = energy_between(block, block - lag);
    }
}

static double mean_of(const band *heard, uint32_t first, uint32_t count) {
    double sum = 0;
    for (uint32_t i = first; i < first + count; i++)
        sum += heard->energies[i];
    return sum / count;
}

typedef struct levels {
    double loud;  /* of the loudest syllable */
    double floor; /* of the quietest stretch */
    double
        noise; /* of the quietest without silence, since an editor may have put some into a noisy recording */
} levels;

static levels levels_of(const band *heard) {
    levels found = {0, (double)INFINITY, (double)INFINITY};
    for (uint32_t end = 1, since_silence = 0; end <= heard->count; end++) {
        since_silence = heard->energies[end - 1] > SILENCE ? since_silence + 1 : 0;
        const double syllable = end >= SYLLABLE ? mean_of(heard, end - SYLLABLE, SYLLABLE) : 0;
        const double stretch = end >= FLOOR ? mean_of(heard, end - FLOOR, FLOOR) : (double)INFINITY;
        found.loud = SB_MAX(found.loud, syllable);
        found.floor = SB_MIN(found.floor, stretch);
        found.noise = since_silence >= FLOOR ? SB_MIN(found.noise, stretch) : found.noise;
    }
    return found;
}

/* Where nothing stands far out of the floor, that may be loud music or noise with a voice in it. */
static void mark_blocks(const band *heard, bool *sounds, bool *changes) {
    const levels level = levels_of(heard);
    const bool is_clear = 32 * level.floor <= level.loud;
    const double noise = 128 * level.noise <= level.loud ? level.noise : level.floor;
    const double audible = SB_MAX(SB_MAX((is_clear ? 4 : 2) * noise, level.loud / 1024), SILENCE);
    const double steady = SB_MAX((is_clear ? 2 : 1.5) * level.floor, SILENCE);
    for (uint32_t i = 0; i < heard->count; i++) {
        sounds[i] |= heard->energies[i] > audible;
        changes[i] |= mean_of(heard, SB_MIN(i, heard->count - SYLLABLE), SYLLABLE) > steady;
    }
}

static uint32_t end_of_run(const bool *marks, uint32_t first, uint32_t count) {
    uint32_t end = first;
    while (end < count && marks[end] == marks[first])
        end++;
    return end;
}

static void list_sounds(const bool *marks, uint32_t count, sb_stretches *sounds) {
    for (uint32_t first = 0, end; first < count; first = end) {
        end = end_of_run(marks, first, count);
        if (!marks[first] || end - first < CLICK)
            continue;
        if (!sounds->count || first * BLOCK_MS - sounds->items[sounds->count - 1].end_ms >= SB_LEAST_PAUSE_MS)
            sounds->items[sounds->count++].start_ms = first * BLOCK_MS;
        sounds->items[sounds->count - 1].end_ms = end * BLOCK_MS;
    }
}

/* A margin stays beside each sound, for its faint edges and so that the model still hears a pause. */
static void list_skips(const bool *changes, uint32_t count, sb_stretches *skipped) {
    for (uint32_t first = 0, end; first < count; first = end) {
        end = end_of_run(changes, first, count);
        if (!changes[first] && end - first >= LEAST_SKIP)
            skipped->items[skipped->count++] = (sb_stretch){(first ? first + MARGIN : 0) * BLOCK_MS,
                                                            (end < count ? end - MARGIN : end) * BLOCK_MS};
    }
}

uint32_t sb_find_pauses(float *samples, uint32_t count, sb_skipping skipping, sb_pauses *pauses) {
    const uint32_t blocks = count / BLOCK_SAMPLES;
    bool sounds[MOST_BLOCKS] = {0}, changes[MOST_BLOCKS] = {0};
    *pauses = (sb_pauses){.length_ms = count / SB_SAMPLES_PER_MS};
    if (blocks < FLOOR)
        return count;
    for (size_t i = 0; i < SB_COUNT(lags); i++) {
        band heard;
        measure(samples, blocks, lags[i], &heard);
        mark_blocks(&heard, sounds, changes);
    }
    list_sounds(sounds, blocks, &pauses->sounds);
    const bool is_steady = !changes[0] && end_of_run(changes, 0, blocks) == blocks;
    if (skipping == SB_SKIP_STRETCHES || (skipping == SB_SKIP_WHOLE_WINDOWS && is_steady))
        list_skips(changes, blocks, &pauses->skipped);
    for (uint32_t i = pauses->skipped.count; i--;) {
        const sb_stretch skip = pauses->skipped.items[i];
        const uint32_t start = skip.start_ms * SB_SAMPLES_PER_MS, end = skip.end_ms * SB_SAMPLES_PER_MS;
        memmove(samples + start, samples + end, (count - end) * sizeof *samples);
        count -= end - start;
    }
    return count;
}

uint32_t sb_time_in_window(const sb_pauses *pauses, uint32_t heard_ms) {
    uint32_t time = heard_ms;
    for (const sb_stretch *skip = pauses->skipped.items; skip < pauses->skipped.items + pauses->skipped.count;
         skip++)
        time += time > skip->start_ms || !skip->start_ms ? skip->end_ms - skip->start_ms : 0;
    return SB_MIN(time, pauses->length_ms);
}
