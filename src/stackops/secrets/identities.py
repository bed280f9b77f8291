"""The certificates by which the gateway and the remote workers know each other."""

import secrets
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def new_identity() -> str:
    """A private key and its self-signed certificate. It is pinned, so it ends by rotation, not by date."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"stack-{secrets.token_hex(8)}")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime(2000, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 12, 31, tzinfo=UTC))
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (private + certificate.public_bytes(pem)).decode()


def tunnel_files(own: str, peer: str) -> dict[str, str]:
    """What one end of the tunnel reads: its own identity, and the other's certificate without the key."""
    certificate = x509.load_pem_x509_certificate(peer.encode())
    return {"identity.pem": own, "peer.pem": certificate.public_bytes(serialization.Encoding.PEM).decode()}
