"""What a request's method and headers choose: the format, gzip, or no body."""
from harness.crowd import dial
from harness.daemon import ask, connect

TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPEN = "application/openmetrics-text; version=1.0.0; charset=utf-8"
ACCEPT = {
    "": TEXT,
    "*/*": TEXT,
    "application/json": TEXT,
    ";;,=,q=;": TEXT,
    "application/openmetrics-text": OPEN,
    "Application/OpenMetrics-Text ; Version=1.0.0": OPEN,
    'application/openmetrics-text;version="1.0.0"': OPEN,
    "application/*": OPEN,
    "application/openmetrics-text;version=2.0.0": TEXT,
    "application/openmetrics-text;q=0": TEXT,
    "application/openmetrics-text, text/plain": TEXT,
    "application/openmetrics-text;q=0.4, text/plain;q=0.5": TEXT,
    "text/plain;q=0.4, application/openmetrics-text;q=0.5": OPEN,
    "text/plain;q=0.1, */*": OPEN,  # the more specific range counts
    # As Prometheus asks:
    "application/openmetrics-text;version=1.0.0,application/openmetrics-text;version=0.0.1;q=0.75,"
    "text/plain;version=0.0.4;q=0.5,*/*;q=0.1": OPEN,
}
ACCEPT_ENCODING = {
    "": None,
    "identity": None,
    "br, deflate": None,
    "gzip;q=0": None,
    "*, gzip;q=0": None,
    "gzip;q=0.2, identity;q=0.8": None,
    "gzip": "gzip",
    "br, GZIP ; q=0.5": "gzip",
    "*": "gzip",
}


def test_accept_chooses_the_format(start):
    daemon = start()
    responses = {accept: daemon.get("/metrics", {"Accept": accept}) for accept in ACCEPT}
    assert {accept: x.getheader("Content-Type") for accept, x in responses.items()} == ACCEPT
    for accept, response in responses.items():
        assert response.text.endswith("\n# EOF\n") == (ACCEPT[accept] == OPEN)
        assert response.getheader("Vary") == "Accept, Accept-Encoding"


def test_accept_encoding_chooses_gzip(start):
    daemon = start()
    chosen = {x: daemon.get("/metrics", {"Accept-Encoding": x}).getheader("Content-Encoding") for x in ACCEPT_ENCODING}
    assert chosen == ACCEPT_ENCODING


def test_gzip_holds_the_same_page(start):
    daemon = start(interval="600s")
    for path, accept in ("/metrics", TEXT), ("/metrics", OPEN), ("/", "text/html"):
        plain, packed = (daemon.get(path, {"Accept": accept, "Accept-Encoding": x}) for x in ("identity", "gzip"))
        assert packed.text == plain.text and len(packed.body) < len(plain.body)
        assert packed.getheader("Content-Type") == plain.getheader("Content-Type")


def test_every_variant_follows_the_samples(start):
    daemon = start()
    variants = [{"Accept": x, "Accept-Encoding": y} for x in (TEXT, OPEN) for y in ("identity", "gzip")]
    before = [daemon.get("/metrics", headers).text for headers in variants]
    daemon.scrape_after(1)
    for headers, old in zip(variants, before):
        assert daemon.get("/metrics", headers).text != old, headers


def test_head_has_the_headers_of_get_and_no_body(start):
    daemon = start(interval="600s")
    for path in "/metrics", "/", "/healthz", "/nothing-here":
        # http.client would not read a body that followed.
        with dial(daemon) as connection, connection.makefile("rb") as stream:
            connection.sendall(f"HEAD {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n".encode())
            head, _, body = stream.read().decode().partition("\r\n\r\n")
        whole, lines = daemon.get(path), head.split("\r\n")
        assert body == "" and lines[0].split()[1] == str(whole.status)
        assert {f"Content-Length: {len(whole.body)}", f"Content-Type: {whole.getheader('Content-Type')}"} <= set(lines)


def test_other_methods_are_not_allowed(start):
    daemon = start()
    for method in "POST", "PUT", "DELETE", "OPTIONS", "TRACE":
        with connect(daemon.address) as connection:
            response = ask(connection, "/metrics", method=method)
        assert (response.status, response.getheader("Allow")) == (405, "GET, HEAD"), method


def test_a_path_is_matched_whole_and_without_its_query(start):
    daemon = start()
    statuses = {"/metrics?x=1": 200, "/metrics/": 404, "/metricsx": 404, "/index.html": 404, "/../metrics": 404}
    assert {path: daemon.get(path).status for path in statuses} == statuses
