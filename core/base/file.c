#include "core/base/file.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

DEFINE_CLEANUP(DIR *, closedir)

/* Fills `path` from the variable arguments. One that is too long becomes one that does not exist. */
#define FORMAT_PATH(path, format)                                                   \
    do {                                                                            \
        va_list arguments_;                                                         \
        va_start(arguments_, format);                                               \
        if (vsnprintf(path, sizeof(path), format, arguments_) >= (int)sizeof(path)) \
            (path)[0] = '\0';                                                       \
        va_end(arguments_);                                                         \
    } while (0)

/* Asking for more than is left would move a large file's text just to find its end. */
static size_t buffer_spare(const Buffer *buffer)
{
    return MAX(buffer->room - buffer->length - 1, 1024);
}

int file_read(const char *path, size_t limit, Buffer *content)
{
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? negative_errno() : file_read_rest(fd, limit, content);
}

int file_read_rest(int fd, size_t limit, Buffer *content)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return negative_errno();
    if ((uint64_t)status.st_size > limit)
        return -EFBIG;

    buffer_clear(content);
    for (size_t chunk = (size_t)status.st_size + 4096; content->length <= limit;
         chunk = buffer_spare(content)) {
        char *end = buffer_reserve(content, chunk);
        if (!end)
            return -ENOMEM;

        ssize_t n = read(fd, end, chunk);
        if (n < 0)
            return negative_errno();
        end[n] = '\0';
        if (n == 0)
            return 0;
        content->length += (size_t)n;
    }
    return -EFBIG;
}

static int read_text(char *text, size_t size, const char *path)
{
    text[0] = '\0';
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return negative_errno();

    ssize_t n = read(fd, text, size - 1);
    if (n < 0)
        return negative_errno();
    /* Some kernels end a list or a mask of CPUs with a NUL, after the newline. */
    n = (ssize_t)strnlen(text, (size_t)n);
    while (n > 0 && isspace((unsigned char)text[n - 1]))
        n--;
    text[n] = '\0';
    return 0;
}

int file_read_text(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];

    FORMAT_PATH(path, path_format);
    return read_text(text, size, path);
}

int file_look_up(const char *path_format, ...)
{
    char path[PATH_MAX];

    FORMAT_PATH(path, path_format);
    return access(path, F_OK) < 0 ? negative_errno() : 0;
}

bool file_is_at(const struct stat *file, const char *path)
{
    struct stat named;

    return stat(path, &named) == 0 && named.st_dev == file->st_dev && named.st_ino == file->st_ino;
}

int file_list(Arena *arena, Strings *names, const char *path_format, ...)
{
    char path[PATH_MAX];

    FORMAT_PATH(path, path_format);
    CLEANUP(closedirp) DIR *directory = opendir(path);
    if (!directory)
        return negative_errno();

    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.' && strings_add(arena, names, entry->d_name) < 0)
            return -ENOMEM;
    strings_sort(names);
    return 0;
}
