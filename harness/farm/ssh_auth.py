"""Public-key authentication with the keys that OpenSSH would offer."""

import base64
import copy
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import paramiko
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob

from harness.farm.ssh_config import Hop

AGENT_TIMEOUT_S = 30
PRIVATE_KEY_MAGIC = b"openssh-key-v1\0"
_KEY_ERRORS = (OSError, ValueError, paramiko.SSHException)


class _AgentKey(paramiko.AgentKey):
    def asbytes(self) -> bytes:
        """paramiko returns the bare key for a certificate that the agent holds."""
        return self.blob

    def sign_ssh_data(self, data: Any, algorithm: str | None = None) -> Any:
        """An exception here would end the connection; an empty signature skips only this key."""
        with suppress(paramiko.SSHException, OSError):
            return super().sign_ssh_data(data, algorithm)
        return b""


class KeyRing:
    """The keys for one hop. `problems` says why a configured key or the agent is unusable."""

    def __init__(self, hop: Hop) -> None:
        self.problems: list[str] = []
        self._hop = hop
        self._agent_socket = socket.socket(socket.AF_UNIX)

    def close(self) -> None:
        self._agent_socket.close()

    def iterate_keys(self) -> Iterator[paramiko.PKey]:
        """Yield each key once, after its certificates. Files are loaded only when reached."""
        certificates = self._read_certificates()
        offered: set[bytes] = set()
        for key in self._iterate_candidates():
            if key.asbytes() in offered:
                continue
            offered.add(key.asbytes())
            for certificate in certificates:
                if _is_same_key(certificate.key_blob, key.asbytes()):
                    yield _attach_certificate(key, certificate)
            yield _attach_certificate(key, None)

    def _iterate_candidates(self) -> Iterator[paramiko.PKey]:
        """Named keys come first, because a server disconnects after a few rejected keys."""
        hop, agent_keys = self._hop, self._list_agent_keys()

        def find_in_agent(path: Path) -> list[_AgentKey]:
            public_key = _read_public_key(path)
            return [key for key in agent_keys if public_key and _is_same_key(key.blob, public_key)]

        for path in hop.identity_files:
            yield from find_in_agent(path) or self._load_private_key(path)
        for path in hop.default_identity_files:
            yield from find_in_agent(path)
        if not hop.identities_only:
            yield from agent_keys
        for path in hop.default_identity_files:
            if path.is_file() and not find_in_agent(path):
                yield from self._load_private_key(path)

    def _list_agent_keys(self) -> list[_AgentKey]:
        if not self._hop.agent_socket:
            return []
        # paramiko.Agent connects to $SSH_AUTH_SOCK only.
        agent = AgentSSH()
        try:
            self._agent_socket.settimeout(AGENT_TIMEOUT_S)
            self._agent_socket.connect(self._hop.agent_socket)
            agent._connect(self._agent_socket)  # type: ignore[attr-defined]
        except (OSError, paramiko.SSHException) as error:
            cause = getattr(error, "strerror", None) or error
            self.problems.append(f"the agent at {self._hop.agent_socket} is unavailable: {cause}")
        return [_AgentKey(key.agent, key.blob) for key in agent.get_keys()]

    def _load_private_key(self, path: Path) -> Iterator[paramiko.PKey]:
        if path.suffix == ".pub" and not path.name.endswith("-cert.pub") and path.is_file():
            self.problems.append(f"{path} is a public key, and no agent holds its private key")
            return
        try:
            key = paramiko.PKey.from_path(path)
        except (TypeError, paramiko.PasswordRequiredException):
            self.problems.append(f"{path} has a passphrase, and no agent holds it")
        except OSError as error:
            self.problems.append(f"{path} cannot be read: {error.strerror}")
        except Exception:  # The key parsers of paramiko and cryptography share no base class.
            self.problems.append(f"{path} is damaged, or of a format that needs `ssh-add`")
        else:
            yield key

    def _read_certificates(self) -> list[PublicBlob]:
        implied = [
            Path(f"{str(path).removesuffix('.pub').removesuffix('-cert')}-cert.pub")
            for path in (*self._hop.identity_files, *self._hop.default_identity_files)
        ]
        certificates = []
        for path in dict.fromkeys([*self._hop.certificate_files, *implied]):
            with suppress(*_KEY_ERRORS):
                certificates.append(PublicBlob.from_file(path))
        return certificates


def _attach_certificate(key: paramiko.PKey, certificate: PublicBlob | None) -> paramiko.PKey:
    result = _AgentKey(key.agent, key.blob) if isinstance(key, _AgentKey) else copy.copy(key)
    result.public_blob = certificate
    return result


def _is_same_key(first_blob: bytes, second_blob: bytes) -> bool:
    """Either may be a certificate, in which the key's fields follow the type and a nonce."""
    fields = []
    for message in map(paramiko.Message, (first_blob, second_blob)):
        if b"-cert-" in message.get_binary():
            message.get_binary()
        fields.append(message.get_remainder())
    shorter, longer = sorted(fields, key=len)
    return longer.startswith(shorter)


def _read_public_key(path: Path) -> bytes | None:
    """Look where OpenSSH does: the file, FILE.pub, then a private key's unencrypted header."""
    for public_path in (path, Path(f"{path}.pub")):
        with suppress(*_KEY_ERRORS):
            return PublicBlob.from_file(public_path).key_blob
    with suppress(*_KEY_ERRORS):
        content = base64.b64decode("".join(path.read_text().strip().splitlines()[1:-1]))
        if content.startswith(PRIVATE_KEY_MAGIC):
            header = paramiko.Message(content.removeprefix(PRIVATE_KEY_MAGIC))
            for _field in ("cipher", "kdf", "kdf options"):
                header.get_binary()
            header.get_int()  # The number of keys, which is always 1.
            return header.get_binary()
    return None
