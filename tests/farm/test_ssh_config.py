"""SSH configurations that OpenSSH accepts, and the cause that each failure names."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.farm.faults import LinkLost
from harness.farm.link import Link
from harness.farm.registry import DeviceEntry, parse_address
from harness.farm.ssh import SshTransport
from harness.farm.ssh_config import resolve_route
from tests.standin import wait_until
from tests.standin.sshd import make_key

HOST = "Host nx\n HostName 127.0.0.1\n Port {port}\n"
KEY = " IdentityFile ~/.ssh/board_key\n"
RELAY = """
import os, select, socket, sys
connection = socket.create_connection((sys.argv[1], int(sys.argv[2])))
if sys.argv[3:]:
    socket.send_fds(socket.socket(fileno=1), [b"0"], [connection.fileno()])
    sys.exit()
destinations = {0: connection.fileno(), connection.fileno(): 1}
while data := os.read(source := select.select(destinations, [], [])[0][0], 4096):
    os.write(destinations[source], data)
"""


@pytest.fixture
def sshd(lab, home):
    """A server that accepts ~/.ssh/board_key."""
    server = lab.machine()
    server.authorize(make_key(home / ".ssh/board_key"))
    (home / "relay").write_text(f"#!{sys.executable}{RELAY}")
    (home / "relay").chmod(0o755)
    return server


@pytest.fixture
def connect(sshd, home):
    """Write ~/.ssh/config, start the agent on `nx`, and return the host keys that were seen."""

    def connect_with_config(config, host="nx", confirm_key=lambda *_: True, **fields):
        (home / ".ssh/config").write_text(config.replace("{port}", str(sshd.port)))
        entry = DeviceEntry(host=host, python=sys.executable, **fields)
        transport = SshTransport("nx", entry, home, 15, confirm_key)
        Link("nx", transport, 60).close()
        return transport.host_keys

    return connect_with_config


@pytest.fixture
def start_agent():
    """Start an ssh-agent that holds the given keys, and return its socket's path."""
    with ExitStack() as resources:

        def start(*keys):
            # A socket's path must be short.
            path = f"{resources.enter_context(tempfile.TemporaryDirectory())}/agent"
            command = ["ssh-agent", "-D", "-a", path]
            agent = resources.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            resources.callback(agent.terminate)
            environment = os.environ | {"SSH_AUTH_SOCK": path}
            wait_until(lambda: not subprocess.call(["ssh-add", "-q", *keys], env=environment))
            return path

        yield start


def make_other_keys(directory, count=7):
    return [make_key(directory / f"other{index}") for index in range(count)]


def encrypt_key(path):
    subprocess.run(["ssh-keygen", "-qp", "-a1", "-N", "secret", "-f", path], check=True)


@pytest.mark.parametrize(
    "config",
    [
        f"Host old # replaced by nx\n Port 1\n{HOST}{KEY}",
        f"Host printer # the lab's printer\n Port 1\n{HOST}{KEY}",
        f"{HOST} IdentityFile ~/.ssh/board_key # lab key\n",
        f"{HOST}{KEY}Match final all\n ServerAliveInterval 30\n",
        f'Match exec "exit 1"\n Port 1\nMatch originalhost nx exec true\n{KEY}{HOST}',
        f"Match localnetwork 198.51.100.0/24\n ProxyJump 127.0.0.1:1\n{HOST}{KEY}",
        f"Match !localnetwork 127.0.0.0/8\n Port 1\n{HOST}{KEY}",
        f"Match host nx localnetwork 198.51.100.0/24,127.0.0.0/24\n{KEY}{HOST}",
        f"{HOST}{KEY} ProxyCommand $HOME/relay %h %p 2>/dev/null\n",
        f"{HOST}{KEY} ProxyCommand ~/relay %h %p pass\n ProxyUseFdpass yes\n",
        f"{HOST}{KEY} ProxyCommand none\nHost *\n ProxyCommand false\n",
        f"{HOST} IdentityFile %d/.ssh/missing-%h\n IdentityFile ${{HOME}}/.ssh/board_key\n",
        f"{HOST}{KEY} RemoteCommand tmux\n RequestTTY force\n".replace("\n", "\r\n"),
    ],
)
def test_configuration_reaches_the_intended_server(connect, sshd, config):
    assert connect(config) == {sshd.key_name: sshd.public_key}


@pytest.mark.parametrize("shell", ["tcsh -f", "dash"])
def test_agent_starts_under_any_login_shell(connect, sshd, shell):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"install {shell}")
    sshd.configure(f'ForceCommand exec {shell} -c "$SSH_ORIGINAL_COMMAND"')
    assert connect(HOST + KEY) == {sshd.key_name: sshd.public_key}


def test_ipv6_zone_is_resolved(home):
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text("Host nx\n HostName fe80::1%%lo\n")
    for address in ("nx", "nvidia@fe80::1%lo", "[fe80::1%lo]:22"):
        assert resolve_route("nx", address, None)[0].address == "[fe80::1%lo]:22"
    assert parse_address("ssh://nx:22") == (None, "nx", 22)


def test_every_default_path_follows_home(home):
    (hop,) = resolve_route("nx", "nx", None)
    assert home / ".ssh/known_hosts" in hop.known_hosts_files
    assert {path.parent for path in hop.default_identity_files} == {home / ".ssh"}


@pytest.mark.parametrize("identity", ["board_key.pub", "board_key"])
@pytest.mark.parametrize("variable", ["SSH_AUTH_SOCK", "LAB_AGENT", None])
def test_named_key_is_found_among_many_agent_keys(
    connect, sshd, home, start_agent, monkeypatch, identity, variable
):
    key = home / ".ssh/board_key"
    agent_socket = start_agent(*make_other_keys(home), key)
    if identity == "board_key":
        encrypt_key(key)
    (key if identity.endswith(".pub") else key.with_suffix(".pub")).unlink()
    config = f"{HOST} IdentityFile ~/.ssh/{identity}\n IdentitiesOnly yes\n"
    with pytest.raises(InputError, match=f"{identity} .*no agent holds"):
        connect(config)
    if variable:
        monkeypatch.setenv(variable, agent_socket)
    if variable != "SSH_AUTH_SOCK":
        config += f" IdentityAgent {f'${variable}' if variable else agent_socket}\n"
    assert connect(config) == {sshd.key_name: sshd.public_key}


def test_agent_keys_are_offered_only_where_allowed(connect, home, start_agent, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", start_agent(home / ".ssh/board_key"))
    assert connect(HOST)
    for line in ("IdentitiesOnly yes", "IdentityAgent none"):
        with pytest.raises(InputError, match="accepts none of your keys"):
            connect(f"{HOST} {line}\n")
    monkeypatch.setenv("SSH_AUTH_SOCK", start_agent(*make_other_keys(home)))
    with pytest.raises(InputError, match=r"too many rejected keys.*--identity"):
        connect(HOST)
    assert connect(HOST + KEY)


@pytest.mark.parametrize(
    ("source", "kind"),
    [("implied", "ecdsa"), ("CertificateFile", "ed25519"), ("agent", "ed25519"), ("agent", "rsa")],
)
def test_user_certificate_is_offered(connect, sshd, home, start_agent, source, kind):
    authority, key = make_key(home / "authority"), make_key(home / "signed", kind=kind)
    sign = ["ssh-keygen", "-q", "-s", authority, "-I", "test", "-n", getpass.getuser()]
    subprocess.run([*sign, f"{key}.pub"], check=True)
    sshd.configure(f"TrustedUserCAKeys {authority}.pub")
    lines = (
        f" IdentityAgent {start_agent(key)}\n" if source == "agent" else f" IdentityFile {key}\n"
    )
    if source == "CertificateFile":
        lines += f" CertificateFile {Path(f'{key}-cert.pub').rename(home / 'certificate')}\n"
    assert connect(HOST + lines) == {sshd.key_name: sshd.public_key}


def test_known_hosts_patterns_duplicates_and_revocations(connect, sshd, home):
    path = home / "known hosts"
    config = f'{HOST}{KEY} UserKnownHostsFile ~/missing "~/known hosts"\n'.replace("~", str(home))
    other_key = Path(f"{make_key(home / 'other')}.pub").read_text()
    path.write_text(f"[127.0.0.?]:* {sshd.public_key}\n{sshd.key_name} {other_key}")
    assert connect(config, confirm_key=None) == {sshd.key_name: sshd.public_key}
    path.write_text(f"@revoked * {sshd.public_key}\n")
    with pytest.raises(InputError, match="@revoked"):
        connect(config)


def test_stored_host_key_matches_in_any_letter_case(connect, sshd):
    config, stored = f"{HOST}{KEY} HostKeyAlias Lab-NX\n", {"Lab-NX": sshd.public_key}
    assert connect(config, confirm_key=None, host_keys=stored) == {"lab-nx": sshd.public_key}


def test_openssh_is_needed_only_for_a_configuration_file(connect, sshd, home, lab, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="Install the OpenSSH client"):
        connect(HOST)
    (home / ".ssh/config").unlink()
    (hop,) = resolve_route("nx", sshd.address, lab.key)
    assert (hop.user, hop.port, hop.identity_files) == (sshd.user, sshd.port, (lab.key,))


@pytest.mark.parametrize(
    ("config", "server_line", "error_type", "message"),
    [
        (f"{HOST} HostNmae x\n", "", InputError, r"config: line 4.*hostnmae"),
        (f"{HOST} IdentityFile ~/absent\n", "", InputError, "absent cannot be read"),
        (f"{HOST} IdentityFile ~/relay\n", "", InputError, "relay is damaged"),
        (f"{HOST} IdentityAgent ~/absent\n", "", InputError, "agent at .*absent is unavailable"),
        (f"{HOST} ProxyCommand ~/absent %h\n", "", InputError, r"status 127.*absent"),
        (f"{HOST} ProxyCommand sh -c 'echo expired >&2'\n", "", LinkLost, r"status 0 \(expired"),
        ("Host nx\n ProxyJump gate\nHost gate\n ProxyJump nx\n", "", InputError, "form a loop"),
        (
            HOST + KEY,
            "PubkeyAuthentication no\nPasswordAuthentication yes",
            InputError,
            "password",
        ),
        (HOST + KEY, "KexAlgorithms diffie-hellman-group1-sha1", InputError, "no algorithm"),
        (HOST + KEY, "MaxSessions 0", InputError, "refused to run a command"),
        (HOST + KEY, "ForceCommand echo Account locked", InputError, r"Account locked.*shell"),
        (HOST + KEY, "NoSuchKeyword 1", LinkLost, "no SSH handshake"),
        (
            f"{HOST} ProxyJump gate\n{HOST.replace('nx', 'gate')}{KEY}",
            "AllowTcpForwarding no",
            InputError,
            "jump host prohibits forwarding",
        ),
    ],
)
def test_error_names_the_cause(connect, sshd, config, server_line, error_type, message):
    sshd.configure(server_line)
    with pytest.raises(error_type, match=message) as error:
        connect(config)
    assert "power" not in str(error.value)


def test_closed_port_is_not_blamed_on_power(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(LinkLost, match=r"Nothing listens on port \d+: check the port"):
            connect("", host=f"127.0.0.1:{unused.getsockname()[1]}")
