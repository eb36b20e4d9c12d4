"""Verifying a server's host key against the farm file and known_hosts, which is never written."""

import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping

import paramiko

from harness.errors import InputError
from harness.farm.ssh_config import Hop


def format_key(key: paramiko.PKey) -> str:
    return f"{key.get_name()} {key.get_base64()}"


class HostKeyVerifier:
    """A key stored in the farm file takes precedence over known_hosts."""

    def __init__(self, device: str, hop: Hop, stored_keys: Mapping[str, str]) -> None:
        self._device, self._key_name = device, hop.key_name
        # OpenSSH converts host names to lower case.
        by_name = {name.lower(): key for name, key in stored_keys.items()}
        self._stored_key = by_name.get(hop.key_name.lower())
        known_keys = _find_known_keys(hop)
        self._revoked = known_keys["@revoked"]
        self._trusted = [self._parse_stored_key()] if self._stored_key else known_keys[""]

    def prefer_trusted_types(self, transport: paramiko.Transport) -> None:
        """A server has several keys, and presents the first type that the client lists."""
        trusted_types = {key.split()[0] for key in self._trusted}
        if "ssh-rsa" in trusted_types:
            trusted_types |= {"rsa-sha2-256", "rsa-sha2-512"}
        options = transport.get_security_options()
        options.key_types = sorted(options.key_types, key=lambda name: name not in trusted_types)

    def verify(self, key: paramiko.PKey, confirm_key: Callable[[str, str], bool] | None) -> None:
        subject = f"{self._device}: the host key of {self._key_name}"
        if format_key(key) in self._revoked:
            raise InputError(
                f"{subject} is marked @revoked in known_hosts ({key.fingerprint}). "
                "Generate new host keys on that machine."
            )
        if format_key(key) in self._trusted:
            return
        if self._trusted:
            command = ["ssh-keygen", "-R", self._key_name]
            if self._stored_key:
                command = ["fireharness", "device", "remove", self._device]
            raise InputError(
                f"{subject} has changed to {key.fingerprint}, so another machine may be "
                f"answering. If you reflashed it, run `{shlex.join(command)}` and add it."
            )
        fingerprint = f"{key.get_name()} {key.fingerprint}"
        if not (confirm_key and confirm_key(self._key_name, fingerprint)):
            raise InputError(
                f"{subject} is unknown ({fingerprint}). "
                "Compare it with `ssh-keygen -lf` on its /etc/ssh/ssh_host_*_key.pub, then run "
                "`fireharness device add` with --accept-host-key."
            )

    def _parse_stored_key(self) -> str:
        try:
            entry = paramiko.hostkeys.HostKeyEntry.from_line(f"host {self._stored_key}")
        except (paramiko.hostkeys.InvalidHostKey, paramiko.SSHException, ValueError):
            entry = None
        if not (entry and entry.key):
            raise InputError(
                f"{self._device}: its stored host key is damaged. Remove and add it again."
            )
        return format_key(entry.key)


def _find_known_keys(hop: Hop) -> dict[str, list[str]]:
    """Return the host's keys by marker. ssh-keygen matches hashed names and patterns."""
    keys: dict[str, list[str]] = {"": [], "@revoked": []}
    for path in hop.known_hosts_files if shutil.which("ssh-keygen") else ():
        if not path.is_file():
            continue
        command = ["ssh-keygen", "-F", hop.key_name, "-f", str(path)]
        output = subprocess.run(command, capture_output=True, errors="replace").stdout
        for fields in map(str.split, output.splitlines()):
            if len(fields) >= 3 and not fields[0].startswith("#"):
                marker = fields.pop(0) if fields[0].startswith("@") else ""
                keys.setdefault(marker, []).append(" ".join(fields[1:3]))
    return keys
