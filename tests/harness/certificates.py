"""Certificates that a test makes for itself, with openssl."""
import ssl
import subprocess

from .needs import need_tools


class Certificate:
    """For 127.0.0.1, in the files `path` and `key`. Without an issuer it is an authority."""

    def __init__(self, folder, name, issuer=None, purpose="serverAuth", names="IP:127.0.0.1"):
        need_tools("openssl")
        self.folder, self.path, self.key = folder, folder / f"{name}.pem", folder / f"{name}.key"
        command = ["openssl", "req", "-config", "/dev/null", "-x509", "-subj", f"/CN={name}", "-days", "2", "-nodes",
                   "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", self.path, "-keyout", self.key]
        extensions = ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"]
        if issuer:
            command += ["-CA", issuer.path, "-CAkey", issuer.key]
            extensions = [f"subjectAltName={names}", f"extendedKeyUsage={purpose}"]
        subprocess.run([*command, *(word for x in extensions for word in ("-addext", x))], check=True)

    def issue(self, name, purpose="serverAuth", **options):
        return Certificate(self.folder, name, self, purpose, **options)

    def expire(self):
        """Signs it again by itself, as valid until yesterday."""
        subprocess.run(["openssl", "x509", "-in", self.path, "-signkey", self.key, "-days", "-1", "-out", self.path],
                       check=True)

    def setting(self, **more):
        """The `tls` setting that serves this certificate."""
        return {"certificate": self.path, "key": self.key, **more}

    def context(self, identity=None):
        """For a client that trusts this authority alone, and shows the certificate `identity`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.path)
        if identity:
            context.load_cert_chain(identity.path, identity.key)
        return context


def start_with_tls(start, folder, **options):
    authority = Certificate(folder, "authority")
    return start(tls=authority.issue("server").setting(), context=authority.context(), **options)
