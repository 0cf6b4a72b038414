#include "daemon/ctl/decode/progress.h"

#include <stdio.h>

#include "core/base/duration.h"

#define REFRESH (250 * MILLISECOND)

enum { BYTES_BETWEEN_CHECKS = 64 * 1024 };

void progress_init(Progress *progress, bool prints_meanwhile)
{
    bool wanted = isatty(STDERR_FILENO) && !(prints_meanwhile && isatty(STDOUT_FILENO));

    *progress = (Progress){ .due = wanted ? monotonic_now() + REFRESH : UINT64_MAX };
}

void progress_update(Progress *progress, uint64_t offset, uint64_t size)
{
    if (offset - progress->checked_at < BYTES_BETWEEN_CHECKS)
        return;
    progress->checked_at = offset;
    if (monotonic_now() < progress->due)
        return;

    progress->due = monotonic_now() + REFRESH;
    progress->shown = true;
    if (size > 0)
        fprintf(stderr, "\rDecoding: %.0f%% of %.1f MB\033[K", 100.0 * (double)offset / (double)size,
                (double)size / 1e6);
    else
        fprintf(stderr, "\rDecoding: %.1f MB\033[K", (double)offset / 1e6);
}

void progress_done(Progress *progress)
{
    if (progress->shown)
        fputs("\r\033[K", stderr);
    progress->shown = false;
}
