/* The files of a catalog. Whatever is in them, all of its events and metrics can be asked for. */
#include "tests/fuzz/machine.h"

static const char *const files[] = {
    "catalog/x86/model/events.json",
    "catalog/x86/mapfile.csv",
    "catalog/x86/standard.json",
    "catalog/x86/vendor/sys/devices.json",
};

static void check_event(const Catalog *catalog, const CatalogEvent *event)
{
    const CatalogEvent *namesake = map_get(&catalog->events_by_name, event->name);

    while (namesake && namesake != event)
        namesake = namesake->namesake;
    require(namesake);
    require(event->name[0] && event->terms[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(parts_done) Parts parts = parts_split(data, size, ELEMENTS(files));
    CLEANUP(catalog_done) Catalog catalog = { 0 };
    PlanRequest request = { .thresholds = true, .descriptor_limit = SIZE_MAX };
    const Host *host = machine_host();

    for (size_t i = 0; i < ELEMENTS(files); i++)
        scratch_write_text(files[i], parts.texts[i]);
    int r = catalog_load(&catalog, scratch_path("catalog"), host);
    require(r == (*parts.texts[1] ? 0 : -ENOENT));

    FOR_EACH(event, catalog.events)
        check_event(&catalog, *event);
    FOR_EACH(metric, catalog.metrics) {
        require(*metric->name && *metric->formula);
        require(array_push(&catalog.arena, &request.metrics, metric->name) == 0);
    }
    machine_kernel();
    plan_unref(machine_plan(&request, &catalog));
    return 0;
}
