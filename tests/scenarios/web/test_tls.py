"""TLS and client certificates."""
import http.client
import json
import shutil
import ssl
import warnings

import pytest
from harness import free_address
from harness.certificates import Certificate
from harness.daemon import ask, connect, get


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificates"), "authority")


@pytest.fixture(scope="module")
def server(authority):
    return authority.issue("server")


def only(version, context):
    context.set_ciphers("ALL:@SECLEVEL=0")  # or the client itself would refuse the old versions
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        context.minimum_version = context.maximum_version = ssl.TLSVersion[version]
    return context


def assert_refused(address, context):
    """Under TLS 1.3 a client learns of it only after its handshake, as an alert or as a reset."""
    with pytest.raises((ssl.SSLError, ConnectionError)) as refusal:
        get(address, "/healthz", context=context)
    assert not isinstance(refusal.value, (ssl.SSLCertVerificationError, ConnectionRefusedError))


def test_only_tls_1_2_and_later_is_spoken(start, authority, server):
    daemon = start(tls=server.setting(), context=authority.context())
    for version in "TLSv1_2", "TLSv1_3":
        with connect(daemon.address, only(version, authority.context())) as connection:
            assert [ask(connection, path).status for path in ("/metrics", "/", "/healthz")] == [200] * 3
            assert connection.sock.version() == version.replace("_", ".")
    for version in "TLSv1", "TLSv1_1":
        with pytest.raises(ssl.SSLError, match="ALERT"):  # which only the server can have sent
            get(daemon.address, "/healthz", context=only(version, authority.context()))
    assert daemon.errors("tls") == 2


def test_no_listener_answers_without_tls(start, authority, server):
    addresses = [free_address(), free_address()]
    start(tls=server.setting(), context=authority.context(), listen=addresses)
    for address in addresses:
        assert get(address, "/metrics", context=authority.context()).status == 200
        with pytest.raises((http.client.BadStatusLine, ConnectionResetError)):
            get(address, "/metrics")


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_a_client_needs_a_trusted_certificate(start, authority, server, tmp_path, version):
    trusted = only(version, authority.context(authority.issue("client", "clientAuth")))
    daemon = start(tls=server.setting(client_ca=authority.path), context=trusted)
    namesake = Certificate(tmp_path, "authority")  # only its signature tells it from the real one
    refused = [None, namesake.issue("client", "clientAuth"), Certificate(tmp_path, "self-signed"), server]
    for identity in refused:
        assert_refused(daemon.address, only(version, authority.context(identity)))
    assert daemon.errors("tls") == len(refused)


def test_a_large_page_arrives_whole(start, authority, server):
    define = [{"MetricName": f"m{n}", "MetricExpr": "duration_time", "BriefDescription": "x" * 900} for n in range(300)]
    daemon = start(tls=server.setting(), context=authority.context(), define=define)
    text = daemon.get("/metrics", {"Accept": "application/openmetrics-text"}).text
    assert len(text) > 500_000 and text.endswith("\n# EOF\n")


def test_a_reload_takes_a_new_certificate_unless_it_is_bad(start, authority):
    first, second = authority.issue("first"), authority.issue("second")
    daemon = start(tls=first.setting(), context=authority.context())

    def served():
        with connect(daemon.address, daemon.context) as connection:
            assert ask(connection, "/healthz").status == 200
            return connection.sock.getpeercert()["subject"][0][0][1]

    shutil.copy(second.path, first.path)
    daemon.reload_files("reload failed")  # the key is still the first one's
    assert served() == "first"
    shutil.copy(second.key, first.key)
    daemon.reload_files()
    assert served() == "second"


def test_a_reload_shuts_out_a_client_that_is_no_longer_trusted(start, authority, server, tmp_path):
    old, new = Certificate(tmp_path, "old"), Certificate(tmp_path, "new")
    before, after = (authority.context(x.issue("client", "clientAuth")) for x in (old, new))
    daemon = start(tls=server.setting(client_ca=old.path), context=before)
    with connect(daemon.address, before) as kept:
        assert ask(kept, "/metrics").status == 200
        shutil.copy(new.path, old.path)
        daemon.reload_files()
        with pytest.raises((ssl.SSLError, ConnectionError)):
            ask(kept, "/metrics")
    assert_refused(daemon.address, before)
    assert get(daemon.address, "/metrics", context=after).status == 200


def test_a_reload_turns_tls_on_and_off(start, authority, server):
    daemon = start()
    with connect(daemon.address) as kept:
        assert ask(kept, "/metrics").status == 200
        daemon.configure(tls=server.setting())
        daemon.reload_files()
        with pytest.raises(ConnectionError):
            ask(kept, "/metrics")
    assert get(daemon.address, "/metrics", context=authority.context()).status == 200
    daemon.configure(tls=None)
    daemon.reload_files()
    assert daemon.get("/metrics").status == 200


@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_bad_files_are_errors_in_the_settings(build, authority, server, tmp_path, flags):
    config, junk, absent = tmp_path / "perfstatd.json", tmp_path / "junk", tmp_path / "absent"
    junk.write_text("not PEM\n")
    changes = [{key: path} for key in ("certificate", "key", "client_ca") for path in (junk, absent)]
    for change in *changes, {"key": authority.key}, {"key": None}, {"certificate": None}:
        config.write_text(json.dumps({"tls": server.setting(**change), "listen": []}, default=str))
        message = build.run("perfstatd", "--config", config, "--bus", "none", *flags, status=2).stderr
        ((key, path),) = change.items()
        assert "tls" in message and str(path or key) in message
