"""A real OpenSSH server on loopback, whose link a test can cut."""

import getpass
import os
import shlex
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

SSHD = "/usr/sbin/sshd"


def make_key(path, passphrase="", kind="ed25519"):
    path.parent.mkdir(parents=True, exist_ok=True)
    for old in (path, Path(f"{path}.pub")):
        old.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return path


class Sshd:
    """Owns the port and starts `sshd -i` for each connection, so no two tests race for a port."""

    def __init__(self, folder, client_key, environment=None):
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.host_key = make_key(folder / "host_key")
        self.is_reachable = True
        self.connections = 0
        self._sessions = {}
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.authorize(client_key)
        variables = {"HOME": self.home, **(environment or {})}
        (folder / "sshd_config").write_text(
            f'HostKey "{self.host_key}"\n'
            f'AuthorizedKeysFile "{folder}/authorized_keys"\n'
            "StrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\n"
            "PermitOpen 127.0.0.1:*\n"
            "SetEnv " + " ".join(f'"{key}={value}"' for key, value in variables.items()) + "\n"
            f'ForceCommand cd {shlex.quote(str(self.home))}; eval "$SSH_ORIGINAL_COMMAND"\n'
        )
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.user = getpass.getuser()
        self.address = f"{self.user}@127.0.0.1:{self.port}"
        self.key_name = f"[127.0.0.1]:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def public_key(self):
        return " ".join(Path(f"{self.host_key}.pub").read_text().split()[:2])

    def authorize(self, client_key):
        (self.folder / "authorized_keys").write_text(Path(f"{client_key}.pub").read_text())

    def configure(self, *lines):
        """Override sshd_config for new connections. sshd uses a keyword's first value."""
        path = self.folder / "sshd_config"
        path.write_text("\n".join([*lines, path.read_text()]))

    def cut(self):
        """Both ends see the connection end."""
        for connection in list(self._sessions.values()):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def freeze(self):
        """Open connections go silent, and neither end is told."""
        self._signal(signal.SIGSTOP)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._signal(signal.SIGKILL)

    def _signal(self, number):
        for server in list(self._sessions):
            with suppress(ProcessLookupError):
                os.killpg(server.pid, number)

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        with connection:
            if not self.is_reachable:
                return
            self.connections += 1
            command = [SSHD, "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "log"]
            server = subprocess.Popen(
                command, stdin=connection, stdout=connection, start_new_session=True
            )
            self._sessions[server] = connection
            server.wait()
            del self._sessions[server]
