"""--web.config.file, bcrypt, and certificates that are renewed or have expired."""
import base64
import contextlib
import shutil
import socket
import ssl
import time

import pytest
import yaml
from harness import wait_for
from harness.certificates import Certificate
from harness.daemon import ask, connect, get
from harness.prometheus import promtool
from pytest import approx

# Of "secret", at the costs 4 and 12.
HASH = "$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW"
SLOW_HASH = "$2b$12$abcdefghijklmnopqrstuuT1Iwu6o8Wx7BoOyIMHfgVJq6JO/IJhW"
TLS = {"cert_file": "server.pem", "key_file": "server.key"}


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


@pytest.fixture
def authority(tmp_path):
    authority = Certificate(tmp_path, "ca")
    authority.issue("server")
    return authority


@pytest.fixture
def write(tmp_path):
    """Writes a file that promtool accepts too."""

    def write(**sections):
        (tmp_path / "web.yml").write_text(yaml.safe_dump(sections))
        status, output = promtool("check", "web-config", tmp_path / "web.yml")
        assert status == 0 or "rate_limit" in sections, output  # which Prometheus 2.42 does not know
        return f"--web.config.file={tmp_path}/web.yml"

    return write


def is_served(daemon, context):
    try:
        return get(daemon.address, "/metrics", context=context).status == 200
    except (ssl.SSLError, ConnectionError):
        return False


def test_tls_users_and_headers(start, write, authority):
    headers = {"X-Frame-Options": "deny", "Strict-Transport-Security": "max-age=60"}
    flag = write(tls_server_config=TLS, basic_auth_users={"prometheus": HASH, "other": HASH},
                 http_server_config={"http2": False, "headers": headers})
    daemon = start(flag, context=authority.context(), headers=basic("prometheus", "secret"))
    for credentials, status in (basic("other", "secret"), 200), (basic("other", "wrong"), 401), ({}, 401), \
            (basic("nobody", "secret"), 401), (basic("other", HASH), 401), (basic("other", "secret"), 200):
        response = daemon.get("/metrics", credentials)
        assert response.status == status and {name: response.getheader(name) for name in headers} == headers
    expiry = daemon.scrape().value("perfstatd_tls_certificate_expiry_timestamp_seconds")
    assert expiry == approx(time.time() + 2 * 86400, abs=600)


@pytest.mark.parametrize("kind, served", [
    ("RequestClientCert", {"none", "foreign", "good"}), ("RequireAnyClientCert", {"foreign", "good"}),
    ("VerifyClientCertIfGiven", {"none", "good"}), ("RequireAndVerifyClientCert", {"good"})])
@pytest.mark.parametrize("version", ["TLS12", "TLS13"])
def test_each_kind_of_client_authentication(start, write, authority, tmp_path, kind, served, version):
    clients = {"none": None, "good": authority.issue("good", "clientAuth"),
               "foreign": Certificate(tmp_path, "other").issue("foreign", "clientAuth")}
    flag = write(tls_server_config={**TLS, "client_auth_type": kind, "client_ca_file": "ca.pem",
                                    "max_version": version})
    daemon = start(flag, context=authority.context(clients["good"]))
    assert {name for name, client in clients.items() if is_served(daemon, authority.context(client))} == served


def test_only_clients_with_an_allowed_name_and_certificates_in_the_file_itself(start, authority, tmp_path):
    names = ["DNS:prom.test", "IP:10.0.0.1", "URI:spiffe://test/prom", "email:p@test", "DNS:x.prom.test", "IP:10.0.0.2"]
    contexts = [authority.context(authority.issue(f"c{n}", "clientAuth", names=name)) for n, name in enumerate(names)]
    inline = {key: (tmp_path / name).read_text() for key,
              name in dict(cert="server.pem", key="server.key", client_ca="ca.pem").items()}
    (tmp_path / "web.yml").write_text(yaml.safe_dump({"tls_server_config": {
        **inline, "client_auth_type": "VerifyClientCertIfGiven",
        "client_allowed_sans": [x.split(":", 1)[1] for x in names[:4]]}}))
    daemon = start(web_config_file=tmp_path / "web.yml", context=contexts[0])
    assert [is_served(daemon, context) for context in [*contexts, authority.context()]] == [True] * 4 + [False] * 3


def test_versions_suites_and_curves(start, write, authority):
    def old(cipher, curve="secp384r1"):
        context = authority.context()
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(cipher), context.set_ecdh_curve(curve)
        return context

    suites = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"]
    daemon = start(write(tls_server_config={**TLS, "cipher_suites": suites, "curve_preferences": ["CurveP256"]}),
                   context=authority.context())
    assert is_served(daemon, old("ALL", "prime256v1")) and not is_served(daemon, old("ALL"))
    assert not is_served(daemon, old("ECDHE-ECDSA-AES128-GCM-SHA256", "prime256v1"))
    daemon = start(write(tls_server_config={**TLS, "min_version": "TLS13"}), context=authority.context())
    assert not is_served(daemon, old("ALL", "prime256v1"))


def test_the_rate_limit(start, write):
    daemon = start(write(), metrics=[])
    write(rate_limit={"interval": "1h", "burst": 3})
    daemon.reload_files()
    assert [daemon.get(path).status for path in ["/metrics"] * 4 + ["/healthz"]] == [200, 200, 200, 429, 200]


def test_a_strangers_passwords_hold_up_no_scraper(start, write):
    daemon = start(write(basic_auth_users={"old": HASH, "new": HASH, "slow": SLOW_HASH}),
                   headers=basic("old", "secret"))
    host, port = daemon.address.split(":")
    with contextlib.ExitStack() as stack:
        flood = [stack.enter_context(socket.create_connection((host, port), source_address=("127.0.0.2", 0)))
                 for _ in range(100)]
        for n, stranger in enumerate(flood):
            guess = basic("slow", n)["Authorization"]
            stranger.sendall(f"GET /metrics HTTP/1.0\r\nAuthorization: {guess}\r\n\r\n".encode())
        assert flood[0].recv(12).endswith(b"401")
        assert [daemon.get("/metrics", basic(user, "secret")).status for user in ("old", "new")] == [200, 200]
        with pytest.raises(BlockingIOError):  # they were answered first
            flood[-1].recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("text, message", [
    ("tls_server_config:\n  cert_file: server.pem\n  keyfile: x\n",
     ":3: keyfile: unknown key; did you mean 'key_file'?"),
    ("tls_server_config:\n  min_version: TLS13\n", "min_version needs both cert_file and key_file"),
    ("tls_server_config: {cert_file: server.pem, key_file: server.key, client_ca_file: ca.pem}",
     "needs a client_auth_type"),
    ("tls_server_config: {cert_file: server.pem, key_file: server.key, client_auth_type: RequireAndVerifyClientCert}",
     "needs client_ca_file"),
    ("tls_server_config: {cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]}", "cipher_suites: the suite"),
    ("basic_auth_users:\n  me: secret\n", ":2: me: the password of 'me' is not a bcrypt hash"),
    (f"basic_auth_users:\n  me: {HASH.replace('$04$', '$31$')}\n", "has the cost 31; expected 4 to 15"),
    (f"basic_auth_users:\n  me: {HASH}\nbasic_auth_users:\n", ":3: basic_auth_users: it is already set on line 1"),
    (f"---\n---\nbasic_auth_users:\n  me: {HASH}\n", "a second document"),
    ("basic_auth_users:\n\tme: x\n", ":2: this is not YAML"),
    ("http_server_config: {headers: {Server: x}}", "Server: unknown key")],
    ids=range(11))
def test_what_cannot_be_honoured_is_named(build, authority, tmp_path, text, message):
    (tmp_path / "web.yml").write_text(text)
    result = build.run("perfstatd", "--config", "/dev/null", "--check", "--web.config.file", tmp_path / "web.yml",
                       status=2)
    assert message in result.stderr


@pytest.mark.parametrize("line", [HASH, f"me:{HASH}"])
def test_a_hash_in_the_password_file_is_not_the_password(start, tmp_path, line):
    (tmp_path / "password").write_text(f"{line}\n")
    daemon = start(auth={"user": "me", "password_file": tmp_path / "password"}, headers=basic("me", "secret"))
    assert daemon.get("/metrics", basic("me", line)).status == 401


def test_a_renewed_certificate_is_served_without_a_signal(start, authority, tmp_path):
    def served():
        with connect(daemon.address, authority.context()) as connection:
            ask(connection, "/healthz")
            return connection.sock.getpeercert()["subject"][0][0][1]

    server, renewed = authority.issue("server"), authority.issue("renewed")
    daemon = start(tls=server.setting(), context=authority.context(), metrics=["page_faults_per_second"])
    daemon.configure(events=["cs"])
    shutil.copy(renewed.path, server.path)
    wait_for("the fault", lambda: daemon.scrape().value("perfstatd_state", state="degraded"))
    assert served() == "server" and "the old ones stay" in daemon.get("/").text
    shutil.copy(renewed.key, server.key)
    wait_for("the new certificate", lambda: served() == "renewed")
    wait_for("the end of the fault", lambda: daemon.scrape().value("perfstatd_state", state="running"))
    assert "context-switches" not in daemon.scrape_after(1).text, "no reload"


def test_a_file_that_is_emptied_opens_no_door(start, write, tmp_path):
    daemon = start(write(basic_auth_users={"me": HASH}), headers=basic("me", "secret"))
    (tmp_path / "web.yml").write_text("")
    wait_for("the warning", lambda: "takes a reload" in daemon.log)
    assert daemon.get("/metrics", {}).status == 401


def test_a_certificate_that_has_expired_fails_the_check_and_degrades_the_daemon(start, build, ctl, authority):
    server, trusting = authority.issue("server"), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server.expire()
    assert "expired on 20" in build.run("perfstatd", "--check", "--config", ctl(tls=server.setting()).config,
                                        status=2).stderr
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    scrape = start(tls=server.setting(), context=trusting, metrics=[]).scrape()
    assert scrape.by("state", "perfstatd_state") == {"running": 0, "degraded": 1, "paused": 0}
    assert scrape.value("perfstatd_tls_certificate_expiry_timestamp_seconds") < time.time()
