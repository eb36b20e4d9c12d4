"""The agent behind an SSH connection. Keys only: no password is asked for or stored."""

import logging
import shlex
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from harness.errors import HarnessError, InputError
from harness.farm.agent.wire import CHUNK_BYTES
from harness.farm.faults import LinkLost
from harness.farm.registry import DeviceEntry
from harness.farm.ssh_auth import KeyRing
from harness.farm.ssh_config import Hop, resolve_route
from harness.farm.ssh_host_keys import HostKeyVerifier, format_key
from harness.farm.ssh_socket import ProxyProcess, connect_tcp, open_jump_channel
from harness.farm.transport import agent_source

LOGIN_TIMEOUT_S = 30
MIN_BANNER_TIMEOUT_S = 5
# The login shell parses this, and csh and fish do not quote as sh does. So it is one line with
# no quotes, and the bootstrap code follows on standard input as a string literal.
LOADER = "import sys; exec(eval(sys.stdin.buffer.readline()))"
_CONNECTION_ERRORS = (paramiko.SSHException, OSError, EOFError)

# Without a handler, Python prints paramiko's tracebacks for failures that we report ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Connection(paramiko.Transport):
    disconnect_reason = ""

    def _parse_disconnect(self, message: paramiko.Message) -> None:
        """paramiko only logs the reason that a server gives for disconnecting."""
        message.get_int()
        self.disconnect_reason = message.get_text()


class SshTransport:
    def __init__(
        self,
        name: str,
        entry: DeviceEntry,
        farm_directory: Path,
        timeout_s: float,
        confirm_key: Callable[[str, str], bool] | None,
    ) -> None:
        self.host_keys: dict[str, str] = {}
        self._name, self._entry = name, entry
        self._timeout_s, self._confirm_key = timeout_s, confirm_key
        self._resources = ExitStack()
        identity = farm_directory / Path(entry.identity).expanduser() if entry.identity else None
        if identity and not identity.is_file():
            raise InputError(f"{name}: its key {identity} is not a file. Check --identity.")
        try:
            connection = None
            for hop in resolve_route(name, entry.host, identity):
                connection = self._connect(hop, connection)
                self._authenticate(hop, connection)
            assert connection
            self._channel = self._start_agent(connection)
        except BaseException:
            self.close()
            raise

    def send(self, data: bytes) -> None:
        # paramiko's sendall copies all that is left after each packet.
        for start in range(0, len(data), CHUNK_BYTES):
            self._channel.sendall(data[start : start + CHUNK_BYTES])

    def receive(self) -> bytes:
        return self._channel.recv(CHUNK_BYTES)

    def end_input(self) -> None:
        self._channel.shutdown_write()

    def read_error_output(self) -> str | None:
        self._channel.status_event.wait(1)
        if self._channel.exit_status < 0:
            return None
        self._channel.settimeout(0)
        with suppress(OSError):
            return self._channel.recv_stderr(CHUNK_BYTES).decode(errors="replace")
        return ""

    def close(self) -> None:
        with suppress(OSError, EOFError):
            self._resources.close()

    def _connect(self, hop: Hop, jump_host: _Connection | None) -> _Connection:
        verifier = HostKeyVerifier(self._name, hop, self._entry.host_keys)
        timeout_s = max(self._timeout_s, hop.connect_timeout_s)
        stream, proxy = self._open_stream(hop, jump_host, timeout_s)
        connection = self._resources.enter_context(_Connection(stream))
        connection.banner_timeout = max(timeout_s, MIN_BANNER_TIMEOUT_S)
        connection.auth_timeout = LOGIN_TIMEOUT_S
        verifier.prefer_trusted_types(connection)
        try:
            connection.start_client(timeout=connection.banner_timeout + LOGIN_TIMEOUT_S)
            key = connection.get_remote_server_key()
        except IncompatiblePeer as error:
            raise InputError(
                f"{self._name}: {hop.address} offers no algorithm that paramiko supports "
                f"({error}). Enable a current one, such as curve25519-sha256, in its sshd_config."
            ) from None
        except _CONNECTION_ERRORS:
            if proxy and not hop.proxy_passes_descriptor:
                raise proxy.describe_failure("gave no SSH handshake") from None
            raise LinkLost(
                f"{self._name}: {hop.address} accepted the connection, but completed no SSH "
                "handshake. Check that this is the port of sshd, and sshd's log."
            ) from None
        verifier.verify(key, self._confirm_key)
        self.host_keys[hop.key_name] = format_key(key)
        return connection

    def _open_stream(
        self, hop: Hop, jump_host: _Connection | None, timeout_s: float
    ) -> tuple[socket.socket | paramiko.Channel, ProxyProcess | None]:
        if jump_host:
            return open_jump_channel(self._name, jump_host, hop, timeout_s), None
        if not hop.proxy_command:
            return self._resources.enter_context(connect_tcp(self._name, hop, timeout_s)), None
        proxy = self._resources.enter_context(closing(ProxyProcess(self._name, hop.proxy_command)))
        if hop.proxy_passes_descriptor:
            proxy.receive_socket(timeout_s)
        return proxy.socket, proxy

    def _authenticate(self, hop: Hop, connection: _Connection) -> None:
        # OpenSSH starts with "none" too: it lists the methods, and some servers accept it.
        methods = self._attempt_login(hop, partial(connection.auth_none, hop.user))
        with closing(KeyRing(hop)) as key_ring:
            keys = key_ring.iterate_keys()
            while "publickey" in methods and connection.is_active() and (key := next(keys, None)):
                attempt = partial(connection.auth_publickey, hop.user, key)
                methods = self._attempt_login(hop, attempt)
        if not connection.is_authenticated():
            raise self._describe_login_failure(hop, connection, methods, key_ring.problems)

    def _attempt_login(self, hop: Hop, attempt: Callable[[], list[str]]) -> list[str]:
        """Return the authentication methods that can continue, which is none after success."""
        try:
            return attempt()
        except paramiko.BadAuthenticationType as error:
            return error.allowed_types
        except _CONNECTION_ERRORS as error:
            if "timeout" in str(error):
                raise LinkLost(
                    f"{self._name}: {hop.address} did not answer the login within "
                    f"{LOGIN_TIMEOUT_S} s. Check its load, and sshd's log."
                ) from None
            return ["publickey"]

    def _describe_login_failure(
        self, hop: Hop, connection: _Connection, methods: list[str], key_problems: list[str]
    ) -> HarnessError:
        subject = f"{self._name}: {hop.user}@{hop.host}"
        details = f" ({'; '.join(dict.fromkeys(key_problems))})" if key_problems else ""
        if "too many authentication failures" in connection.disconnect_reason.lower():
            return InputError(
                f"{subject} disconnected after too many rejected keys{details}. Name the right "
                "key with --identity or IdentityFile, or install one with `ssh-copy-id`."
            )
        if not connection.is_active():
            reason = connection.disconnect_reason or "no reason given"
            return LinkLost(f"{subject} disconnected during login ({reason}). Check sshd's log.")
        if "publickey" not in methods:
            return InputError(
                f"{subject} requires {' or '.join(methods)} authentication, and fireharness uses "
                "keys only. Check PubkeyAuthentication and AuthenticationMethods in sshd_config."
            )
        return InputError(
            f"{subject} accepts none of your keys{details}. Run "
            f"`ssh-copy-id -p {hop.port} {hop.user}@{hop.host}`, name a key with "
            "--identity, or `ssh-add` one that has a passphrase."
        )

    def _start_agent(self, connection: _Connection) -> paramiko.Channel:
        # The command starts in the home directory, and quoting would make ~ a literal name.
        python = self._entry.python
        python = f".{python[1:]}" if python.startswith("~/") else python
        deadline = threading.Timer(LOGIN_TIMEOUT_S, connection.close)
        deadline.start()
        try:
            channel = connection.open_session()
            channel.exec_command(f"exec {shlex.join([python, '-c', LOADER])}")
        except _CONNECTION_ERRORS:
            if connection.is_active():
                raise InputError(
                    f"{self._name}: the server accepted the key, but refused to run a command. "
                    "Check MaxSessions in its sshd_config, and the account's restrictions."
                ) from None
            raise LinkLost(
                f"{self._name}: the connection ended after login. Check sshd's log."
            ) from None
        finally:
            deadline.cancel()
        # If the command has already exited, `Link` reports its output.
        with suppress(OSError):
            channel.sendall(f"{agent_source('bootstrap')!a}\n".encode())
        return channel
