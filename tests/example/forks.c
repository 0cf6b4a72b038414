/* The smallest source: one counter for the host, from a running sum that the kernel keeps. */
#include <math.h>

#include "core/base/file.h"
#include "core/meter/meter.h"
#include "core/source/list.h"

enum { LONGEST_FILE = 16 << 20, MOST_FORKS_PER_SECOND = 10000000 };

static const Column forks_column = {
    .name = "forks",
    .help = "Processes and threads that have been started.",
    .kind = COLUMN_COUNTER,
};

typedef struct Forks {
    Source source;
    Buffer file; /* kept, so that a sample need not allocate */
} Forks;

/* NaN if the kernel does not say. */
static double count_forks(Buffer *file)
{
    static const char key[] = "\nprocesses ";

    if (file_read("/proc/stat", LONGEST_FILE, file) < 0)
        return NAN;
    const char *line = strstr(buffer_text(file), key);
    if (!line)
        return NAN;
    return strtod(line + strlen(key), NULL);
}

static void source_read(Source *source)
{
    Forks *forks = (Forks *)source;

    meter_add_reading(source->meter, registry_system(source->registry), &forks_column,
                      count_forks(&forks->file), MOST_FORKS_PER_SECOND);
}

/* The first reading is the baseline. */
static int source_start(Source *source, const SourceSetup *setup)
{
    source_read(source);
    return 0;
}

static void source_free(Source *source)
{
    Forks *forks = (Forks *)source;

    buffer_done(&forks->file);
    free(forks);
}

Source *forks_source_new(void)
{
    static const Column *const columns[] = { &forks_column, NULL };
    static const SourceKind kind = {
        .topic = "forks",
        .columns = columns,
        .start = source_start,
        .read = source_read,
        .free = source_free,
    };
    Forks *forks = calloc(1, sizeof(*forks));
    if (!forks)
        return NULL;

    forks->source.kind = &kind;
    return &forks->source;
}
