#pragma once

#include "exporter/writer.h"

/* Kept open, because finding them in /proc costs more than reading them. Each is -1 if it is missing. */
typedef struct ProcessFiles {
    int statm, descriptors;
} ProcessFiles;

ProcessFiles process_files_open(void);
void process_files_close(ProcessFiles *files);

/* Writes the process_* families that every Prometheus client has. */
void process_write(Writer *writer, const ProcessFiles *files, double start_time_seconds);
