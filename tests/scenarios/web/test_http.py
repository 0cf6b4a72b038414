"""The HTTP server."""
import socket

import pytest
from harness import free_address
from harness.daemon import connect, get
from harness.scrape import Scrape
from harness.simhost import Simhost


def test_paths(start):
    daemon = start()
    assert daemon.get("/metrics").getheader("Content-Type") == "text/plain; version=0.0.4; charset=utf-8"
    assert daemon.get("/healthz").status == 200
    assert daemon.get("/nothing-here").status == 404


@pytest.mark.parametrize("second", ["127.0.0.2", "::1"])
def test_every_listen_address_is_served(start, second):
    try:
        addresses = [free_address(), free_address(second)]
    except OSError:
        pytest.skip(f"this machine has no {second}")
    start(listen=addresses)
    for address in addresses:
        assert Scrape(get(address, "/metrics").text).samples >= 1


def test_an_address_in_use_is_a_failure_that_names_it(build, tmp_path):
    config = tmp_path / "perfstatd.json"
    config.write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = build.run("perfstatd", "--config", config, "--bus", "none", "--listen", address, status=1)
    assert address in result.stderr


def test_a_connection_is_kept_alive(start):
    with connect(start().address) as connection:
        connection.connect()
        first = connection.sock
        for path in "/metrics", "/healthz", "/metrics":
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == 200 and response.read()
            assert connection.sock is first


def test_a_stalled_client_holds_up_neither_sampling_nor_others(start):
    daemon = start()
    with connect(daemon.address) as stalled:
        stalled.send(b"GET /metr")
        daemon.scrape_after(2)
        assert daemon.get("/healthz").status == 200


def test_scrapes_read_no_counters(start):
    host = Simhost()
    daemon = start(host=host, interval="600s")  # after the first sample, none is due
    reads = host.reads()
    counts = {daemon.scrape().count("cycles") for _ in range(20)}
    assert host.reads() == reads > 0
    assert len(counts) == 1
