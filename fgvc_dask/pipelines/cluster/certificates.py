"""TLS for a cluster: whoever reaches a plain scheduler can run code on it."""

import datetime
import json
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from fgvc_dask.errors import Error

DAYS = 825


def write_certificates(folder: Path) -> Path:
    """Write one identity that scheduler, workers and clients all show and trust, and no other.

    Returns the Dask configuration file that requires it.
    """
    folder = folder.expanduser().absolute()
    try:
        folder.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise Error(f"Cannot make {folder} ({error.strerror}): name a new folder.") from None
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fgvc-dask")])
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)  # clocks differ
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + datetime.timedelta(days=DAYS))
        .sign(key, hashes.SHA256())
    )
    identity = {"cert": str(folder / "cert.pem"), "key": str(folder / "key.pem")}
    tls = {"ca-file": identity["cert"]} | dict.fromkeys(("scheduler", "worker", "client"), identity)
    settings = {
        "distributed": {"comm": {"require-encryption": True, "default-scheme": "tls", "tls": tls}}
    }
    contents = {
        "cert.pem": certificate.public_bytes(Encoding.PEM),
        "key.pem": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        "dask.yaml": json.dumps(settings, indent=2).encode(),  # JSON is YAML
    }
    for file, data in contents.items():
        (folder / file).touch(mode=0o600)
        (folder / file).write_bytes(data)
    return folder / "dask.yaml"
