#pragma once

#include "exporter/writer.h"

/* Writes the process_* families that every Prometheus client has. */
void process_write(Writer *writer, double start_time_seconds);
