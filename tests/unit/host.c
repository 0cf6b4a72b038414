#include "tests/unit/fixture.h"

TestSuite(host, .init = fixture_begin, .fini = fixture_end);

Test(host, cpu_lists_round_trip_and_refuse_nonsense)
{
    static const char *const bad[] = { "1-", "3-1", "1,,2", "a", "0,", "-1", "8192", "1 2" };
    CLEANUP(buffer_done) Buffer text = { 0 };
    CpuSet set;

    cr_assert_eq(cpu_set_parse(&set, "8, 0-3,63-65,8191\n"), 0);
    cpu_set_print(&set, &text);
    cr_expect_str_eq(buffer_text(&text), "0-3,8,63-65,8191");
    for (size_t i = 0; i < ELEMENTS(bad); i++)
        cr_expect_eq(cpu_set_parse(&set, bad[i]), -EINVAL, "%s", bad[i]);
}

Test(host, a_gap_or_an_isolated_cpu_does_not_shift_numbers)
{
    fixture_write("0,2-7", "sys/devices/system/cpu/online");
    fixture_write("3", "sys/devices/system/cpu/isolated");
    fixture_write("6", "sys/devices/system/cpu/nohz_full");
    rig_apply("{\"events\": \"r1\"}");
    rig_run(1);
    cr_expect_eq(model_count_open(), 5);
    cr_expect_eq(rig_total("r1", SCOPE_CPU, 7).count, model_rate(1, 7));
    cr_expect(isnan(rig_total("r1", SCOPE_CPU, 3).count));
    expect_mention(engine_plan(rig.engine)->notes.items[0], "CPUs 3,6 are isolated");
}

Test(host, cores_that_share_an_id_but_no_threads_stay_apart)
{
    CLEANUP(host_freep) Host *host = NULL;

    fixture_write("4", "sys/devices/system/cpu/cpu4/topology/thread_siblings_list");
    cr_assert_eq(host_read(&host, fixture_root, NULL, &rig.error), 0);
    cr_expect(!cpu_same_core(&host->topology.cpus.items[0], &host->topology.cpus.items[4]));
    cr_expect(cpu_same_core(&host->topology.cpus.items[1], &host->topology.cpus.items[5]));
}

static void write_in_each_cpu(const char *file, const char *const texts[4])
{
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++)
        fixture_write(texts[cpu % 4], "sys/devices/system/cpu/cpu%d/topology/%s", cpu, file);
}

Test(host, without_ids_the_lists_of_siblings_give_sockets_and_cores)
{
    CLEANUP(host_freep) Host *host = NULL;
    const char *const missing[] = { "-1", "-1", "-1", "-1" };

    write_in_each_cpu("physical_package_id", missing);
    write_in_each_cpu("core_id", missing);
    write_in_each_cpu("core_siblings_list", (const char *[]){ "0-1,4-5", "0-1,4-5", "2-3,6-7", "2-3,6-7" });
    cr_assert_eq(host_read(&host, fixture_root, NULL, &rig.error), 0);
    FOR_EACH(cpu, host->topology.cpus) {
        cr_expect_eq(cpu->socket, cpu->number / 2 % 2);
        cr_expect_eq(cpu->core, cpu->number % 4);
    }
    cr_expect(host->topology.smt_on);
}

Test(host, a_cpu_that_several_nodes_claim_is_in_the_lowest)
{
    CLEANUP(host_freep) Host *host = NULL;

    fixture_write("00000000,00000033", "sys/devices/system/node/node2/cpumap");
    fixture_write("ff\n", "sys/devices/system/node/node10/cpumap");
    cr_assert_eq(host_read(&host, fixture_root, NULL, &rig.error), 0);
    FOR_EACH(cpu, host->topology.cpus)
        cr_expect_eq(cpu->node, cpu->socket == 0 ? 2 : 10);
}

static void expect_identity(const char *cpuinfo, const char *id)
{
    CpuIdentity identity;

    fixture_write(cpuinfo, "proc/cpuinfo");
    cpu_identity_read(&identity, &(Sysfs){ .root = fixture_root }, 0, NULL);
    cr_expect_str_eq(identity.id, id);
}

Test(host, each_architecture_has_its_identity)
{
    fixture_write("0x00000000410fd0c1\n", "sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
    fixture_write("Manufacturer:         IBM             \nType:                 3931\n"
                  "Model:                704              A01             \n",
                  "proc/sysinfo");
    fixture_write("CPU-MF: Counter facility: version=3.7 authorization=002f\n", "proc/service_levels");

    expect_identity(
        "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel name\t: X\nmodel\t\t: 143\nstepping\t: 11\n",
        "GenuineIntel-6-8F-B");
    expect_identity("processor\t: 0\nCPU implementer\t: 0x41\n", "0x00000000410fd0c1");
    expect_identity("cpu\t\t: POWER9\nrevision\t: 2.2 (pvr 004e 1202)\n", "0x004e1202");
    expect_identity("vendor_id       : IBM/S390\n", "IBM,3931,704,A01,3.7,002f");
    expect_identity("mvendorid\t: 0x489\nmarchid\t\t: 0x8000000000000007\nmimpid\t\t: 0x4210427\n",
                    "0x489-0x8000000000000007-0x4210427");
}

Test(host, ids_match_patterns_by_the_mapfiles_rules)
{
    cr_expect(cpu_id_match("GenuineIntel-6-55-4", "GenuineIntel-6-55-[01234]"));
    cr_expect(!cpu_id_match("GenuineIntel-6-55-7", "GenuineIntel-6-55-[01234]"));
    cr_expect(cpu_id_match("AuthenticAMD-23-1-2", "AuthenticAMD-23-([12][0-9A-F]|[0-9A-F])"));
    cr_expect(!cpu_id_match("GenuineIntel-6-8F-8", "GenuineIntel-6-8"));
    cr_expect(cpu_id_match("0x00000000413fd0c1", "0x00000000410fd0c0"));
    cr_expect(!cpu_id_match("0x00000000410fd0c1", "0x00000000411fd0c0"));
    cr_expect(cpu_id_match("0x004e1202", "0x004e[[:xdigit:]]{4}"));
}

Test(host, a_pattern_that_could_exhaust_libc_matches_nothing)
{
    cr_expect(cpu_id_match("IBM,3931,704", "^IBM.393[12](,[0-9]{1,3})?.*$"));
    cr_expect(cpu_id_match("a]+", "a[]*+{][+]"));
    cr_expect(!cpu_id_match("aaaa", "(a{2}){2}"));
    cr_expect(!cpu_id_match("aaaa", "a++"));
    cr_expect(!cpu_id_match("aaaa", "a{1,65}"));
    cr_expect(!cpu_id_match("aa", "(a)\\1"));
}

Test(host, the_longest_cpu_list_is_read_whole)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    CpuSet written = { 0 }, read;

    for (int cpu = 0; cpu < CPU_LIMIT; cpu++)
        if (cpu % 3 != 2)
            cpu_set_add(&written, cpu);
    cpu_set_print(&written, &text);
    fixture_write(buffer_text(&text), "list");
    cr_expect(sysfs_read_cpus(&(Sysfs){ .root = fixture_root }, &read, "/list") == 0 &&
              cpu_set_equal(&read, &written));
}

Test(host, a_pmu_pattern_covers_numbered_instances)
{
    static const struct {
        const char *name, *pattern;
        bool matches;
    } cases[] = {
        { "uncore_imc_10", "imc", true },
        { "uncore_imc_free_running_0", "uncore_imc", false },
        { "uncore_cha_12", "cha_1", false },
        { "uncore_cha_1", "uncore_cha_*", true },
        { "ali_drw_21a00", "ali_drw", true },
        { "imx8_ddr0", "imx8_ddr", true },
        { "hisi_sccl3_ddrc1", "hisi_sccl,ddrc", true },
        { "hisi_sccl3_hha1", "hisi_sccl,ddrc", false },
        { "cpum_cf", "cpu", false },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++)
        cr_expect_eq(pmu_matches(&(Pmu){ .name = cases[i].name }, cases[i].pattern), cases[i].matches, "%s",
                     cases[i].name);
}
