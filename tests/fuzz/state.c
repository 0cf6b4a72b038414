/* A saved state without its header. An engine that accepts one must go on counting, and save one that is
 * accepted. */
#include "core/meter/state.h"

#include "core/base/duration.h"
#include "core/base/hash.h"
#include "core/source/cgroups/cgroups.h"
#include "core/source/ibs/sampler.h"
#include "tests/fuzz/machine.h"

static void check_cgroups(WordReader reader, Kernel *kernel)
{
    CLEANUP(buffer_done) Buffer saved = { 0 }, again = { 0 };
    Cgroups *first, *second;

    /* The daemon goes on with what it has, even after a failure. */
    require(cgroups_new(&first, kernel) == 0 && cgroups_new(&second, kernel) == 0);
    require(cgroups_restore(first, &reader) != -ENOMEM);
    cgroups_link(first);
    cgroups_save(first, &saved);
    if (saved.length > 0) {
        require(cgroups_restore(second, &(WordReader){ saved.data, saved.data + saved.length, false }) == 0);
        cgroups_save(second, &again);
        require(again.length == saved.length && memcmp(again.data, saved.data, saved.length) == 0);
    }
    cgroups_free(first);
    cgroups_free(second);
}

static void check_ibs(WordReader reader)
{
    CLEANUP(ibs_sampler_done) IbsSampler first = { 0 }, second = { 0 };
    CLEANUP(buffer_done) Buffer saved = { 0 }, again = { 0 };

    require(ibs_sampler_restore(&first, &reader) != -ENOMEM);
    ibs_sampler_save(&first, &saved);
    if (saved.length > 0) {
        require(ibs_sampler_restore(&second, &(WordReader){ saved.data, saved.data + saved.length, false }) ==
                0);
        ibs_sampler_save(&second, &again);
        require(again.length == saved.length && memcmp(again.data, saved.data, saved.length) == 0);
    }
}

static void go_on(Engine *engine, Kernel *kernel, Buffer *saved)
{
    const char *events = "{r1,r2},cs";
    PlanRequest request = { .events = { &events, 1, 1 }, .descriptor_limit = SIZE_MAX };
    Plan *plan = machine_plan(&request, &(Catalog){ 0 });

    require(plan &&
            engine_apply(engine, plan, &(EngineOptions){ .interval = SECOND, .window = SECOND }) == 0);
    kernel->sleep(kernel, SECOND);
    engine_sample(engine);
    require(engine_snapshot(engine, ALL_SCOPES) && engine_save(engine, 2, saved) == 0);
}

static void check_engine(const void *state, size_t size, Kernel *kernel)
{
    CLEANUP(engine_freep) Engine *first = engine_new(kernel), *second = engine_new(kernel);
    CLEANUP(buffer_done) Buffer saved = { 0 };
    int fds[] = { 1, 2, 3, 4 }, taken = 0;
    Error error = { "" };

    require(first && second);
    int r = engine_restore(first, state, size, fds, ELEMENTS(fds), &error);
    for (size_t i = 0; i < ELEMENTS(fds); i++)
        taken += fds[i] < 0;
    require(taken == MAX(r, 0));
    if (refused(r, &error))
        return;
    go_on(first, kernel, &saved);
    require(engine_restore(second, saved.data, saved.length, fds, 0, &error) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t header[] = { 0, 1, 1, 0, hash_bytes(data, size) }, sequence;
    size_t whole = header[3] = sizeof(header) + size;
    CLEANUP(freep) char *state = malloc(whole);
    Kernel *kernel = machine_kernel();
    Error error = { "" };

    refused(state_check(data, size, &sequence, &error), &error);

    require(state);
    memcpy(header, "perfstat", WORD);
    memcpy(mempcpy(state, header, sizeof(header)), data, size);
    require(state_check(state, whole, &sequence, &error) == 0);
    require(refused(state_check(state, whole - 1, &sequence, &error), &error));

    check_engine(state, whole, kernel);
    check_cgroups(state_open_annex(state, "cgroups"), kernel);
    check_ibs(state_open_annex(state, "ibs"));
    return 0;
}
