"""A farm file and the devices in it."""

import sys
import time

import tomlkit

from harness.farm import add_device
from harness.farm.registry import DeviceEntry, store_device
from tests.standin.board import StandInJetson
from tests.standin.sshd import Sshd, make_key


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Lab:
    def __init__(self, folder):
        self.folder = folder / "lab"
        self.key = make_key(self.folder / "client_key")
        self.farm_file = self.folder / "farm.toml"
        self.farm_file.write_text("format = 1\n")
        self.settings(cool_down_s=0, reconnect_s=20)
        self._devices = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for device in self._devices:
            device.close()

    def settings(self, **values):
        document = tomlkit.parse(self.farm_file.read_text())
        document.setdefault("settings", {}).update(values)
        self.farm_file.write_text(tomlkit.dumps(document))

    def jetson(self, name=None, *, tags=(), **options):
        """A stand-in board, written into the farm file if it is given a name."""
        board = StandInJetson(self._next_folder(), self.key, **options)
        self._devices.append(board)
        if name:
            self._write_entry(name, board.sshd, tags=tags)
        return board

    def machine(self, name=None, *, tags=()):
        """This machine behind sshd, in the farm file for ONNX Runtime if it is given a name."""
        sshd = Sshd(self._next_folder(), self.key)
        self._devices.append(sshd)
        if name:
            self._write_entry(name, sshd, runtime="onnxruntime", python=sys.executable, tags=tags)
        return sshd

    def register(self, name, sshd, **options):
        """As `device add` does, which also stores the set-up."""
        usual = {"identity": self.key, "confirm_key": lambda *_: True, "farm_file": self.farm_file}
        return add_device(name, sshd.address, **usual | options)

    def _write_entry(self, name, sshd, **options):
        keys = {sshd.key_name: sshd.public_key}
        entry = DeviceEntry(host=sshd.address, identity=str(self.key), host_keys=keys, **options)
        store_device(self.farm_file, name, entry)

    def _next_folder(self):
        return self.folder / f"device{len(self._devices)}"
