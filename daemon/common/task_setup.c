#include "daemon/common/task_setup.h"

int task_setup_build(Setup *setup, const Machine *machine, const Settings *settings, const Strings *metrics,
                     Prober *prober, Error *error)
{
    PlanRequest request = settings_request(settings);

    request.for_tasks = true;
    request.cgroups.wanted = false;
    request.tracepoint_table = TRACEPOINT_TABLE;
    if (metrics->n > 0) {
        request.metrics = *metrics;
        request.events = (Strings){ 0 };
        request.only_named = true;
    }

    int r = plan_build(&setup->plan, &request, machine->host, &machine->catalog, prober, error);
    if (r >= 0 && machine->catalog_advice.message[0])
        r = strings_add(&setup->plan->arena, &setup->plan->notes, machine->catalog_advice.message);
    if (r >= 0)
        r = series_names_build(&setup->series, setup->plan, error);
    return setup_check_shortage(r, error);
}
