"""Where trials train: in this process, or in one process for each local GPU."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

import torch

from harness.errors import InputError, ModelFault
from harness.tasks.task import Task, Trained, TrainingJob
from harness.training.hardware import describe_training_device

OnStep = Callable[[float], None]


class Trainers(Protocol):
    slots: int
    label: str

    def submit(self, job: TrainingJob, on_step: OnStep) -> Future[Trained]:
        """Only training in this process calls `on_step`, and it returns when it is done."""


@contextmanager
def open_trainers(task: Task, workers: int | None, ray_address: str | None) -> Iterator[Trainers]:
    if ray_address:
        try:
            from harness.search.ray_trainers import open_ray_trainers
        except ModuleNotFoundError:
            raise InputError("--ray-address needs Ray. Install the 'ray' extra.") from None
        with open_ray_trainers(task, ray_address) as cluster:
            yield cluster
    elif (count := workers or torch.cuda.device_count()) > 1:
        processes = _Processes(task, count)
        try:
            yield processes
        finally:
            processes.close()
    else:
        yield _ThisProcess(task)


class _ThisProcess:
    def __init__(self, task: Task) -> None:
        self._task, self.slots, self.label = task, 1, describe_training_device()

    def submit(self, job: TrainingJob, on_step: OnStep) -> Future[Trained]:
        result: Future[Trained] = Future()
        try:
            result.set_result(self._task.train(job, on_step))
        except ModelFault as fault:
            result.set_exception(fault)
        return result


class _Processes:
    def __init__(self, task: Task, count: int) -> None:
        self._task, self.slots = task, count
        self.label = f"{count} processes on {describe_training_device()}"
        context = multiprocessing.get_context("spawn")
        # Workers end when this pipe closes, which the system also does after a kill -9.
        lifeline, self._lifeline = context.Pipe(duplex=False)
        arguments = context.Value("i", 0), max(1, torch.get_num_threads() // count), lifeline
        self._pool = ProcessPoolExecutor(count, context, _start_worker, arguments)

    def submit(self, job: TrainingJob, on_step: OnStep) -> Future[Trained]:
        return self._pool.submit(train_quietly, self._task, job)

    def close(self) -> None:
        self._lifeline.close()
        self._pool.shutdown(cancel_futures=True)


def train_quietly(task: Task, job: TrainingJob) -> Trained:
    return task.train(job, lambda _: None)


def _start_worker(started: Any, threads: int, lifeline: Any) -> None:
    def exit_with_parent() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    with started.get_lock():
        if torch.cuda.is_available():
            torch.cuda.set_device(started.value % torch.cuda.device_count())
        started.value += 1
