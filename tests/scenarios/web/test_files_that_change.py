"""What the daemon takes up by itself: renewed secrets, and never a weaker protection."""
import base64
import json
import signal
import ssl

import pytest
from harness import free_address, wait_for
from harness.daemon import connect
from harness.pki import DAY, EXPIRED, FUTURE, Identity, client_context, is_served

# Of "secret".
HASH = "$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(user, password="secret"):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def put(path, text):
    """The daemon sees no state of the file but the old and the new one."""
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".new").write_text(text)
    return path.with_suffix(".new").replace(path)


def wait_for_state(daemon, state):
    wait_for(f"the state {state}", lambda: daemon.scrape().value("perfstatd_state", state=state))


def assert_held_back(daemon, cause):
    wait_for(f"'{cause}' in the log", lambda: cause in daemon.log)
    wait_for_state(daemon, "degraded")
    assert cause in daemon.get("/").text


def served_certificate(daemon):
    with connect(daemon.address, daemon.context) as connection:
        connection.connect()
        return ssl.DER_cert_to_PEM_cert(connection.sock.getpeercert(binary_form=True))


def counts_switches(daemon):
    return daemon.scrape().select("perfstat_system_events_total", event="context-switches")


@pytest.fixture
def token(tmp_path):
    return put(tmp_path / "token", "first")


@pytest.fixture
def guarded(start, token):
    return start(auto_reload=True, auth={"token_file": token}, headers=bearer("first"), metrics=[])


@pytest.mark.parametrize("text, cause", [("", "is empty or missing"), ("// later\n", "is empty or missing"),
                                         ("{}", "turn authentication off"), ('{"auth": {"tok', "reload failed"),
                                         (None, "No such file")])
def test_settings_that_are_lost_for_a_while_open_no_door(guarded, text, cause):
    guarded.config.unlink() if text is None else put(guarded.config, text)
    assert_held_back(guarded, cause)
    assert guarded.get("/metrics", {}).status == 401

    guarded.configure(events=["cs"])
    wait_for("the new settings", lambda: counts_switches(guarded))
    wait_for_state(guarded, "running")
    assert guarded.get("/metrics", {}).status == 401


def test_only_a_reload_that_is_asked_for_turns_authentication_off(guarded, token):
    put(guarded.config, json.dumps({**guarded.settings, "auth": None}, default=str))
    assert_held_back(guarded, "turn authentication off")

    # The token is still followed, which also shows that the daemon has looked again, and has not counted that.
    for secret in "second", "third":
        put(token, secret)
        wait_for("the new token", lambda: is_served(guarded.address, None, bearer(secret)))
    guarded.headers = bearer("third")
    assert guarded.errors("reload") == 1

    guarded.process.send_signal(signal.SIGHUP)
    wait_for("the open door", lambda: is_served(guarded.address, None))
    wait_for_state(guarded, "running")


def test_settings_that_name_a_file_before_it_is_there_are_taken_up_with_it(guarded, tmp_path):
    guarded.configure(auth={"token_file": tmp_path / "later"})
    assert_held_back(guarded, "cannot read")
    put(tmp_path / "later", "second")
    wait_for("the new token", lambda: is_served(guarded.address, None, bearer("second")))


def test_a_drop_in_that_vanishes_takes_no_protection_with_it(start, token):
    daemon = start(auto_reload=True, headers=bearer("first"), metrics=[])
    text = json.dumps({"auth": {"token_file": str(token)}})
    drop_in = put(daemon.config.parent / "conf.d/auth.json", text)
    wait_for("authentication", lambda: not is_served(daemon.address, None))
    drop_in.unlink()
    assert_held_back(daemon, "turn authentication off")
    assert daemon.get("/metrics", {}).status == 401
    put(drop_in, text)
    wait_for_state(daemon, "running")


def test_a_drop_in_with_auto_reload_is_seen_to_return(start):
    daemon = start(metrics=[])
    text = json.dumps({"auto_reload": True, "events": ["cs"]})
    drop_in = put(daemon.config.parent / "conf.d/more.json", text)
    daemon.reload_files()
    put(drop_in, "")
    wait_for("the second reload", lambda: daemon.log.count("reloaded the settings") == 2)
    put(drop_in, text)
    wait_for("the third reload", lambda: daemon.log.count("reloaded the settings") == 3)


def test_the_listener_moves_on_loopback_but_is_not_widened(start):
    daemon = start(auto_reload=True, metrics=[])
    daemon.configure(listen=[":" + daemon.address.split(":")[1]])
    assert_held_back(daemon, "listen on a further address")
    daemon.address = free_address()
    daemon.configure(listen=[daemon.address])
    wait_for("the new port", lambda: daemon.answers("/metrics"))


def test_a_web_configuration_that_is_cut_short_admits_nobody_new_and_is_followed_back(start, tmp_path):
    root = Identity("root", is_ca=True)
    put(tmp_path / "ca.pem", root.pem)
    Identity("server", root).save(tmp_path / "server.pem")
    clients = {name: client_context(Identity(name, root).save(tmp_path / "client.pem")) for name in "abc"}
    lines = ["tls_server_config:\n  cert_file: server.pem\n  key_file: server.pem\n",
             "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.pem\n",
             "  client_allowed_sans:\n  - a\n", "  - b\n"]
    file = put(tmp_path / "web.yml", "".join(lines))
    daemon = start(web_config_file=file, context=clients["a"], metrics=[])

    def admitted():
        return "".join(name for name, context in clients.items() if is_served(daemon.address, context))

    put(file, "".join(lines[:3]))
    wait_for("the shorter list", lambda: admitted() == "a")
    for n, cause in (2, "widen client_allowed_sans"), (1, "without a certificate"), (0, "turn TLS off"):
        put(file, "".join(lines[:n]))
        assert_held_back(daemon, cause)
        assert admitted() == "a"
    file.unlink()
    assert_held_back(daemon, "cannot read")
    put(file, "".join(lines))
    wait_for("the whole list", lambda: admitted() == "ab")
    wait_for_state(daemon, "running")


def test_a_token_is_renewed_between_two_samples(start, token):
    daemon = start(auth={"token_file": token}, headers=bearer("first"), metrics=[], interval="1h")
    put(token, "second")
    wait_for("the new token", lambda: is_served(daemon.address, None, bearer("second")))
    assert daemon.get("/metrics").status == 401


@pytest.mark.parametrize("dates, cause", [(EXPIRED, "expired on"), (FUTURE, "is not valid before")])
@pytest.mark.parametrize("part", ["server", "issuer", "authority"])
def test_a_certificate_out_of_date_replaces_no_valid_one(start, tmp_path, part, dates, cause):
    root = Identity("root", is_ca=True)
    server, client = Identity("server", root), Identity("client", root).save(tmp_path / "client.pem")
    file, authority = server.save(tmp_path / "server.pem"), put(tmp_path / "ca.pem", root.pem)
    daemon = start(tls={"certificate": file, "key": file, "client_ca": authority}, context=client_context(client),
                   metrics=[])
    if part == "authority":
        put(authority, Identity("root", is_ca=True, dates=dates).pem)
    elif part == "issuer":
        renewed = Identity("server", Identity("middle", root, is_ca=True, dates=dates))
        renewed.save(file, renewed.chain)
    else:
        Identity("server", root, dates=dates).save(file)
    assert_held_back(daemon, cause)
    daemon.reload_files("reload failed")
    assert served_certificate(daemon) == server.pem and is_served(daemon.address, daemon.context)


def test_a_certificate_is_taken_up_when_its_time_comes(start, tmp_path):
    file = Identity("server").save(tmp_path / "server.pem")
    daemon = start(tls={"certificate": file, "key": file}, context=client_context(), metrics=[])
    renewed = Identity("server", dates=(2, DAY))
    renewed.save(file)
    wait_for("the new certificate", lambda: served_certificate(daemon) == renewed.pem)
    wait_for_state(daemon, "running")


@pytest.mark.parametrize("fault", ["expired", "missing"])
def test_a_bad_certificate_holds_up_no_token_or_user(start, token, tmp_path, fault):
    def web_config(user):
        return put(tmp_path / "web.yml", json.dumps({
            "tls_server_config": {"cert_file": "server.pem", "key_file": "server.pem"},
            "basic_auth_users": {user: HASH}}))

    file = Identity("server").save(tmp_path / "server.pem")
    daemon = start(web_config_file=web_config("old"), auth={"token_file": token}, context=client_context(),
                   headers=bearer("first"), metrics=[])
    Identity("server", dates=EXPIRED).save(file) if fault == "expired" else file.unlink()
    assert_held_back(daemon, "the old ones stay")
    put(token, "second")
    web_config("new")
    credentials = bearer("first"), bearer("second"), basic("old"), basic("new")
    wait_for("the new secrets",
             lambda: [is_served(daemon.address, daemon.context, x) for x in credentials] == [False, True] * 2)


def test_an_empty_token_holds_up_no_certificate(start, token, tmp_path):
    file = Identity("server").save(tmp_path / "server.pem")
    daemon = start(tls={"certificate": file, "key": file}, auth={"token_file": token}, context=client_context(),
                   headers=bearer("first"), metrics=[])
    put(token, "")
    renewed = Identity("server")
    renewed.save(file)
    wait_for("the new certificate", lambda: served_certificate(daemon) == renewed.pem)
    assert_held_back(daemon, "is empty")
    assert daemon.get("/metrics", {}).status == 401
