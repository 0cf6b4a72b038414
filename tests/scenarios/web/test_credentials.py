"""Credentials that --check accepts let the right client in, and a handshake that fails is explained."""
import base64
import json
import socket
import ssl
import subprocess

import pytest
from harness import PATIENCE, wait_for
from harness.needs import need_tools
from harness.pki import EXPIRED, Identity, client_context, is_served

CLIENTS = {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.pem"}


@pytest.fixture
def root(tmp_path):
    root = Identity("root", is_ca=True)
    (tmp_path / "ca.pem").write_text(root.pem)
    return root


@pytest.fixture
def write(tmp_path):
    def write(server, chain=None, **keys):
        server.save(tmp_path / "server.pem", chain)
        keys = {"cert_file": "server.pem", "key_file": "server.pem", **keys}
        (tmp_path / "web.yml").write_text(json.dumps({"tls_server_config": keys}))
        return tmp_path / "web.yml"

    return write


@pytest.fixture
def check(build):
    return lambda *flags, status: build.run("perfstatd", "--check", "-M", "", *flags, status=status).stderr


@pytest.mark.parametrize("key, keys", [
    ("dsa", {}), ("p224", {}),
    ("p256", {"max_version": "TLS12", "cipher_suites": ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"]}),
    ("rsa", {"max_version": "TLS12", "cipher_suites": ["TLS_AES_128_GCM_SHA256"]})], ids=range(4))
def test_what_no_client_could_connect_with_fails_the_check(check, write, root, key, keys):
    file = write(Identity("server", root, key=key), **keys)
    assert "no client could connect" in check("--config", "/dev/null", "--web.config.file", file, status=2)


def test_an_old_certificate_beside_the_chain_passes_the_check(check, write, root):
    server = Identity("server", root)
    file = write(server, [server, Identity("other", is_ca=True, dates=EXPIRED), root])
    check("--config", "/dev/null", "--web.config.file", file, status=0)


def test_a_client_that_needs_an_rsa_suite_gets_it(start, write, root):
    suites = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_RSA_WITH_AES_256_GCM_SHA384"]
    daemon = start(web_config_file=write(Identity("server", root, key="rsa"), cipher_suites=suites),
                   context=client_context(), metrics=[])
    served = []
    for offer in "AES256+AESGCM", "ECDHE+AES128+AESGCM", "ECDHE+AES256+AESGCM", "AES128-GCM-SHA256":
        context = client_context(version=ssl.TLSVersion.TLSv1_2)
        context.set_ciphers(offer)
        served.append(is_served(daemon.address, context))
    assert served == [True, True, False, False]


def test_overlooking_the_key_usage_keeps_the_extended_master_secret(start, write, root, tmp_path):
    need_tools("openssl")
    server, client = (Identity(name, root, key="rsa", usages=["key_encipherment"]) for name in ("server", "client"))
    file = client.save(tmp_path / "client.pem")
    daemon = start(web_config_file=write(server, **CLIENTS), context=client_context(file), metrics=[])
    said = subprocess.run(["openssl", "s_client", "-connect", daemon.address, "-tls1_2", "-cert", file, "-ign_eof"],
                          input="GET /healthz HTTP/1.0\r\n\r\n", capture_output=True, text=True, timeout=PATIENCE)
    assert "Extended master secret: yes" in said.stdout and "200 OK" in said.stdout


def test_each_refusal_is_logged_once_with_its_cause(start, write, root, tmp_path):
    def showing(identity):
        return client_context(identity.save(tmp_path / "client.pem"))

    file = write(Identity("server", root), **CLIENTS, client_allowed_sans=["client"], min_version="TLS13")
    daemon = start(web_config_file=file, context=showing(Identity("client", root)), metrics=[])
    host, port = daemon.address.split(":")
    socket.create_connection((host, port)).close()
    assert not is_served(daemon.address, None)

    causes = {"sent no certificate": client_context(), "not from one of": showing(Identity("client")),
              "has expired": showing(Identity("client", root, dates=EXPIRED)),
              "lacks clientAuth": showing(Identity("client", root, purposes=["server"])),
              "client_allowed_sans": showing(Identity("stranger", root)),
              "turned us down": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
              "version": client_context(version=ssl.TLSVersion.TLSv1_2)}
    for cause, context in causes.items():
        assert not is_served(daemon.address, context) and not is_served(daemon.address, context)
        wait_for(f"'{cause}' in the log", lambda: cause in daemon.log)
    assert daemon.log.count("the TLS handshake with 127.0.0.1 has failed") == len(causes)


def test_blanks_around_a_token_are_no_part_of_it(start, tmp_path):
    (tmp_path / "token").write_text(" secret \t\r\n")
    daemon = start(auth={"token_file": tmp_path / "token"}, headers={"Authorization": "Bearer secret"}, metrics=[])
    assert daemon.get("/metrics", {"Authorization": "Bearer "}).status == 401


def test_the_longest_password_that_passes_the_check_fits_into_a_request(start, check, tmp_path):
    password = "x" * 10240
    (tmp_path / "password").write_text(password)
    headers = {"Authorization": "Basic " + base64.b64encode(f"me:{password}".encode()).decode()}
    daemon = start(auth={"user": "me", "password_file": tmp_path / "password"}, headers=headers, metrics=[])
    (tmp_path / "password").write_text(password + "x")
    assert "longer than 10 KiB" in check("--config", daemon.config, status=2)
