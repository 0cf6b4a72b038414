/* A saved state without its header, taken as one of each version. An engine that accepts one must go on
 * counting, and save one that is accepted. */
#include <xxhash.h>

#include "core/base/duration.h"
#include "core/base/hash.h"
#include "core/source/cgroups/source.h"
#include "core/source/list.h"
#include "core/source/tasks/watches.h"
#include "tests/fuzz/machine.h"
#include "tests/rigs/saved_state.h"

/* The daemon goes on with what it has, even after a failure. Takes both sources. */
static void check_round_trip(Source *first, Source *second, const void *state, size_t size)
{
    CLEANUP(sources_done) Sources one = { 0 }, other = { 0 };
    CLEANUP(buffer_done) Buffer saved = { 0 }, again = { 0 };
    Error error = { "" };

    require(sources_add(&one, first) == 0 && sources_add(&other, second) == 0);
    require(restore_sources(&one, state, size, &error) != -ENOMEM);
    require(sources_save(&one, 1, &saved) == 0 &&
            restore_sources(&other, saved.data, saved.length, &error) == 0);
    require(sources_save(&other, 1, &again) == 0);
    require(again.length == saved.length && memcmp(again.data, saved.data, saved.length) == 0);
}

static void go_on(Engine *engine, Kernel *kernel, Buffer *saved)
{
    const char *events = "{r1,r2},cs";
    PlanRequest request = { .events = { &events, 1, 1 }, .descriptor_limit = SIZE_MAX };
    CLEANUP(plan_unrefp) Plan *plan = machine_plan(&request, &(Catalog){ 0 });
    CLEANUP(frame_unrefp)
    Frame *frame = frame_new(&(FrameRequest){ .length = WHOLE_WINDOW, .scopes = ALL_SCOPES, .totals = true });

    require(plan &&
            engine_apply(engine, plan, &(MeterOptions){ .interval = SECOND, .window = SECOND }, false) == 0);
    kernel->sleep(kernel, SECOND);
    engine_sample(engine);
    require(frame && engine_report(engine, frame) == 0 && save_engine(engine, 2, saved) == 0);
}

static void check_engine(const void *state, size_t size, Kernel *kernel)
{
    CLEANUP(engine_freep) Engine *first = engine_new(kernel), *second = engine_new(kernel);
    CLEANUP(buffer_done) Buffer saved = { 0 };
    int fds[] = { 1, 2, 3, 4 }, taken = 0;
    Error error = { "" };

    require(first && second);
    int r = restore_engine(first, state, size, fds, ELEMENTS(fds), &error);
    for (size_t i = 0; i < ELEMENTS(fds); i++)
        taken += fds[i] < 0;
    require(taken == MAX(r, 0));
    if (refused(r, &error))
        return;
    go_on(first, kernel, &saved);
    require(restore_engine(second, saved.data, saved.length, fds, 0, &error) == 0);
}

static void check_version(uint64_t version, const uint8_t *data, size_t size)
{
    StateHeader header = { .version = version, .sequence = 1, .size = sizeof(header) + size };
    CLEANUP(freep) char *state = malloc(sizeof(header) + size);
    Kernel *kernel = machine_kernel();
    Error error = { "" };
    uint64_t sequence;

    require(state);
    memcpy(header.magic, "perfstat", WORD);
    header.checksum = version == 1 ? hash_bytes(data, size) : XXH3_64bits(data, size);
    memcpy(mempcpy(state, &header, sizeof(header)), data, size);

    /* A state of version 1 is converted when it is opened, which may find it damaged. */
    int r = check_state(state, header.size, &sequence, &error);
    require(r == 0 || (version == 1 && refused(r, &error)));
    require(refused(check_state(state, header.size - 1, &sequence, &error), &error));

    check_engine(state, header.size, kernel);
    check_round_trip(cgroups_source_new(kernel, NULL), cgroups_source_new(kernel, NULL), state, header.size);
    check_round_trip(&watches_new(kernel)->source, &watches_new(kernel)->source, state, header.size);
    check_round_trip(ibs_source_new(), ibs_source_new(), state, header.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Error error = { "" };
    uint64_t sequence;

    refused(check_state(data, size, &sequence, &error), &error);
    for (uint64_t version = 1; version <= STATE_VERSION; version++)
        check_version(version, data, size);
    return 0;
}
