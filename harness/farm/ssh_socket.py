"""The byte stream to an SSH server: a TCP socket, a ProxyCommand or a jump host's channel."""

import errno
import os
import socket
import subprocess
import tempfile
from contextlib import suppress

import paramiko
from paramiko.common import OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

from harness.errors import HarnessError, InputError
from harness.farm.faults import LinkLost
from harness.farm.ssh_config import Hop

PROXY_EXIT_TIMEOUT_S = 1
# A shell's exit statuses for "not executable" and "not found".
NOT_STARTED_STATUSES = (126, 127)


def connect_tcp(device: str, hop: Hop, timeout_s: float) -> socket.socket:
    source = (hop.bind_address, 0) if hop.bind_address else None
    try:
        connection = socket.create_connection((hop.host, hop.port), timeout_s, source)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = _get_advice(hop, error)
        raise LinkLost(f"{device}: cannot reach {hop.address} ({cause}). {advice}") from None
    # Otherwise the last packet of each request waits 40 ms for an acknowledgement.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _get_advice(hop: Hop, error: OSError | UnicodeError) -> str:
    if hop.host.lower().startswith("fe80:") and "%" not in hop.host:
        return f"A link-local address needs its interface, as in {hop.host}%usb0."
    if isinstance(error, socket.gaierror | UnicodeError):
        subject = (
            "the interface after %" if "%" in hop.host else "the host name, or use an address"
        )
        return f"The name does not resolve: check {subject}."
    if error.errno == errno.ECONNREFUSED:
        return f"Nothing listens on port {hop.port}: check the port, and that sshd is running."
    if error.errno == errno.EADDRNOTAVAIL and hop.bind_address:
        return f"BindAddress {hop.bind_address} is not an address of this machine: correct it."
    if error.errno == errno.ENETUNREACH:
        return "This machine has no route to that address: check its cable, interface or VPN."
    return "Check its power, address and network."


def open_jump_channel(
    device: str, jump_host: paramiko.Transport, hop: Hop, timeout_s: float
) -> paramiko.Channel:
    try:
        target = (hop.host, hop.port)
        return jump_host.open_channel("direct-tcpip", target, ("", 0), timeout=timeout_s)
    except (paramiko.SSHException, OSError, EOFError) as error:
        if getattr(error, "code", None) == OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
            raise InputError(
                f"{device}: the jump host prohibits forwarding to {hop.address}. "
                "Allow it there with AllowTcpForwarding and PermitOpen."
            ) from None
        raise LinkLost(
            f"{device}: the jump host cannot reach {hop.address}. "
            "Check that the jump host resolves that address, and that sshd is running there."
        ) from None


class ProxyProcess:
    """A ProxyCommand, run by the user's shell as OpenSSH runs it."""

    def __init__(self, device: str, command: str) -> None:
        self._device, self._command = device, command
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`
        self.socket, child_socket = socket.socketpair()
        with child_socket:
            self._process = subprocess.Popen(
                [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {command}"],
                stdin=child_socket.fileno(),
                stdout=child_socket.fileno(),
                stderr=self._stderr,
            )

    def receive_socket(self, timeout_s: float) -> None:
        """With ProxyUseFdpass, the command hands over a connected socket and exits."""
        self.socket.settimeout(timeout_s)
        try:
            _, (descriptor,), _, _ = socket.recv_fds(self.socket, 1, 1)
        except (OSError, ValueError):
            raise self.describe_failure("passed no socket") from None
        self.socket.close()
        self.socket = socket.socket(fileno=descriptor)

    def describe_failure(self, symptom: str) -> HarnessError:
        with suppress(subprocess.TimeoutExpired):
            symptom = f"exited with status {self._process.wait(PROXY_EXIT_TIMEOUT_S)}"
        self._stderr.seek(0)
        if output := " ".join(self._stderr.read().decode(errors="replace").split())[-300:]:
            symptom += f" ({output.rstrip('.')})"
        error_type = InputError if self._process.poll() in NOT_STARTED_STATUSES else LinkLost
        return error_type(
            f"{self._device}: its ProxyCommand {symptom}. Check that `{self._command}` works."
        )

    def close(self) -> None:
        self.socket.close()
        self._process.terminate()
        try:
            self._process.wait(PROXY_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._stderr.close()
