/* For a build without libzstd, in which no Inflater ever exists. */
#include "core/record/inflate.h"

int inflater_new(Inflater **out, Error *error)
{
    return error_set(
        error, -ENOTSUP,
        "compressed recordings (perf record -z) are not supported by this build, which lacks libzstd");
}

void inflater_free(Inflater *inflater)
{
}

void inflater_feed(Inflater *inflater, const void *piece, size_t size)
{
}

int inflater_next(Inflater *inflater, const RecordHeader **record, Error *error)
{
    return 0;
}

bool inflater_is_inside_record(const Inflater *inflater)
{
    return false;
}
