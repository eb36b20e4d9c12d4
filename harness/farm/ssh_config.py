"""The connection parameters of a host, as OpenSSH resolves them (`ssh -G`)."""

import getpass
import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import InputError
from harness.farm.faults import LinkLost
from harness.farm.registry import parse_address
from harness.farm.ssh_local_network import UNSUPPORTED_MESSAGE, evaluate_local_networks

MAX_JUMP_DEPTH = 8
# `Match exec` and `CanonicalizeHostname` can block.
RESOLVE_TIMEOUT_S = 30
SYSTEM_CONFIG = "/etc/ssh/ssh_config"
# Where no IdentityFile is set, every OpenSSH release lists at least these.
DEFAULT_IDENTITIES = ("~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519")

# Each keyword that `ssh -G` prints, with the values of all its lines.
Options = Mapping[str, list[str]]


@dataclass(frozen=True)
class Hop:
    """One SSH connection: to the device, or to a jump host before it."""

    user: str
    host: str
    port: int
    key_alias: str | None = None
    identity_files: tuple[Path, ...] = ()
    default_identity_files: tuple[Path, ...] = ()
    identities_only: bool = False
    certificate_files: tuple[Path, ...] = ()
    agent_socket: str | None = None
    known_hosts_files: tuple[Path, ...] = ()
    proxy_command: str | None = None
    proxy_passes_descriptor: bool = False
    proxy_jump: str | None = None
    bind_address: str | None = None
    connect_timeout_s: float = 0

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def key_name(self) -> str:
        """The host's name in known_hosts."""
        return self.key_alias or (self.host if self.port == 22 else f"[{self.host}]:{self.port}")


def resolve_route(device: str, address: str, identity: Path | None) -> list[Hop]:
    """Return the jump hosts in order, then the device. `identity` is offered first to each."""
    hops = _resolve_jumps(device, address, depth=0)
    if identity:
        return [replace(hop, identity_files=(identity, *hop.identity_files)) for hop in hops]
    return hops


def _resolve_jumps(device: str, address: str, depth: int) -> list[Hop]:
    if depth > MAX_JUMP_DEPTH:
        raise InputError(
            f"{device}: the ProxyJump lines for {address} form a loop. "
            f"Set `ProxyJump none` for the jump host in {_get_config_path()}."
        )
    hop = _resolve_hop(device, address)
    if not hop.proxy_jump:
        return [hop]
    # As in OpenSSH, only the first host of a list uses its own ProxyJump or ProxyCommand.
    first, *later = hop.proxy_jump.split(",")
    route = _resolve_jumps(device, first, depth + 1)
    return [*route, *(_resolve_hop(device, jump) for jump in later), hop]


def _resolve_hop(device: str, address: str) -> Hop:
    try:
        user, alias, port = parse_address(address)
    except ValueError as error:
        raise InputError(
            f"{device}: the ProxyJump host '{address}' is invalid: {error}."
        ) from None
    if not shutil.which("ssh"):
        if _get_config_path().exists():
            raise InputError(
                f"{device}: `ssh` is needed to read {_get_config_path()}, and is not on PATH. "
                "Install the OpenSSH client (openssh-client)."
            )
        values = {"user": user or getpass.getuser(), "hostname": alias, "port": str(port or 22)}
        return _build_hop(alias, {keyword: [value] for keyword, value in values.items()})
    arguments = [*(["-l", user] if user else []), *(["-p", str(port)] if port else [])]
    return _build_hop(alias, _query_openssh(device, [*arguments, "--", alias]))


def _get_config_path() -> Path:
    return Path.home() / ".ssh" / "config"


def _get_account_home() -> Path:
    """OpenSSH takes the home directory from the password database, and ignores $HOME."""
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return Path.home()


def _query_openssh(device: str, arguments: list[str]) -> Options:
    path = _get_config_path()
    is_default_path = Path.home() == _get_account_home()
    selection = [] if is_default_path else ["-F", str(path) if path.exists() else os.devnull]
    result = _run_ssh(device, [*selection, *arguments])
    if result.returncode and UNSUPPORTED_MESSAGE in result.stderr.lower() and path.exists():
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(evaluate_local_networks(path))
            if is_default_path:  # -F turns the system configuration off.
                copy.write(f"\nMatch all\nInclude {SYSTEM_CONFIG}\n".encode())
            copy.flush()
            result = _run_ssh(device, ["-F", copy.name, *arguments])
            result.stderr = result.stderr.replace(copy.name, str(path))
    if result.returncode:
        cause = "; ".join(line.rstrip(". ") for line in result.stderr.splitlines()[:3])
        if "Could not resolve" in cause:
            raise LinkLost(f"{device}: {cause}. Check the name and CanonicalDomains in {path}.")
        raise InputError(
            f"{device}: OpenSSH rejects the SSH configuration ({cause}). "
            f"Fix it, so that `ssh -G {arguments[-1]}` succeeds."
        )
    options = defaultdict(list)
    for line in result.stdout.splitlines():
        keyword, _, value = line.partition(" ")
        options[keyword.lower()].append(value)
    return dict(options)


def _run_ssh(device: str, arguments: list[str]) -> subprocess.CompletedProcess[str]:
    # -G prints ControlPath expanded, which gives the value of %C. No connection is opened.
    command = ["ssh", "-G", "-T", "-o", "ControlPath=%C", *arguments]
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            timeout=RESOLVE_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise LinkLost(
            f"{device}: `ssh -G {arguments[-1]}` did not finish in {RESOLVE_TIMEOUT_S} s. "
            f"Check the `Match exec` commands in {_get_config_path()}."
        ) from None


def _build_hop(alias: str, options: Options) -> Hop:
    values = {keyword: lines[0] for keyword, lines in options.items() if lines[0] != "none"}
    tokens = _build_tokens(alias, values)

    def expand_paths(paths: Iterable[str]) -> tuple[Path, ...]:
        expanded = (_expand_tokens(_expand_variables(path), tokens) for path in paths)
        # Path.expanduser would raise for an unknown ~user.
        return tuple(map(Path, map(os.path.expanduser, expanded)))

    identities_only = values.get("identitiesonly") == "yes"
    identities = [path for path in options.get("identityfile", ()) if path != "none"]
    default_identities = [] if identities_only else list(DEFAULT_IDENTITIES)
    if set(DEFAULT_IDENTITIES) <= set(identities):
        identities, default_identities = [], identities
    # -G separates these paths with spaces, and does not quote a space inside one.
    known_hosts = " ".join(
        values.get(f"{scope}knownhostsfile", "") for scope in ("user", "global")
    )
    known_hosts_paths = filter(None, re.split(r" +(?=[/~]|$)", known_hosts))
    proxy_command = values.get("proxycommand")
    return Hop(
        user=values["user"],
        host=values["hostname"],
        port=int(values["port"]),
        key_alias=values.get("hostkeyalias"),
        identity_files=expand_paths(identities),
        default_identity_files=expand_paths(default_identities),
        identities_only=identities_only,
        certificate_files=expand_paths(options.get("certificatefile", ())),
        agent_socket=_get_agent_socket(options.get("identityagent", ["SSH_AUTH_SOCK"])[0]),
        known_hosts_files=tuple(map(_rebase_on_home, known_hosts_paths)),
        proxy_command=proxy_command and _expand_tokens(proxy_command, tokens),
        proxy_passes_descriptor=values.get("proxyusefdpass") == "yes",
        proxy_jump=values.get("proxyjump"),
        bind_address=values.get("bindaddress"),
        connect_timeout_s=float(values.get("connecttimeout", 0)),
    )


def _build_tokens(alias: str, values: Mapping[str, str]) -> dict[str, str]:
    """The TOKENS of ssh_config(5), which -G leaves in key paths and in ProxyCommand."""
    return {
        "%": "%",
        "C": values.get("controlpath", ""),
        "d": str(Path.home()),
        "h": values["hostname"],
        "i": str(os.getuid()),
        "j": values.get("proxyjump", ""),
        "k": values.get("hostkeyalias", alias),
        "L": socket.gethostname().partition(".")[0],
        "l": socket.gethostname(),
        "n": alias,
        "p": values["port"],
        "r": values["user"],
        "u": getpass.getuser(),
    }


def _expand_tokens(text: str, tokens: Mapping[str, str]) -> str:
    return re.sub(r"%(.)", lambda match: tokens.get(match[1], match[0]), text)


def _expand_variables(text: str) -> str:
    return re.sub(r"\$\{(\w+)}", lambda match: os.environ.get(match[1], match[0]), text)


def _get_agent_socket(identity_agent: str) -> str | None:
    if identity_agent == "none":
        return None
    if identity_agent == "SSH_AUTH_SOCK" or identity_agent.startswith("$"):
        return os.environ.get(identity_agent.strip("${}"))
    return str(_rebase_on_home(identity_agent))


def _rebase_on_home(text: str) -> Path:
    """Make a path in which OpenSSH has already expanded ~ follow $HOME, as key paths do."""
    path, account_home = Path(text).expanduser(), _get_account_home()
    if not path.is_relative_to(account_home):
        return path
    rebased = Path.home() / path.relative_to(account_home)
    return rebased if path.is_relative_to(account_home / ".ssh") or rebased.exists() else path
