/* The flags of perf stat that ours lacks. */
#include "core/base/text.h"
#include "daemon/ctl/command.h"

const char *stat_advice_for(const char *flag)
{
    static const struct {
        const char *flags, *advice;
    } lacking[] = {
        { "--topdown --td-level", "use -M EssentialTopdown or -M TopdownL2, or 'perfstatctl why'" },
        { "--all-user --all-kernel", "put :u or :k after each event" },
        { "-i --no-inherit", "children are always counted; --per-thread shows the command's own share" },
        { "-n --null", "use -e duration_time" },
        { "-v --verbose", "use --log-level debug" },
        { "--quiet", "use -o /dev/null" },
        { "-B --big-num --no-big-num", "use -x, for plain numbers" },
        { "-S --sync", "use --pre sync" },
        { "-T --transaction", "use -M transaction" },
        { "--smi-cost", "use -M smi" },
        { "-g --group", "put the events in braces, as in -e '{cycles,instructions}'" },
        { "--scale", "counts are scaled unless --no-scale is given" },
        { "--table", "--json has every run" },
        { "--metric-only", "use --json, and keep the lines that have \"metric\"" },
        { "--metric-no-group --metric-no-merge --metric-no-threshold",
          "leave it out; 'perfstatctl plan' shows the groups" },
        { "--no-merge", "name one PMU, as in -e uncore_imc_0/cas_count_read/" },
        { "--hybrid-merge --cputype --pmu-filter",
          "each core type has its own lines; choose one with -C or as in -e cpu_core/cycles/" },
        { "--per-cache --per-cluster --percore-show-thread", "use --per-core or --per-die" },
        { "--interval-clear", "use 'perfstatctl top'" },
        { "--no-csv-summary", "leave out -I, and there is only the total" },
        { "--control", "use -D and --timeout" },
        { "--bpf-counters --bpf-attr-map", "leave it out; BPF is used where it helps" },
        { "--filter --iostat -b --bpf-prog --pfm-events",
          "run perf itself, under 'perfstatctl pause --' if a daemon is running" },
    };

    for (size_t i = 0; i < ELEMENTS(lacking); i++)
        if (text_list_has(lacking[i].flags, ' ', flag) && strstr(lacking[i].flags, flag))
            return lacking[i].advice;
    return NULL;
}
