"""Bearer tokens and basic authentication."""
import base64
import json

import pytest
from harness.certificates import Certificate
from harness.daemon import ask, connect

TOKEN, PASSWORD = "a-token-for-tests", "pass: wörd"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


@pytest.fixture
def token(tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\n")
    return {"token_file": tmp_path / "token"}


@pytest.fixture
def password(tmp_path):
    (tmp_path / "password").write_bytes(PASSWORD.encode())
    return {"user": "scraper", "password_file": tmp_path / "password"}


def assert_refused(daemon, attempts, scheme):
    for headers in attempts:
        for path in "/metrics", "/":
            response = daemon.get(path, headers)
            assert response.status == 401 and "perfstat_" not in response.text, headers
            assert response.getheader("WWW-Authenticate").startswith(scheme)
    assert daemon.errors("auth") == 2 * len(attempts)


def test_only_the_right_token_is_admitted(start, token):
    daemon = start(auth=token, headers=bearer(TOKEN))
    assert daemon.get("/", {"Authorization": f"bearer {TOKEN}"}).status == 200
    assert daemon.get("/healthz", {}).status == 200
    wrong = [bearer(x) for x in ("", "wrong", TOKEN[:-1], TOKEN + "x", TOKEN.upper())]
    assert_refused(daemon, [{}, {"Authorization": TOKEN}, basic("", TOKEN), *wrong], "Bearer")
    with connect(daemon.address) as connection:
        assert ask(connection, "/metrics", method="HEAD").status == 401


def test_only_the_right_user_and_password_are_admitted(start, password):
    daemon = start(auth=password, headers=basic("scraper", PASSWORD))
    wrong = [basic("scraper", x) for x in ("", PASSWORD[:-1], PASSWORD + "x", PASSWORD + "\0")]
    malformed = [{"Authorization": x} for x in ("Basic", "Basic !!!", "Basic =")]
    assert_refused(daemon, [{}, basic("other", PASSWORD), bearer(f"scraper:{PASSWORD}"), *wrong, *malformed], "Basic")


def test_with_both_either_is_enough_and_each_request_needs_one(start, token, password):
    daemon = start(auth={**token, **password}, headers=bearer(TOKEN))
    with connect(daemon.address) as connection:
        responses = [ask(connection, "/metrics", x) for x in (bearer(TOKEN), basic("scraper", PASSWORD), {})]
    assert [response.status for response in responses] == [200, 200, 401]
    assert all(scheme in responses[-1].getheader("WWW-Authenticate") for scheme in ("Basic", "Bearer"))
    shown = daemon.log + daemon.get("/").text + daemon.get("/metrics").text
    assert TOKEN not in shown and PASSWORD not in shown


def test_relative_paths_are_credentials(start, token, tmp_path):
    authority = Certificate(tmp_path, "authority")
    authority.issue("server")
    daemon = start(under=["env", f"CREDENTIALS_DIRECTORY={tmp_path}"], auth={"token_file": "token"},
                   tls={"certificate": "server.pem", "key": "server.key"},
                   context=authority.context(), headers=bearer(TOKEN))
    assert_refused(daemon, [{}], "Bearer")


def test_a_reload_takes_a_new_token_unless_it_is_empty(start, token):
    daemon = start(auth=token, headers=bearer(TOKEN))

    def statuses():
        return [daemon.get("/metrics", x).status for x in (bearer(TOKEN), bearer("new"), bearer(""), {})]

    token["token_file"].write_text("\n")
    daemon.reload_files("reload failed")
    assert statuses() == [200, 401, 401, 401]
    token["token_file"].write_text("new\n")
    daemon.reload_files()
    assert statuses() == [401, 200, 401, 401]


def test_files_merge_and_null_turns_it_off(build, token, password, tmp_path):
    def merged(later):
        (tmp_path / "conf.d/later.json").write_text(json.dumps({"auth": later}, default=str))
        return json.loads(build.run("perfstatd", "--config", config, "--print-config").stdout)["auth"]

    config = tmp_path / "perfstatd.json"
    config.write_text(json.dumps({"auth": token}, default=str))
    (tmp_path / "conf.d").mkdir()
    assert set(merged(password)) == {"token_file", "user", "password_file"}
    assert set(merged({**password, "token_file": None})) == {"user", "password_file"}
    assert merged(None) is None


@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_a_bad_secret_is_an_error_in_the_settings(build, password, tmp_path, flags):
    config, empty, absent = tmp_path / "perfstatd.json", tmp_path / "empty", tmp_path / "absent"
    empty.write_text("\n")
    for auth, culprit in [({"token_file": empty}, empty), ({"token_file": absent}, absent),
                          ({**password, "password_file": empty}, empty), ({"user": "scraper"}, "password_file"),
                          ({"token": TOKEN}, "unknown key 'token'")]:
        config.write_text(json.dumps({"auth": auth, "listen": []}, default=str))
        assert str(culprit) in build.run("perfstatd", "--config", config, "--bus", "none", *flags, status=2).stderr
