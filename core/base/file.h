#pragma once

#include <sys/stat.h>

#include "core/base/arena.h"
#include "core/base/buffer.h"

/* Replaces the buffer's content with the file's; -EFBIG past the limit. */
int file_read(const char *path, size_t limit, Buffer *content);
int file_read_rest(int fd, size_t limit, Buffer *content);

/* Reads a short file, such as a sysfs attribute, without its trailing white space. */
int file_read_text(char *text, size_t size, const char *path_format, ...) PRINTF(3, 4);

/* 0 if the file is there, or why it was not found. */
int file_look_up(const char *path_format, ...) PRINTF(1, 2);
#define file_exists(...) (file_look_up(__VA_ARGS__) == 0)

/* Whether the path still names that file, which someone may have deleted or replaced. */
bool file_is_at(const struct stat *file, const char *path);

/* Lists the names in a directory in byte order, less the hidden ones. */
int file_list(Arena *arena, Strings *names, const char *path_format, ...) PRINTF(3, 4);
