"""What the daemon takes up by itself: renewed secrets, and never a weaker protection."""
import base64
import ctypes
import json
import select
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


def wait_until_read(path):
    libc, in_access = ctypes.CDLL(None), 1
    with open(libc.inotify_init(), "rb") as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(path), in_access) >= 0
        wait_for(f"a read of {path}", lambda: select.select([events], [], [], 0)[0])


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


@pytest.mark.parametrize("headers", [{"X-Frame-Options": "deny"}, {}], ids=["alone", "beside what is held back"])
def test_a_certificate_is_taken_up_when_its_time_comes(start, tmp_path, headers):
    def web_config(headers):
        return put(tmp_path / "web.yml", json.dumps({"http_server_config": {"headers": headers}}))

    old = Identity("server")
    file = old.save(tmp_path / "server.pem")
    daemon = start(tls={"certificate": file, "key": file}, web_config_file=web_config({"X-Frame-Options": "deny"}),
                   context=client_context(), metrics=[])
    web_config(headers)
    renewed = Identity("server", dates=(4, DAY))
    renewed.save(file)
    wait_for("the refusal", lambda: ("is not valid before" if headers else "X-Frame-Options") in daemon.log)
    assert served_certificate(daemon) == old.pem
    wait_for("the new certificate", lambda: served_certificate(daemon) == renewed.pem)
    wait_for_state(daemon, "running" if headers else "degraded")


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


def users(*names):
    return "basic_auth_users:\n" + "".join(f"  {name}: {HASH}\n" for name in names)


LIMIT = "rate_limit: {interval: 1ms, burst: 1000}\n"


@pytest.mark.parametrize("text", [users("a") + LIMIT.replace("1000", "2000"), users("a")], ids=["edited", "cut"])
def test_a_user_is_revoked_whatever_else_is_held_back(start, tmp_path, text):
    file = put(tmp_path / "web.yml", users("a", "b") + LIMIT)
    daemon = start(web_config_file=file, headers=basic("a"), metrics=[])
    assert daemon.get("/metrics", basic("b")).status == 200
    put(file, text)
    assert_held_back(daemon, "loosen rate_limit")
    wait_for("the revocation", lambda: daemon.get("/metrics", basic("b")).status == 401)
    assert "has not taken effect" not in daemon.log


@pytest.mark.parametrize("text", [users(), "basic_auth_users: ["], ids=["the last user", "not YAML"])
def test_a_revocation_that_cannot_be_made_is_told_and_holds_up_no_other(start, tmp_path, text):
    file, password = put(tmp_path / "web.yml", users("a")), put(tmp_path / "password", "first")
    own = {"auth": {"user": "own", "password_file": password}} if "[" in text else {}
    daemon = start(web_config_file=file, headers=basic("a"), metrics=[], **own)
    put(file, text)
    assert_held_back(daemon, "users or client names has not taken effect")
    if own:
        put(password, "second")
        wait_for("the new password", lambda: is_served(daemon.address, None, basic("own", "second")))
        assert daemon.get("/metrics", basic("own", "first")).status == 401


def test_settings_that_are_held_back_say_that_they_revoke_nothing(guarded, tmp_path):
    other = put(tmp_path / "other", "second")
    guarded.configure(auth={"token_file": other}, listen=[":" + guarded.address.split(":")[1]])
    assert_held_back(guarded, "are not revoked")


@pytest.mark.parametrize("fault", ["expired", "missing"])
def test_a_bad_certificate_keeps_no_authority_or_name_in(start, tmp_path, fault):
    def web_config(*names):
        return put(tmp_path / "web.yml", json.dumps({"tls_server_config": {
            "cert_file": "server.pem", "key_file": "server.pem", "client_ca_file": "ca.pem",
            "client_auth_type": "RequireAndVerifyClientCert", "client_allowed_sans": names}}))

    kept, removed = Identity("kept", is_ca=True), Identity("removed", is_ca=True)
    clients = {name: client_context(Identity(name, removed if name == "b" else kept).save(tmp_path / "client.pem"))
               for name in "abcd"}
    authorities = put(tmp_path / "ca.pem", kept.pem + removed.pem)
    file = Identity("server").save(tmp_path / "server.pem")
    daemon = start(web_config_file=web_config(*"abc"), context=clients["a"], metrics=[])

    def admitted():
        return "".join(name for name, context in clients.items() if is_served(daemon.address, context))

    assert admitted() == "abc"
    Identity("server", dates=EXPIRED).save(file) if fault == "expired" else file.unlink()
    put(authorities, kept.pem)
    wait_for("the end of the authority", lambda: admitted() == "ac")
    web_config(*"ad")
    wait_for("the end of the name", lambda: admitted() == "a")


def test_a_file_with_a_new_comment_is_followed_back_from_a_cut(start, tmp_path):
    text = "rate_limit:\n  interval: 1ms\n  burst: 10000"
    file = put(tmp_path / "web.yml", text)
    daemon = start(web_config_file=file, metrics=[])

    def take_up(text):
        before = daemon.log.count("now in force")
        put(file, text)
        wait_for("the change", lambda: daemon.log.count("now in force") > before)

    wait_until_read(put(file, "# new\n" + text))  # a comment shows in nothing that the daemon says
    take_up("# new\n" + text[:-1])
    take_up("# new\n" + text)


def test_an_empty_main_file_is_followed_after_a_reload_that_says_what_it_turns_off(start, token, tmp_path):
    file, address = Identity("server").save(tmp_path / "server.pem"), free_address()
    daemon = start("--listen", address, listen=[address], auth={"token_file": token}, headers=bearer("first"),
                   tls={"certificate": file, "key": file}, context=client_context(), metrics=[])
    put(daemon.config, "")
    daemon.reload_files()
    assert "the new settings turn TLS off and turn authentication off" in daemon.log

    daemon.configure()
    wait_for("TLS", lambda: is_served(daemon.address, daemon.context, daemon.headers))
    assert daemon.get("/metrics", {}).status == 401


def test_an_empty_main_file_is_followed_from_the_start(start, token, tmp_path):
    file, address = put(tmp_path / "empty.json", ""), free_address()
    daemon = start("--config", file, "--listen", address, "--interval", "100ms", listen=[address])
    put(file, json.dumps({"auth": {"token_file": str(token)}}))
    wait_for("authentication", lambda: daemon.get("/metrics").status == 401)


def test_a_refused_reload_says_when_its_cause_may_be_gone(start, tmp_path):
    file = Identity("server").save(tmp_path / "server.pem")
    daemon = start(tls={"certificate": file, "key": file}, context=client_context(), metrics=[])
    Identity("server", dates=EXPIRED).save(file)
    daemon.configure(events=["cs"])
    daemon.reload_files("reload failed")
    Identity("server").save(file)
    wait_for("the advice", lambda: "so reload again" in daemon.get("/").text)
    wait_for_state(daemon, "degraded")
    assert not counts_switches(daemon)


def test_a_byte_order_mark_is_no_part_of_a_secret(start, tmp_path):
    for name in "token", "password":
        (tmp_path / name).write_text("secret\r\n", encoding="utf-8-sig")
    daemon = start(auth={"token_file": tmp_path / "token", "user": "own", "password_file": tmp_path / "password"},
                   headers=bearer("secret"), metrics=[])
    assert daemon.get("/metrics", basic("own")).status == 200


@pytest.mark.parametrize("length, status", [(16, 0), (17, 2)])
def test_a_chain_is_served_whole_or_refused(build, tmp_path, length, status):
    identity = None
    for i in range(length):
        identity = Identity(f"link{i}", identity, is_ca=i < length - 1)
    file = identity.save(tmp_path / "server.pem", identity.chain)
    settings = put(tmp_path / "perfstatd.json", json.dumps({"tls": {"certificate": str(file), "key": str(file)}}))
    result = build.run("perfstatd", "--config", settings, "--check", "-M", "", status=status)
    assert ("has 17 certificates" in result.stderr) == (status == 2)
