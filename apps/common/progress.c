#include "common/progress.h"

#include "base/os/clock.h"
#include "base/printable.h"

#include <stdio.h>
#include <unistd.h>

#define BAR_WIDTH 24
#define REDRAW_SECONDS 0.2
#define ERASE_LINE "\r\033[K"

static void draw(const progress_bar *bar, uint64_t done, uint64_t total) {
    const double elapsed = bar->drawn - bar->started;
    char label[37];
    snprintf(label, sizeof label, "%s", bar->label);
    sb_make_printable(label);
    if (!total) {
        fprintf(stderr, ERASE_LINE "%s %.0f s", label, elapsed);
        return;
    }
    const double fraction = done < total ? (double)done / (double)total : 1.0;
    char cells[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        cells[i] = i < (int)(fraction * BAR_WIDTH) ? '#' : '-';
    fprintf(stderr, ERASE_LINE "%s [%s] %3d%% %.0f s", label, cells, (int)(100 * fraction), elapsed);
}

bool progress_update(void *context, uint64_t done, uint64_t total) {
    progress_bar *bar = context;
    const double now = sb_seconds();
    if (bar->started == 0)
        bar->started = now;
    const double last = bar->drawn > 0 ? bar->drawn : bar->started;
    if (now - last >= REDRAW_SECONDS && isatty(STDERR_FILENO)) {
        bar->drawn = now;
        draw(bar, done, total);
    }
    return true;
}

void progress_erase(progress_bar *bar) {
    if (bar->drawn > 0)
        fputs(ERASE_LINE, stderr);
    bar->drawn = 0;
}

void progress_finish(progress_bar *bar) {
    progress_erase(bar);
    bar->started = 0;
}
