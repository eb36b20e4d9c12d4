"""Training on a Ray cluster. Tiles, checkpoints and models travel through Ray, not a disk."""

import logging
import socket
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

from harness.errors import DeviceFault, InputError, ModelFault
from harness.locations import cache_dir
from harness.search.trainers import OnStep, train_quietly
from harness.storage import write_bytes
from harness.tasks.task import Task, Trained, TrainingJob

CONNECT_TIMEOUT_S = 10
MAX_CPUS_PER_TRIAL = 4
RETRIES_AFTER_NODE_LOSS = 5

Files = dict[str, bytes]


@contextmanager
def open_ray_trainers(task: Task, address: str) -> Iterator["_RayTrainers"]:
    try:
        if address != "auto":
            # Ray itself would try a closed port for minutes.
            head = urlsplit(f"//{address}")
            socket.create_connection((head.hostname, head.port or 0), CONNECT_TIMEOUT_S).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{address}: cannot join a Ray cluster ({error}). Give the HOST:PORT that 'ray start' "
            "printed, and use the cluster's token and versions."
        ) from None
    try:
        yield _RayTrainers(task, address)
    finally:
        ray.shutdown()


class _RayTrainers:
    def __init__(self, task: Task, address: str) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = int(sum(node.get("GPU", 0) for node in nodes))
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
        if not cores:
            raise InputError(f"{address}: the Ray cluster has no CPUs. Start a node with some.")
        cpus = min(MAX_CPUS_PER_TRIAL, *cores)
        self.slots = gpus or sum(count // cpus for count in cores)
        self.label = f"{self.slots} {'GPUs' if gpus else 'CPU workers'} of the Ray cluster"
        self._address = address
        self._train = ray.remote(_train_on_node).options(
            num_cpus=cpus, num_gpus=min(gpus, 1), max_retries=RETRIES_AFTER_NODE_LOSS
        )
        self._task = ray.put(task)
        self._tiles = ray.put(
            {path: ray.put((cache_dir() / path).read_bytes()) for path in task.cache_files()}
        )

    def submit(self, job: TrainingJob, on_step: OnStep) -> Future[Trained]:
        result: Future[Trained] = Future()

        def bring_home(remote: Future[Any]) -> None:
            try:
                outcome, files = remote.result()
                _write_files(job.folder, files)
            except Exception as error:
                cause = str(error).strip().splitlines()[-1:]
                outcome = DeviceFault(
                    f"{self._address}: training failed on the Ray cluster ({''.join(cause)}). "
                    "Check its nodes, then run the same command to resume."
                )
            if isinstance(outcome, Trained):
                result.set_result(outcome)
            else:
                result.set_exception(outcome)

        remote = self._train.remote(self._task, job, _read_files(job.folder), self._tiles)
        remote.future().add_done_callback(bring_home)
        return result


def _train_on_node(
    task: Task, job: TrainingJob, files: Files, tiles: dict[Path, Any]
) -> tuple[Trained | ModelFault, Files]:
    for path, content in tiles.items():
        if not (cache_dir() / path).exists():
            write_bytes(cache_dir() / path, ray.get(content))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_files(folder, files)
        try:
            return train_quietly(task, replace(job, folder=folder)), _read_files(folder)
        except ModelFault as fault:
            return fault, {}


def _read_files(folder: Path) -> Files:
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def _write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        write_bytes(folder / name, content)
