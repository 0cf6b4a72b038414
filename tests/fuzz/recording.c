/* A perf.data file. It must give the same samples whether or not it can be sought in. */
#include "core/base/hash.h"
#include "core/ibs/recorded.h"
#include "tests/fuzz/fuzz.h"

/* Compressed records can stand for any number. */
enum { MOST_SAMPLES = 2000 };

typedef struct Digest {
    uint64_t n, hash;
    int result;
} Digest;

static Digest read_all(FILE *file)
{
    CLEANUP(recording_freep) Recording *recording = NULL;
    Error error = { "" };
    RecordedIbs sample;

    Digest digest = { .result = recording_open(&recording, file, &error) };
    while (digest.result >= 0 && digest.n < MOST_SAMPLES &&
           (digest.result = recorded_ibs_next(recording, &sample, &error)) > 0) {
        digest.n++;
        digest.hash = digest.hash * 31 + sample.kind;
        if (sample.kind == RECORDED_IBS)
            digest.hash += hash_bytes(sample.ibs.values, sizeof(sample.ibs.values));
    }
    require(!refused(digest.result, &error) || digest.result == -EBADMSG || digest.result == -ENOTSUP);
    return digest;
}

static ssize_t read_forward(void *cookie, char *out, size_t size)
{
    Bytes *bytes = cookie;

    size = MIN(size, bytes->left);
    memcpy(out, bytes_take(bytes, size), size);
    return (ssize_t)size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = fmemopen((void *)data, size, "r");
    FILE *pipe =
        fopencookie(&(Bytes){ data, size, false }, "r", (cookie_io_functions_t){ .read = read_forward });

    require(file && pipe);
    Digest from_file = read_all(file), from_pipe = read_all(pipe);
    require(from_file.n == from_pipe.n && from_file.hash == from_pipe.hash);
    require(from_file.result == from_pipe.result);
    fclose(file);
    fclose(pipe);
    return 0;
}
