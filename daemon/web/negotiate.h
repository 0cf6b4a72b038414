#pragma once

#include "exporter/prometheus.h"

/* From a request's Accept and Accept-Encoding headers, which may be NULL. */
Format negotiate_format(const char *accept);
bool negotiate_gzip(const char *accept_encoding);
