"""Shows the unchanged agent the stand-in's files at a Jetson's paths, with no need for root."""

import builtins
import functools
import os
import subprocess
from types import SimpleNamespace

from state import State

BOARD = State()
MOVED = (
    "/etc/nv",
    "/proc/device-tree",
    "/proc/meminfo",
    "/proc/sys/kernel/",
    "/proc/uptime",
    "/sys/",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/sbin",
    "/usr/src/tensorrt",
    "/var/tmp/fireharness",
)


def moved(value):
    return BOARD.path(value) if isinstance(value, str) and value.startswith(MOVED) else value


def with_moved_paths(function):
    @functools.wraps(function)
    def call(*arguments, **options):
        return function(*map(moved, arguments), **options)

    return call


class Popen(subprocess.Popen):
    def __init__(self, argv, **options):
        super().__init__(list(map(moved, argv)), **dict(options, cwd=moved(options.get("cwd"))))


def disk_space(path):
    blocks = BOARD.config["free_disk_mb"]
    return SimpleNamespace(f_frsize=1_000_000, f_blocks=16_000, f_bavail=blocks, f_bfree=blocks)


for name in ("access", "listdir", "lstat", "mkdir", "open", "remove", "replace", "rmdir"):
    setattr(os, name, with_moved_paths(getattr(os, name)))
for name in ("scandir", "stat", "unlink"):
    setattr(os, name, with_moved_paths(getattr(os, name)))
builtins.open = with_moved_paths(builtins.open)
subprocess.Popen = Popen
os.statvfs = disk_space
os.sync = lambda: None
# An ordinary user, also where the tests run as root.
os.geteuid = lambda: 1000
