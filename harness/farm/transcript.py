"""A link that keeps the raw output of everything that it runs and reads on a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from harness.farm.link import Completed, Link


@dataclass(frozen=True)
class TranscriptEntry:
    file_name: str
    content: object
    """A tool's text, or for files that were read, their texts by path."""
    argv: tuple[str, ...] | None = None
    exit_status: int | None = None


class RecordingLink(Link):
    @cached_property
    def transcript(self) -> list[TranscriptEntry]:
        return []

    def call(self, request: str, **arguments: object) -> dict[str, Any]:
        answer = super().call(request, **arguments)
        if request == "read" and answer:
            self.transcript.append(TranscriptEntry("files.json", answer))
        elif restore := answer.get("restore"):
            self.transcript.append(TranscriptEntry("restore.txt", restore["log"]))
        return answer

    def get(self, name: str) -> bytes:
        content = super().get(name)
        if name.endswith(".json"):
            self.transcript.append(TranscriptEntry(name, content.decode(errors="replace")))
        return content

    def run(self, argv: Sequence[str], *arguments: Any, **options: Any) -> Completed:
        completed = super().run(argv, *arguments, **options)
        self._record_command(argv, completed.output, completed.status)
        if sampler := options.get("sampler"):
            self._record_command(sampler, "".join(f"{line}\n" for _, line in completed.samples))
        if completed.watched:
            self.transcript.append(TranscriptEntry("sensors.json", completed.watched))
        return completed

    def _record_command(self, argv: Sequence[str], output: str, status: int | None = None) -> None:
        if argv[0] == self.host.python:
            # Our own script, whose source is an argument.
            tool, argv = "python", ["python", *argv[3:]]
        else:
            tool = PurePosixPath(argv[2] if argv[0] == "sudo" else argv[0]).name
        self.transcript.append(TranscriptEntry(f"{tool}.txt", output, tuple(argv), status))
