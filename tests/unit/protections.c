/* Which changes of the settings and the web configuration may be taken up without anyone asking. */
#include "daemon/collector/secrets.h"
#include "tests/unit/fixture.h"

#define TLS "tls_server_config:\n  cert: x\n  key: x\n"
#define VERIFIED TLS "  client_ca: x\n  client_auth_type: RequireAndVerifyClientCert\n"
#define NAMES VERIFIED "  client_allowed_sans:\n"
#define USER(name) "  " name ": $2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW\n"
#define HEADER(name, value) "http_server_config: {headers: {" name ": \"" value "\"}}"
#define HSTS(value) HEADER("Strict-Transport-Security", value)
#define ECDHE "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"

static Guard guard;

static void end(void)
{
    guard_done(&guard);
    fixture_end();
}

TestSuite(protections, .init = fixture_begin, .fini = end);

/* Does with the files what a reload does. False if the change is held back. */
static bool take(const char *json, const char *web_config, bool is_automatic)
{
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(secrets_done) Secrets secrets = NO_SECRETS;

    fixture_write(web_config, "web.yml");
    setenv("CREDENTIALS_DIRECTORY", fixture_root, true);
    cr_assert_eq(rig_load(json, &settings), 0, "%s", rig.error.message);
    cr_assert_eq(secrets_read(&secrets, &settings->access, &rig.error), 0, "%s", rig.error.message);
    cr_assert_eq(protections_take_settings(&secrets.protections, settings), 0);

    if (is_automatic && guard_check(&guard, &secrets.protections, &rig.error) < 0)
        return false;
    guard_advance(&guard, &secrets.protections, is_automatic);
    return true;
}

static bool take_web(const char *text, bool is_automatic)
{
    return take("{\"web_config_file\": \"web.yml\"}", text, is_automatic);
}

static bool take_json(const char *text, bool is_automatic)
{
    return take(text, "", is_automatic);
}

/* The way from each to its `stricter` is open, and the way back is not. */
typedef struct Step {
    const char *weaker, *stricter;
} Step;

static void expect_one_way(const Step *step, bool (*take_text)(const char *, bool))
{
    take_text(step->weaker, false);
    cr_expect(take_text(step->stricter, true), "%s", step->stricter);
    cr_expect_not(take_text(step->weaker, true), "%s after %s", step->weaker, step->stricter);
    cr_expect(take_text(step->weaker, false));
    cr_expect(take_text(step->weaker, true));
}

Test(protections, the_web_configuration_only_tightens)
{
    static const Step steps[] = {
        { "", TLS },
        { "basic_auth_users:\n", "basic_auth_users:\n" USER("a") },
        { TLS, TLS "  client_auth_type: RequireAnyClientCert\n" },
        { TLS "  client_auth_type: RequireAnyClientCert\n", VERIFIED },
        { TLS "  client_ca: x\n  client_auth_type: VerifyClientCertIfGiven\n", VERIFIED },
        { VERIFIED, NAMES "  - a\n" },
        { VERIFIED, NAMES "    []\n" },
        { NAMES "  - a\n  - b\n", NAMES "  - b\n" },
        { TLS, TLS "  min_version: TLS13\n" },
        { TLS "  min_version: TLS10\n", TLS "  min_version: TLS11\n" },
        { TLS "  max_version: TLS12\n", TLS "  max_version: TLS13\n" },
        { TLS, TLS "  cipher_suites: [" ECDHE "]\n" },
        { TLS "  cipher_suites: [" ECDHE ", TLS_RSA_WITH_AES_128_CBC_SHA]\n",
          TLS "  cipher_suites: [" ECDHE "]\n" },
        { TLS, TLS "  curve_preferences: [CurveP384]\n" },
        { TLS "  curve_preferences: [X25519, CurveP384]\n", TLS "  curve_preferences: [CurveP384]\n" },
        { "", "http_server_config: {headers: {X-Frame-Options: deny}}" },
        { HEADER("X-Frame-Options", "sameorigin"), HEADER("X-Frame-Options", "deny") },
        { HSTS("max-age=0"), HSTS("max-age=31536000") },
        { HSTS("max-age=9; preload"), HSTS("max-age=10; preload") },
        { HSTS("max-age=9"), HSTS("max-age=9; includeSubDomains") },
        { "", "rate_limit: {interval: 1s, burst: 5}" },
        { "rate_limit: {interval: 1s, burst: 6}", "rate_limit: {interval: 1s, burst: 5}" },
    };

    for (size_t i = 0; i < ELEMENTS(steps); i++)
        expect_one_way(&steps[i], take_web);
}

Test(protections, a_header_that_is_not_plainly_tighter_is_held_back)
{
    static const Step steps[] = {
        { HEADER("Content-Security-Policy", "default-src *"),
          HEADER("Content-Security-Policy", "default-src 'self'") },
        { HEADER("X-XSS-Protection", "0"), HEADER("X-XSS-Protection", "1") },
        { HSTS("max-age=-1"), HSTS("max-age=9") },
        { HSTS("max-age=10; max-age=0"), HSTS("max-age=9") },
        { HSTS("max-age=10"), HSTS("max-age=9; includeSubDomains") },
    };

    for (size_t i = 0; i < ELEMENTS(steps); i++) {
        take_web(steps[i].stricter, false);
        cr_expect_not(take_web(steps[i].weaker, true), "%s", steps[i].weaker);
    }
}

Test(protections, a_main_file_that_was_empty_may_bring_its_address)
{
    take_json("", false);
    cr_expect(take_json("{\"listen\": \":1\"}", true));
    cr_expect_not(take_json("{\"listen\": \":2\"}", true));
}

Test(protections, the_settings_only_tighten)
{
    static const Step steps[] = {
        { "{\"listen\": \":1\"}", "{}" },
        { "{\"listen\": \":1\"}", "{\"listen\": \"0.0.0.0:1\"}" },
        { "{\"listen\": \"0.0.0.0:1\"}", "{\"listen\": \"192.0.2.1:1\"}" },
        { "{\"listen\": \"[::]:1\"}", "{\"listen\": \"[2001:db8::1]:1\"}" },
        { "{\"listen\": \"192.0.2.1:1\"}", "{\"listen\": [\"127.0.0.2:2\", \"[::1]:3\"]}" },
        { "{\"listen\": [\":1\", \":2\"]}", "{\"listen\": \":1\"}" },
        { "{}", "{\"listen\": []}" },
        { "{}", "{\"bus\": \"session\"}" },
        { "{\"bus\": \"session\"}", "{\"bus\": \"none\"}" },
        { "{}", "{\"auth\": {\"token_file\": \"token\"}}" },
        { "{\"tls\": {\"certificate\": \"token\", \"key\": \"token\"}}",
          "{\"tls\": {\"certificate\": \"token\", \"key\": \"token\", \"client_ca\": \"token\"}}" },
    };

    fixture_write("x", "token");
    for (size_t i = 0; i < ELEMENTS(steps); i++)
        expect_one_way(&steps[i], take_json);
}

Test(protections, users_come_and_go)
{
    take_web("basic_auth_users:\n" USER("a"), false);
    cr_expect(take_web("basic_auth_users:\n" USER("a") USER("b"), true));
    cr_expect(take_web("basic_auth_users:\n" USER("c"), true));
}

Test(protections, a_file_that_was_cut_short_is_followed_back_and_no_further)
{
    take_web(NAMES "  - a\n  - b\n  - c\n", false);
    cr_expect(take_web(NAMES "  - a\n  - b\n", true));
    cr_expect(take_web(NAMES "  - a\n", true));
    cr_expect_not(take_web(NAMES, true));
    cr_expect_not(take_web(NAMES "  - a\n  - b\n  - c\n  - d\n", true));
    cr_expect(take_web(NAMES "  - a\n  - b\n  - c\n", true));

    cr_expect(take_web(NAMES "  - a\n  - c\n", true));
    cr_expect_not(take_web(NAMES "  - a\n  - b\n  - c\n", true), "b was taken out on purpose");
}

Test(protections, a_drop_in_that_widens_may_return)
{
    fixture_write("{\"listen\": \":1\"}", "conf.d/a.json");
    take_json("{}", false);
    fixture_write("", "conf.d/a.json");
    cr_expect(take_json("{}", true));
    fixture_write("{\"listen\": \":1\"}", "conf.d/a.json");
    cr_expect(take_json("{}", true));
}

Test(protections, what_came_while_another_file_went_is_protected_too)
{
    fixture_write("{}", "conf.d/a.json");
    take_json("{}", false);
    fixture_write("", "conf.d/a.json");
    cr_expect(take_json("{\"bus\": \"none\"}", true));
    cr_expect_not(take_json("{}", true));
}

Test(protections, a_lost_drop_in_brings_back_no_old_token)
{
    const char *main_file = "{\"auth\": {\"token_file\": \"old\"}}";

    fixture_write("x", "old");
    fixture_write("y", "new");
    take_json(main_file, false);
    fixture_write("{\"auth\": {\"token_file\": \"new\"}}", "conf.d/a.json");
    cr_expect(take_json(main_file, true));
    fixture_write("", "conf.d/a.json");
    cr_expect_not(take_json(main_file, true));
}
