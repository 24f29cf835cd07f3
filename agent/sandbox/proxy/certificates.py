"""The certificates that the proxy trusts, and those with which it stands in for the mirrors inside the sandbox."""

import datetime
import ipaddress
import os
import ssl
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from inhouse.hardware.errors import UsageProblem

SYSTEM_AUTHORITIES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
"""Where Debian, RHEL and macOS keep them. A bundle's Python does not look there by itself."""
DAYS = 365
SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)


def trusting(company: Path | None) -> ssl.SSLContext:
    """Return a client's context that trusts the system's authorities and the company's."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many companies' own authorities lack an extension that it wants.
    for file in filter(os.path.isfile, SYSTEM_AUTHORITIES):
        context.load_verify_locations(file)
    if company:
        try:
            context.load_verify_locations(company)
        except OSError as error:
            cause = f"The mirrors' certificate authority {company} cannot be used: {error.strerror}."
            raise UsageProblem(cause, "Set ca in [mirrors] to a file of certificates in PEM.") from error
    return context


def server_context(hosts: Iterable[str]) -> tuple[ssl.SSLContext, str]:
    """Return a context that serves as `hosts`, and the new authority that vouches for it, in PEM."""
    authority_key = ec.generate_private_key(ec.SECP256R1())
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = _name("inhouse sandbox authority")
    authority = (
        _unsigned(issuer, issuer, authority_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(SIGNS_CERTIFICATES, critical=True)
        .sign(authority_key, hashes.SHA256())
    )
    certificate = (
        _unsigned(_name("inhouse sandbox proxy"), issuer, key)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:  # ssl reads keys only from files.
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        file = Path(folder, "server.pem")
        file.write_bytes(private + certificate.public_bytes(pem))
        context.load_cert_chain(file)
    return context, authority.public_bytes(pem).decode()


def _unsigned(subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=1),
        not_valid_after=now + datetime.timedelta(days=DAYS),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
