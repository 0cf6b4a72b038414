"""The YAML of a web configuration: merge keys and empty values as Prometheus reads them, and hostile files."""
import ssl

import pytest
from harness import wait_for
from harness.certificates import Certificate
from harness.daemon import connect, get
from harness.prometheus import promtool

HASH = "$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW"
PAIR = "cert_file: server.pem, key_file: server.key"
CLIENTS = f"{PAIR}, client_auth_type: RequireAndVerifyClientCert, client_ca_file: ca.pem"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = Certificate(tmp_path_factory.mktemp("yaml"), "ca")
    authority.issue("server")
    return authority


@pytest.fixture
def file(authority):
    return authority.folder / "web.yml"


def check(build, file, status, **options):
    return build.run("perfstatd", "--config", "/dev/null", "--check", "-M", "", "--web.config.file", file,
                     status=status, **options)


def tls(entries):
    return f"tls_server_config: {{{entries}}}"


# A file that is missing is refused, so the verdict tells which value has won.
@pytest.mark.parametrize("text", [
    tls(f"<<: {{{PAIR}}}"), tls(f"<<: [&a {{{PAIR}}}, *a]"), tls(f"<<: {{<<: {{{PAIR}}}}}, <<: {{}}"), tls("<<: []"),
    tls(f"<<: {{cert_file: missing}}, {PAIR}"), tls(f"{PAIR}, <<: {{cert_file: missing}}"),
    tls(f"<<: [{{{PAIR}}}, {{key_file: missing}}]"), tls(f"<<: [{{key_file: missing}}, {{{PAIR}}}]"),
    tls(f"<<: {{{PAIR}}}, key_file: null"), tls(f"'<<': {{{PAIR}}}"), tls("<<: text"), tls("<<: null"),
    tls(f"<<: [[{{{PAIR}}}]]"), tls("<<: {unknown: 1}"), tls(f"<<: {{{PAIR}, {PAIR}}}"), "&a {<<: *a}",
    "<<: {tls_server_config: {cert_file: server.pem}}\n" + tls("key_file: server.key"),
    "<<: {tls_server_config: {cert_file: missing}}\ntls_server_config:",
    f"basic_auth_users: {{<<: {{a: &h '{HASH}'}}, b: *h}}", f"basic_auth_users: {{<<: {{a: &h '{HASH}'}}, a: *h}}",
    "basic_auth_users: ''", "basic_auth_users: []", "basic_auth_users: {}", "basic_auth_users: {a: }", "''",
    "tls_server_config: ''", tls(""), tls("cert_file: '', key_file: '', client_auth_type: ''"),
    tls(f"{PAIR}, min_version: ''"), tls(f"{PAIR}, cipher_suites: ''"), tls(f"{PAIR}, cipher_suites: []"),
    tls(f"{PAIR}, curve_preferences: []"), tls(f"{PAIR}, client_ca_file: ''"),
    "http_server_config: {headers: {X-Frame-Options: ''}}", "http_server_config: {http2: ''}",
    "http_server_config: {headers: {X-Frame-Options: }}", "http_server_config: {headers: {X-XSS-Protection: }}"],
    ids=repr)
def test_a_file_is_valid_if_promtool_says_so(build, file, text):
    file.write_text(text)
    is_valid = promtool("check", "web-config", file)[0] == 0
    check(build, file, 0 if is_valid else 2)


def test_merged_keys_are_in_force(start, authority, file):
    file.write_text(f"tls_server_config:\n  <<: {{{PAIR}, max_version: TLS13}}\n  max_version: TLS12\n"
                    "<<: {http_server_config: {headers: {X-Frame-Options: deny}}}\n")
    daemon = start(web_config_file=file, context=authority.context(), metrics=[])
    with connect(daemon.address, daemon.context) as connection:
        connection.connect()
        assert connection.sock.version() == "TLSv1.2"
    assert daemon.get("/metrics").getheader("X-Frame-Options") == "deny"


@pytest.mark.parametrize("names", ["[]", "[null]", "['']"])
def test_a_list_without_names_admits_nobody(start, authority, file, names):
    context = authority.context(authority.issue("client", "clientAuth", names="DNS:null"))
    file.write_text(tls(f"{CLIENTS}, client_allowed_sans: null"))
    daemon = start(web_config_file=file, context=context, metrics=[])
    file.write_text(tls(f"{CLIENTS}, client_allowed_sans: {names}"))
    daemon.reload_files()
    with pytest.raises((ssl.SSLError, ConnectionError)):
        get(daemon.address, "/metrics", context=context)
    wait_for("the cause in the log", lambda: "no name that is in client_allowed_sans" in daemon.log)


@pytest.mark.parametrize("text, message", [
    (tls(f"{CLIENTS}, client_allowed_sans: ''"), "expected a list"),
    (tls(f"{PAIR}, client_allowed_sans: []"), "needs a client_auth_type"),
    (f"---\n---\n---\nbasic_auth_users: {{a: '{HASH}'}}", "a second document")], ids=range(3))
def test_what_looks_like_a_protection_is_not_passed_over(build, file, text, message):
    file.write_text(text)
    assert message in check(build, file, 2).stderr


def doubling_merges(n):
    return "<<: [&a0 {}, " + ", ".join(f"&a{i + 1} {{<<: [*a{i}, *a{i}]}}" for i in range(n)) + "]"


HOSTILE = {
    "anchors": (lambda: "".join(f"- &a{n} x\n" for n in range(40000)), "more than 1000 anchors"),
    "brackets": (lambda: "[" * 1000000, "nested more than 64 deep"),
    "dashes": (lambda: "- " * 500000, "nested more than 64 deep"),
    "items": (lambda: "[" + "a," * 500000 + "]", "more than 50000 keys"),
    "documents": (lambda: "---\n" * 250000, "more than 50000 keys"),
    "directives": (lambda: "".join(f"%TAG !{n}! x\n" for n in range(60000)) + "---\n", "%TAG is not supported"),
    "merges": (lambda: doubling_merges(28), "with its aliases written out"),
    "long alias": (lambda: tls(f"client_allowed_sans: [&a {'x' * 900000}{', *a' * 999}]"), "aliases written out"),
    "size": (lambda: "#" * 2000000, "larger than 1 MiB")}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_file_is_refused_within_100_mb(build, file, kind):
    make, message = HOSTILE[kind]
    file.write_text(make())
    assert message in check(build, file, 2, under=build.cap(95)).stderr
