#include "config/address.h"
#include "tests/unit/fixture.h"

TestSuite(settings, .init = fixture_begin, .fini = fixture_end);

static void expect_refused(const char *json, const char *message)
{
    CLEANUP(settings_freep) Settings *settings = NULL;

    cr_expect_eq(rig_load(json, &settings), -EINVAL, "%s", json);
    expect_mention(rig.error.message, message);
}

Test(settings, comments_and_trailing_commas_are_not_content)
{
    CLEANUP(settings_freep) Settings *settings = NULL;

    cr_assert_eq(
        rig_load(
            "\xef\xbb\xbf// one\r\n{ /* two */ \"catalog\": \"/a//b/*c*/,]\", \"interval\": 0.25, /**/ }",
            &settings),
        0, "%s", rig.error.message);
    cr_expect_str_eq(settings->catalog, "/a//b/*c*/,]");
    cr_expect_eq(settings->interval, 250 * MILLISECOND);
}

Test(settings, errors_name_the_line_and_the_cause)
{
    expect_refused("{\n\"scopes\": [\n\"cpu\",\n\"sockets\"]}", "json:4: scopes: expected system, socket");
    expect_refused("{\n\"interval\": 1,\n\"interval\": 2}",
                   "json:3: the key 'interval' is already set on line 2");
    expect_refused("{\"interval\": 1,5}", "not a comma");
    expect_refused("{“interval”: 1}", "straight double quote");
    expect_refused("{\"catalog\": \"a\\u0000b\"}", "not all zero");
    expect_refused("{\"catalog\": \"a\\-b\"}", "backslash is written \\\\");
    expect_refused("{\"metrics\": [,]}", "not valid JSON");
    expect_refused("{\"metrics\": [\"a\"]", "closing bracket");
    expect_refused("{\"interval\": \"10s\",\n\"window\": \"5s\"}",
                   "json:2: window: expected at least one interval");
    expect_refused("{\n\"tls\": {\"key\": \"a\"}}", "json:2: tls: expected both");
    expect_refused("{\n\"auth\": {\"user\": \"a\"}}", "json:2: auth: expected user and password_file");
    expect_refused("{\n\"cgroups\": {\"limit\": 5}}", "json:2: cgroups: expected \"match\"");
    expect_refused("{\"define\": [{\"MetricName\": \"a\",\n\"MetricExp\": \"1\"}]}",
                   "json:2: define: unknown key 'MetricExp'");
}

Test(settings, what_is_printed_reads_back_the_same)
{
    CLEANUP(settings_freep) Settings *first = NULL, *second = NULL;

    cr_assert_eq(rig_load("{\"cpus\": [1, \"2-3\"], \"interval\": \"1m30s\", \"counter_budget\": 2, "
                          "\"events\": \"{cs,faults}\","
                          "\"define\": {\"MetricName\": \"a\", \"MetricExpr\": \"1\"}}",
                          &first),
                 0);
    CLEANUP(freep) char *text = settings_print(first);
    cr_assert_eq(rig_load(text, &second), 0, "%s", rig.error.message);
    CLEANUP(freep) char *again = settings_print(second);
    cr_expect_str_eq(again, text);
    expect_mention(text, "\"1-3\"");
    expect_mention(text, "\"window\":\t\"90s\"");
}

Test(settings, cgroup_globs_are_paths_below_the_mount)
{
    CLEANUP(settings_freep) Settings *settings = NULL;

    cr_assert_eq(rig_load("{\"cgroups\": {\"match\": \"/a,b/*//\", \"exclude\": \"/\"}}", &settings), 0);
    cr_assert_eq(settings->cgroups.match.n, 1);
    cr_expect_str_eq(settings->cgroups.match.items[0], "/a,b/*");
    cr_expect_str_eq(settings->cgroups.exclude.items[0], "/");
    cr_expect_eq(settings->cgroups.limit, 1000);

    expect_refused("{\"cgroups\": {\"match\": [\"/a\",\n\"*.service\"]}}", "json:2: cgroups: match: ");
    expect_refused("{\"cgroups\": {\"match\": \"*.service\"}}", "'/**/*.service'");
    expect_refused("{\"cgroups\": {\"exclude\": \"/sys/fs/cgroup/a\"}}", "write '/a'");
    expect_refused("{\"cgroups\": {\"limit\": 5}}", "expected \"match\"");
    expect_refused("{\"cgroups\": {\"limit\": 65537}}", "1 to 65536");
    expect_refused("{\"cgroups\": {\"events\": \"{cs\"}}", "cgroups: events: ");
    expect_refused("{\"cgroups\": [\"/a\"]}", "expected an object");
}

Test(settings, addresses_are_numeric)
{
    static const char *const good[] = { ":1", "0.0.0.0:80", "[::1]:10370", "localhost:9" };
    static const char *const bad[] = {
        "10370", "::1:80", "1.2.3:80", "host:80", "127.0.0.1:65536", "[]:1", ""
    };
    Address address;

    for (size_t i = 0; i < ELEMENTS(good); i++)
        cr_expect_eq(address_parse(&address, good[i], &rig.error), 0, "%s", good[i]);
    for (size_t i = 0; i < ELEMENTS(bad); i++)
        cr_expect_eq(address_parse(&address, bad[i], &rig.error), -EINVAL, "%s", bad[i]);
}
