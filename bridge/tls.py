"""Finds out what is wrong with a server's certificate. libpq and librdkafka say only that it failed."""

import socket
import ssl

_TIMEOUT_SECONDS = 2
_NAME_MISMATCH = (62, 64)  # OpenSSL's codes, for a host name and for an IP address


def diagnose(host: str, port: int, *, check_name: bool, greeting: bytes = b"") -> str:
    """A sentence for the operator, or nothing if the server cannot be asked again.

    It takes the certificate as its own authority, which leaves only its dates and names to fail. That never
    decides whether to trust a server: nothing is sent but handshakes, and `greeting` where one must come first.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    try:
        context.load_verify_locations(cadata=_handshake(context, host, port, greeting))
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.check_hostname = check_name
        _handshake(context, host, port, greeting)
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in _NAME_MISMATCH:
            return f"The server's certificate does not match the name {host}."
        return (
            f"The server's {error.verify_message}." if error.verify_message.startswith("certificate") else ""
        )
    except (OSError, ValueError):
        return ""
    return "The server's certificate does not come from a trusted and valid authority."


def _handshake(context: ssl.SSLContext, host: str, port: int, greeting: bytes) -> bytes:
    with socket.create_connection((host, port), _TIMEOUT_SECONDS) as connection:
        if greeting:
            connection.sendall(greeting)
            connection.recv(1)
        with context.wrap_socket(connection, server_hostname=host) as secured:
            return secured.getpeercert(binary_form=True) or b""
