"""A run on disk. Its SQLite file is the authority; everything else there follows from it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from harness.errors import InputError
from harness.search.records import RunInfo, Trial
from harness.storage import atomic_path, refuse_newer_format, remove_drafts

FORMAT = 2
DATABASE = "run.sqlite"
LOCK = ".lock"


@dataclass
class Run:
    folder: Path
    info: RunInfo
    trials: list[Trial]

    def trial_dir(self, trial: Trial) -> Path:
        return self.folder / "trials" / f"{trial.number:04}"

    def save(self, trial: Trial | None = None) -> None:
        """Commit the run's information, and one trial with it."""
        with _connect(self.folder / DATABASE) as database:
            database.execute(f"PRAGMA user_version = {FORMAT}")
            database.execute("UPDATE run SET info = ?", [self.info.model_dump_json()])
            if trial is not None:
                row = trial.number, trial.model_dump_json()
                database.execute("REPLACE INTO trials VALUES (?, ?)", row)


def read_run(folder: Path | str) -> Run:
    path = Path(folder, DATABASE)
    if not path.is_file():
        raise InputError(f"{folder}: is not a run. Name the folder that a search wrote.")
    with _connect(path) as database:
        refuse_newer_format(path, database.execute("PRAGMA user_version").fetchone()[0], FORMAT)
        info_rows = database.execute("SELECT info FROM run").fetchall()
        rows = database.execute("SELECT record FROM trials ORDER BY number").fetchall()
    try:
        ((info,),) = info_rows
        trials = [Trial.model_validate_json(record) for (record,) in rows]
        if [trial.number for trial in trials] != list(range(len(trials))):
            raise ValueError
        return Run(Path(folder), RunInfo.model_validate_json(info), trials)
    except ValueError:
        raise InputError(f"{path}: is damaged. Restore it from a copy.") from None


@contextmanager
def own_run(folder: Path, info: RunInfo) -> Iterator[Run]:
    """Create or resume a run, which no other search may then touch."""
    path = folder / DATABASE
    with own_folder(folder, DATABASE):
        if not path.exists():
            _create(path, info)
        run = read_run(folder)
        if not run.trials:
            run.info = info
        if differences := run.info.differences(info):
            raise InputError(
                f"{folder}: was started with other settings ({'; '.join(differences[:3])}). "
                "Use the old ones to resume it, or another --out."
            )
        run.info.budget, run.info.data = info.budget, info.data
        run.info.space_summary = info.space_summary
        yield run


@contextmanager
def own_folder(folder: Path, marker: str) -> Iterator[None]:
    """Lock a folder that is new, empty or holds our `marker`. The lock dies with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / marker).exists() and any(p.name[0] != "." for p in folder.iterdir()):
        raise InputError(f"{folder}: holds other files. Give --out a new folder.")
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{folder}: another command is running there. Wait for it, or use another --out."
        ) from None
    try:
        remove_drafts(folder)
        yield
    finally:
        lock.release()


def _create(path: Path, info: RunInfo) -> None:
    with atomic_path(path) as draft, _connect(draft) as database:
        database.execute(f"PRAGMA user_version = {FORMAT}")
        database.execute("CREATE TABLE run (info TEXT NOT NULL)")
        database.execute("CREATE TABLE trials (number INTEGER PRIMARY KEY, record TEXT NOT NULL)")
        database.execute("INSERT INTO run VALUES (?)", [info.model_dump_json()])


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            yield database
    except sqlite3.DatabaseError as error:
        # SQLITE_ERROR is a missing table, and an error without a code is undecodable text.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            raise InputError(
                f"{path}: {error}. Check the disk, then run the command again."
            ) from None
        raise InputError(f"{path}: is damaged ({error}). Restore it from a copy.") from None
