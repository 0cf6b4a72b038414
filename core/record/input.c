#include "core/record/input.h"

#include <fcntl.h>

enum { CHUNK = 16 * 1024 };

void input_init(Input *input, FILE *file)
{
    *input = (Input){ .file = file, .base = ftello(file) };
    if (input->base < 0)
        return;

    off_t end = fseeko(file, 0, SEEK_END) == 0 ? ftello(file) : -1;
    if (fseeko(file, input->base, SEEK_SET) == 0 && end >= input->base)
        input->size = (uint64_t)(end - input->base);
    else
        input->base = -1;
}

void input_done(Input *input)
{
    if (input->copy)
        fclose(STEAL(input->copy));
}

int input_read(Input *input, void *bytes, size_t size)
{
    size_t got = fread_unlocked(bytes, 1, size, input->file);

    input->offset += got;
    if (got == size)
        return 0;
    return ferror(input->file) ? negative_errno() : -ENODATA;
}

int input_seek(Input *input, uint64_t offset)
{
    if (offset > input->size)
        return -ENODATA;
    if (fseeko(input->file, input->base + (off_t)offset, SEEK_SET) < 0)
        return negative_errno();
    input->offset = offset;
    return 0;
}

int input_skip(Input *input, uint64_t size)
{
    char chunk[CHUNK];
    int r = 0;

    for (uint64_t left = size; left > 0 && r == 0; left -= MIN(left, sizeof(chunk)))
        r = input_read(input, chunk, MIN(left, sizeof(chunk)));
    return r;
}

static FILE *open_unnamed(const char *folder)
{
    CLEANUP(freep) char *path = NULL;

    if (asprintf(&path, "%s/perfstat-XXXXXX", folder) < 0) {
        path = NULL;
        return NULL;
    }
    CLEANUP(closep) int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) < 0)
        return NULL;

    FILE *file = fdopen(fd, "w+");
    if (file)
        steal_fd(&fd);
    return file;
}

static int copy_all(Input *input, const void *head)
{
    char chunk[CHUNK];
    size_t got;

    if (fwrite(head, 1, input->offset, input->copy) != input->offset)
        return negative_errno();
    input->size = input->offset;
    for (; (got = fread(chunk, 1, sizeof(chunk), input->file)) > 0; input->size += got)
        if (fwrite(chunk, 1, got, input->copy) != got)
            return negative_errno();
    return ferror(input->file) || fflush(input->copy) != 0 ? negative_errno() : 0;
}

int input_make_seekable(Input *input, const void *head, Error *error)
{
    /* /tmp is often in memory, and a recording may be large. */
    const char *folder = secure_getenv("TMPDIR") ?: "/var/tmp";

    if (input->base >= 0)
        return 0;
    input->copy = open_unnamed(folder);
    int r = input->copy ? copy_all(input, head) : negative_errno();
    if (r < 0)
        return error_set(error, r, "a recording in file form has to be copied from a pipe to %s: %s", folder,
                         strerror(-r));
    input->file = input->copy;
    input->base = 0;
    return input_seek(input, input->offset);
}
