#include "core/base/log.h"

static void discard(int priority, const char *event, const char *function, const char *format, ...)
{
}

LogWriter *log_writer = discard;
