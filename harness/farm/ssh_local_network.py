"""`Match localnetwork` for OpenSSH before 9.4, which rejects a file that contains it."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_network
from pathlib import Path

from harness.errors import InputError

UNSUPPORTED_MESSAGE = "unsupported match attribute localnetwork"
_MATCH_LINE = re.compile(rb"^[ \t]*match\b[^#\n]*", re.IGNORECASE | re.MULTILINE)
_CRITERION = re.compile(rb'(?<=[\s!=])localnetwork[ \t=]+"?([^\s"]+)"?', re.IGNORECASE)


def evaluate_local_networks(config_path: Path) -> bytes:
    """Return the file with each criterion replaced by `exec true` or `exec false`."""
    addresses = _read_local_addresses()

    def evaluate_criterion(criterion: re.Match[bytes]) -> bytes:
        try:
            networks = [ip_network(text) for text in criterion[1].decode().split(",")]
        except ValueError as error:
            raise InputError(
                f"{config_path}: invalid `Match localnetwork` ({error}). "
                "Write networks as in 192.168.55.0/24."
            ) from None
        is_local = any(address in network for address in addresses for network in networks)
        return b"exec true" if is_local else b"exec false"

    content = config_path.read_bytes()
    return _MATCH_LINE.sub(lambda line: _CRITERION.sub(evaluate_criterion, line[0]), content)


def _read_local_addresses() -> list[IPv4Address | IPv6Address]:
    ipv4_routes, ipv6_table = Path("/proc/net/fib_trie"), Path("/proc/net/if_inet6")
    if not ipv4_routes.exists():
        raise InputError("`Match localnetwork` needs OpenSSH 9.4 on this system. Upgrade `ssh`.")
    ipv4 = re.findall(r"([\d.]+)\n(?: +/.*\n)*? +/32 host LOCAL", ipv4_routes.read_text())
    ipv6 = ipv6_table.read_text().splitlines() if ipv6_table.exists() else []
    return [*map(IPv4Address, ipv4), *(IPv6Address(int(line[:32], 16)) for line in ipv6)]
