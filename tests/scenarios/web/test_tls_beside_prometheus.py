"""Certificates drawn from a seed let in the clients that Prometheus's own server lets in, and no others."""
import json
import os
import random
import signal
import ssl

import pytest
from harness import free_address, wait_for
from harness.daemon import Server
from harness.needs import need_tools
from harness.pki import EXPIRED, FUTURE, VALID, Identity, client_context, is_served

SEEDS = range(int(os.environ.get("TLS_SEEDS", "2")))
VERSIONS = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
KEYS = "rsa", "p256", "p384", "p521", "ed25519"
SUITES = [f"TLS_{exchange}_WITH_{cipher}" for exchange in ("ECDHE_ECDSA", "ECDHE_RSA", "RSA")
          for cipher in ("AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "AES_128_CBC_SHA", "AES_256_CBC_SHA")]


class Pair:
    """Both servers on one web.yml. Prometheus reads that for each connection."""

    def __init__(self, start, folder):
        need_tools("prometheus")
        self.folder, self.file, address = folder, folder / "web.yml", free_address()
        self.write(Identity("server"))
        (folder / "prometheus.yml").write_text("")
        self.daemon = start(web_config_file=self.file, context=client_context(), metrics=[])
        self.prometheus = Server(["prometheus", f"--config.file={folder}/prometheus.yml",
                                  f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}",
                                  f"--web.config.file={self.file}"], address, folder / "prometheus.log")
        self.prometheus.context = client_context()

    def write(self, server, chain=None, **keys):
        server.save(self.folder / "server.pem", chain)
        self.file.write_text(json.dumps({"tls_server_config": {"cert_file": "server.pem", "key_file": "server.pem",
                                                               **keys}}))

    def reload(self):
        """Whether the daemon has taken the files, which it judges as --check does."""
        def outcomes():
            return [self.daemon.log.count(text) for text in ("reloaded the settings", "reload failed")]

        before = outcomes()
        self.daemon.process.send_signal(signal.SIGHUP)
        return wait_for("the reload", lambda: (now := outcomes()) != before and now)[0] > before[0]


@pytest.fixture
def pair(start, tmp_path):
    pair = Pair(start, tmp_path)
    with pair.prometheus:
        wait_for("Prometheus", lambda: pair.prometheus.answers("/-/ready"))
        yield pair


def draw_leaf(draw, name, issuer, **more):
    usages = draw.choice([(), ("digital_signature",), ("key_encipherment",), ("key_encipherment", "data_encipherment"),
                          ("digital_signature", "key_encipherment"), ("content_commitment",), ("key_agreement",)])
    purposes = draw.choice([(), (), ("client",), ("server", "client"), ("any",), ("server",), ("email", "client")])
    return Identity(name, issuer, key=draw.choice(KEYS), usages=usages, purposes=purposes, **more)


def draw_authority(draw, name, issuer, flaws):
    """`flaws` is the chance of each trait that may be one."""
    def trait(usual, *unusual):
        return draw.choice(unusual) if draw.random() < flaws else draw.choice(usual)

    return Identity(name, issuer, is_ca=trait([True], False), key=draw.choice(KEYS[1:]),
                    usages=trait([(), ("key_cert_sign", "crl_sign")], ("digital_signature",)),
                    purposes=trait([(), (), ("server", "client"), ("any",)], ("server",), ("email",)),
                    dates=trait([VALID], EXPIRED, FUTURE), depth=trait([None, 2], 0, 1),
                    extensions=trait([()], ("unknown",), ("only client0",)))


def draw_issuer(draw, root, flaws):
    for n in range(draw.randrange(3)):
        root = draw_authority(draw, f"middle{n}", root, flaws)
    return root


@pytest.mark.parametrize("seed", SEEDS)
def test_a_servers_certificate_suites_and_curves(pair, seed):
    draw, differences, n_served = random.Random(seed), [], 0
    for _ in range(12):
        server = draw_leaf(draw, "server", draw_issuer(draw, Identity("root", is_ca=True), flaws=0))
        chain = server.chain[:draw.choice([-1, None])]
        keys = draw.choice([{}, {"cipher_suites": draw.sample(SUITES, draw.randint(1, 4))},
                            {"curve_preferences": draw.sample(["CurveP256", "CurveP384", "CurveP521", "X25519"], 1)}])
        keys["max_version"] = draw.choice(["TLS12", "TLS13"])
        pair.write(server, chain, **keys)
        is_taken = pair.reload()
        for version in VERSIONS:
            context = client_context(version=version)
            context.set_ciphers(draw.choice(["DEFAULT", "ECDHE+AESGCM", "AES256"]))
            theirs = is_served(pair.prometheus.address, context)
            n_served += theirs
            if theirs != (is_taken and is_served(pair.daemon.address, context)):
                differences.append(f"Prometheus serves: {theirs}; {version.name} {keys} {server}")
    assert not differences, "\n".join(differences)
    assert n_served > 4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_clients_certificate(pair, seed, tmp_path):
    draw, differences, verdicts = random.Random(seed), [], set()
    roots = [draw_authority(draw, f"root{n}", None, flaws=0.07) for n in range(12)]
    clients = [draw_leaf(draw, f"client{n % 2}", draw_issuer(draw, draw.choice(roots), flaws=0.07),
                         dates=draw.choice([VALID] * 10 + [EXPIRED, FUTURE])) for n in range(50)]
    clients += [draw_leaf(draw, "client0", draw_authority(draw, f"root{n}", None, flaws=0)) for n in range(2, 6)]
    clients += [draw_leaf(draw, "client0", None) for _ in range(4)]

    # Besides most roots: some clients themselves, some of their issuers, and a root's own earlier certificate.
    earlier = Identity("renewed", is_ca=True, dates=EXPIRED)
    clients.append(draw_leaf(draw, "client0", Identity("renewed", is_ca=True)))
    trusted = [earlier, clients[-1].issuer, *roots[2:], *clients[-3:-1],
               *(draw.choice(client.chain) for client in draw.sample(clients, 6))]
    draw.shuffle(trusted)
    (tmp_path / "ca.pem").write_text("".join(x.pem for x in trusted))
    pair.write(Identity("server"), client_auth_type="RequireAndVerifyClientCert", client_ca_file="ca.pem")
    assert pair.reload()

    for client in clients:
        issuers = client.chain[1:draw.choice([-1, -1, None, None, 2])]
        issuers += draw.choice([[], [], [earlier]])
        draw.shuffle(issuers)
        version = draw.choice(VERSIONS)
        context = client_context(client.save(tmp_path / "client.pem", [client, *issuers]), version)
        theirs = is_served(pair.prometheus.address, context)
        verdicts.add(theirs)
        if theirs != is_served(pair.daemon.address, context):
            differences.append(f"Prometheus serves: {theirs}; {version.name} {client}; sent {len(issuers)} issuers; "
                               f"trusted: {[x in trusted for x in client.chain]}")
    assert not differences, "\n".join(differences)
    assert verdicts == {True, False}
