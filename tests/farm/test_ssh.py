"""Reaching a device as `ssh` would, against a real sshd."""

import subprocess
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.farm import add_device, list_devices, remove_device
from tests.standin.sshd import make_key


@pytest.fixture
def dot_ssh(home):
    (home / ".ssh").mkdir()
    return home / ".ssh"


def trust(*_):
    return True


def test_an_unknown_key_is_shown_and_a_changed_one_refused(lab):
    sshd, shown = lab.jetson().sshd, []
    listed = subprocess.check_output(["ssh-keygen", "-lf", sshd.host_key], text=True)
    with pytest.raises(InputError, match=r"unknown.*--accept-host-key"):
        lab.register("nx", sshd, confirm_key=lambda _, key: shown.append(key))
    assert shown == [f"ssh-ed25519 {listed.split()[1]}"] and not list_devices()

    lab.register("nx", sshd)
    for kind in ("ed25519", "ecdsa"):
        make_key(sshd.host_key, kind=kind)
        (report,) = list_devices()
        assert report.state == "faulty" and "has changed" in report.problems[0].cause
        with pytest.raises(InputError, match=r"has changed.*device remove nx"):
            lab.register("nx", sshd)
    remove_device("nx")
    assert lab.register("nx", sshd).can_measure


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_hashed_known_hosts_are_followed_and_never_written(lab, dot_ssh, kind):
    sshd, known = lab.jetson().sshd, dot_ssh / "known_hosts"
    make_key(sshd.host_key, kind=kind)
    known.write_text(f"@cert-authority * ssh-ed25519 AAAA\n{sshd.key_name} {sshd.public_key}\n")
    subprocess.run(["ssh-keygen", "-H", "-f", known], capture_output=True)
    before = known.read_bytes()
    assert lab.register("nx", sshd, confirm_key=None).can_measure
    assert list_devices()[0].state == "up"
    remove_device("nx")
    make_key(sshd.host_key)
    with pytest.raises(InputError, match=r"has changed.*ssh-keygen -R"):
        lab.register("nx", sshd)
    assert known.read_bytes() == before


def test_an_alias_behind_a_jump_host_in_an_included_file(lab, dot_ssh):
    gate, board = lab.machine(), lab.jetson().sshd
    (dot_ssh / "config").write_text(f'Include lab.d/*\nHost *\n  IdentityFile "{lab.key}"\n')
    (dot_ssh / "lab.d").mkdir()
    (dot_ssh / "lab.d/boards").write_text(
        f"Host gate\n  HostName 127.0.0.1\n  Port {gate.port}\n"
        f"Host lab-nx\n  HostName 127.0.0.1\n  Port {board.port}\n  ProxyJump gate\n"
    )
    assert add_device("nx", "lab-nx", confirm_key=trust).setup.module == "Jetson Xavier NX"
    assert list_devices()[0].state == "up"
    assert gate.connections == board.connections == 2
    gate.close()
    assert list_devices()[0].state == "down"


def test_the_default_key_file_is_found(lab, dot_ssh):
    sshd = lab.jetson().sshd
    with pytest.raises(InputError, match=r"accepts none of your keys.*ssh-copy-id"):
        add_device("nx", sshd.address, confirm_key=trust)
    sshd.authorize(make_key(dot_ssh / "id_ecdsa", kind="ecdsa"))
    assert add_device("nx", sshd.address, confirm_key=trust).can_measure


def test_what_a_login_script_prints_does_no_harm(lab):
    sshd = lab.jetson().sshd
    chatty = sshd.home / "python"
    chatty.write_text('#!/bin/sh\nprintf "Welcome!\\nno newline"\nexec python3 "$@"\n')
    chatty.chmod(0o755)
    assert lab.register("nx", sshd, python="~/python").can_measure


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"python": "/no/python"}, r"agent did not start.*--python"),
        ({"runtime": "onnxruntime", "power_mode": "10W"}, "--power-mode is for TensorRT"),
        ({"identity": Path("/no/key")}, "/no/key is not a file"),
        ({"runtime": "onnxruntime"}, r"cannot import onnxruntime.*pip install"),
    ],
)
def test_a_device_that_cannot_work_is_not_stored(lab, options, message):
    with pytest.raises(InputError, match=message):
        lab.register("nx", lab.jetson().sshd, **options)
    assert not list_devices()
