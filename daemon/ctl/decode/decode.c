#include <sys/stat.h>

#include "core/base/file.h"
#include "core/base/text.h"
#include "daemon/common/log.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/decode/print.h"
#include "daemon/ctl/decode/progress.h"
#include "daemon/ctl/decode/summary.h"

DEFINE_CLEANUP(FILE *, fclose)

enum { STREAM_BUFFER = 64 * 1024 };

typedef struct Decoding {
    Recording *recording;
    SamplePrinter printer;
    Summary *summary; /* NULL to print each sample */
    uint64_t seen[N_RECORDED_KINDS];
} Decoding;

static int check_input(FILE *file, const char *path, Error *error)
{
    struct stat status;

    if (isatty(fileno(file)))
        return error_set(error, -EINVAL, "expected a recording, not a terminal");
    if (fstat(fileno(file), &status) < 0 || !S_ISDIR(status.st_mode))
        return 0;
    if (file_exists("%s/data", path))
        return error_set(error, -ENOTSUP,
                         "the directory form (perf record --threads or --kcore) is not supported");
    return -EISDIR;
}

static int read_samples(Decoding *decoding, Error *error)
{
    CLEANUP(progress_done) Progress progress;
    RecordedIbs sample;
    int r;

    progress_init(&progress, !decoding->summary);
    while ((r = recorded_ibs_next(decoding->recording, &sample, error)) > 0) {
        decoding->seen[sample.kind]++;
        if (decoding->summary)
            r = summary_add(decoding->summary, &sample);
        else if (sample.kind == RECORDED_IBS || sample.kind == RECORDED_INVALID)
            r = sample_print(&decoding->printer, &sample);
        if (r < 0)
            break;
        progress_update(&progress, recording_offset(decoding->recording),
                        recording_size(decoding->recording));
    }
    return r;
}

static void warn_of_gaps(const Decoding *decoding, bool whole)
{
    const RecordedHost *host = recording_host(decoding->recording);
    const uint64_t *seen = decoding->seen;
    bool any = seen[RECORDED_IBS] + seen[RECORDED_INVALID] > 0;

    if (any && !host->knows_pmus)
        log_warning("the recording lacks its PMU mappings, so IBS samples were recognised by their shape");
    if (any && ibs_model_from_id(host->cpuid).family == 0)
        log_warning("the recording lacks its CPU's identity, so whatever depends on the model is left out");
    if (seen[RECORDED_WITHOUT_RAW] > 0)
        log_warning("%" PRIu64 " IBS samples have no registers; record with perf record -R",
                    seen[RECORDED_WITHOUT_RAW]);
    else if (!any && whole)
        log_warning("no IBS samples among the %" PRIu64 " of the recording", seen[RECORDED_OTHER]);
}

static int decode(FILE *file, const Invocation *invocation)
{
    CLEANUP(recording_freep) Recording *recording = NULL;
    CLEANUP(summary_done) Summary summary = { 0 };

    int r = recording_open(&recording, file, invocation->error);
    if (r < 0)
        return r;

    Decoding decoding = { .recording = recording,
                          .summary = invocation_flag(invocation, "summary") ? &summary : NULL };
    sample_printer_init(&decoding.printer, invocation->json);
    r = read_samples(&decoding, invocation->error);

    /* What came before any damage is printed, and comes before the message about it. */
    int printed = 0;
    if (decoding.summary && (r == 0 || summary.samples > 0))
        printed = summary_print(&summary, recording_host(recording), invocation->json);
    if (printed == 0 && fflush(stdout) != 0)
        printed = negative_errno();
    warn_of_gaps(&decoding, r == 0);
    return r < 0 ? r : printed;
}

static int command_decode(Invocation *invocation)
{
    static char input_buffer[STREAM_BUFFER], output_buffer[STREAM_BUFFER];
    const char *path = invocation->arguments[0];
    bool from_stdin = text_equal(path, "-");
    Error *error = invocation->error;

    CLEANUP(fclosep) FILE *opened = from_stdin ? NULL : fopen(path, "re");
    FILE *file = from_stdin ? stdin : opened;
    int r = file ? check_input(file, path, error) : negative_errno();
    if (r == 0) {
        setvbuf(file, input_buffer, _IOFBF, sizeof(input_buffer));
        setvbuf(stdout, output_buffer, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, sizeof(output_buffer));
        r = decode(file, invocation);
    }
    if (r == 0)
        return 0;

    const char *name = ferror(stdout) ? "standard output" : from_stdin ? "standard input" : path;
    return *error->message ? error_prefix(error, r, "%s", name)
                           : error_set(error, r, "%s: %s", name, strerror(-r));
}

static const Flag decode_flags[] = {
    { "summary", .help = "show the loads and their latency by data source, and not each sample" },
    { 0 },
};

const Command decode_command = {
    .name = "decode",
    .usage = "FILE [--summary]",
    .summary = "Show the AMD IBS samples of a perf.data file, or their load latency",
    .flags = decode_flags,
    .least_arguments = 1,
    .most_arguments = 1,
    .run = command_decode,
};
