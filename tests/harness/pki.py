"""Certificates with any key, usage and dates, made in memory. For an ordinary one, see certificates.py."""
import datetime
import functools
import http.client
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import dsa, ec, ed25519, rsa
from cryptography.x509.oid import NameOID

from .daemon import get

DAY = 86400
VALID, EXPIRED, FUTURE = (-DAY, DAY), (-2 * DAY, -DAY), (DAY, 2 * DAY)
USAGES = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement",
          "key_cert_sign", "crl_sign", "encipher_only", "decipher_only")
PURPOSES = {"server": "1.3.6.1.5.5.7.3.1", "client": "1.3.6.1.5.5.7.3.2", "email": "1.3.6.1.5.5.7.3.4",
            "any": "2.5.29.37.0"}
CURVES = {"p224": ec.SECP224R1(), "p256": ec.SECP256R1(), "p384": ec.SECP384R1(), "p521": ec.SECP521R1()}
KEYS = {"rsa": lambda: rsa.generate_private_key(65537, 2048), "dsa": lambda: dsa.generate_private_key(1024),
        "ed25519": ed25519.Ed25519PrivateKey.generate,
        **{name: functools.partial(ec.generate_private_key, curve) for name, curve in CURVES.items()}}
EXTENSIONS = {"unknown": x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\x05\x00"),
              "only client0": x509.NameConstraints([x509.DNSName("client0")], None)}


@functools.cache
def _key(kind, name):
    return KEYS[kind]()


class Identity:
    """For 127.0.0.1 and its name. Namesakes with one kind of key share the key. `dates` are seconds from now."""

    def __init__(self, name, issuer=None, is_ca=False, key="p256", usages=(), purposes=(), dates=VALID, depth=None,
                 extensions=()):
        self.issuer, self.key = issuer, _key(key, name)
        self.name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        self.traits = name, is_ca, key, usages, purposes, dates, depth, extensions
        signer, now = issuer or self, datetime.datetime.now(datetime.timezone.utc)
        start, end = (now + datetime.timedelta(seconds=seconds) for seconds in dates)

        builder = x509.CertificateBuilder(signer.name, self.name, self.key.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(start).not_valid_after(end)
        builder = builder.add_extension(x509.BasicConstraints(is_ca, depth if is_ca else None), critical=True)
        if not is_ca:
            address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
            builder = builder.add_extension(x509.SubjectAlternativeName([address, x509.DNSName(name)]), critical=False)
        if usages:
            builder = builder.add_extension(x509.KeyUsage(*(usage in usages for usage in USAGES)), critical=True)
        if purposes:
            oids = [x509.ObjectIdentifier(PURPOSES[purpose]) for purpose in purposes]
            builder = builder.add_extension(x509.ExtendedKeyUsage(oids), critical=False)
        for extension in extensions:
            builder = builder.add_extension(EXTENSIONS[extension], critical=True)
        digest = None if isinstance(signer.key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
        self.pem = builder.sign(signer.key, digest).public_bytes(serialization.Encoding.PEM).decode()

    def __repr__(self):
        return " by ".join(str(x.traits) for x in self.chain)

    @property
    def chain(self):
        """Itself and all its issuers."""
        return [self, *(self.issuer.chain if self.issuer else [])]

    def save(self, path, chain=None):
        """One file with the certificates and the key, which appears whole."""
        key = self.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                     serialization.NoEncryption())
        path.with_suffix(".new").write_text("".join(x.pem for x in chain or [self]) + key.decode())
        return path.with_suffix(".new").replace(path)


def client_context(file=None, version=None):
    """For a client that trusts any server, and shows what Identity.save() has written."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if version:
        context.minimum_version = context.maximum_version = version
    if file:
        context.load_cert_chain(file)
    return context


def is_served(address, context, headers=None):
    try:
        return get(address, "/metrics", headers, context).status == 200
    except (ssl.SSLError, ConnectionError, http.client.HTTPException):
        return False
