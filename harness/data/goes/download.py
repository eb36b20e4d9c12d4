"""Fetching CONUS scans from NOAA's public buckets, anonymously."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from humanfriendly import format_size

from harness.data.goes.names import NAME, products
from harness.errors import InputError
from harness.progress import Progress
from harness.storage import atomic_path

NOAA_ENDPOINT = "https://s3.us-east-1.amazonaws.com"
SATELLITES = (16, 17, 18, 19)
FOLDERS = ("ABI-L1b-RadC", "ABI-L2-FDCC")
MAX_DAYS = 366
PARALLEL_REQUESTS = 4


@dataclass(frozen=True)
class Period:
    satellite: int
    first: date
    last: date
    every: timedelta

    def __post_init__(self) -> None:
        if self.satellite not in SATELLITES:
            raise InputError(f"--satellite is {self.satellite}. Give 16, 17, 18 or 19.")
        if not 0 <= (self.last - self.first).days < MAX_DAYS:
            raise InputError(f"Give an --end from the day of --start to {MAX_DAYS} days after it.")
        if self.every <= timedelta(0):
            raise InputError("--every is not above zero. Give a time such as 30m or 3h.")

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(n) for n in range((self.last - self.first).days + 1)]


def download(period: Period, folder: Path, endpoint: str | None, progress: Progress) -> list[Path]:
    """The period's files. One that is already whole in `folder` is not fetched again."""
    bucket = f"noaa-goes{period.satellite}"
    with _bucket_client(endpoint or NOAA_ENDPOINT, bucket) as client:
        sizes: dict[str, int] = {}
        for number, day in enumerate(period.days):
            progress.update(f"Listing {day}", number / len(period.days))
            sizes |= _listing(client, bucket, day)
        paths = {key: folder / key.rpartition("/")[2] for key in _chosen(sizes, period)}
        if not paths:
            raise InputError(
                f"{bucket}: has no band 7 with a fire mask from {period.first} to {period.last}. "
                "Check that this satellite was working then."
            )
        missing = [
            k for k, path in paths.items() if not path.is_file() or path.stat().st_size != sizes[k]
        ]
        needed = sum(map(sizes.__getitem__, missing))
        folder.mkdir(parents=True, exist_ok=True)
        if needed > shutil.disk_usage(folder).free:
            raise InputError(f"{folder}: has no room for {format_size(needed)}. Raise --every.")
        progress.say(
            f"Fetching {len(missing)} of {len(paths)} files, {format_size(needed)}, to {folder}."
        )

        def fetch(key: str) -> None:
            with atomic_path(paths[key]) as draft, draft.open("wb") as file:
                shutil.copyfileobj(client.get_object(Bucket=bucket, Key=key)["Body"], file)

        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            for number, _ in enumerate(pool.map(fetch, missing), 1):
                progress.update(f"Fetched {number} of {len(missing)} files", number / len(missing))
    return list(paths.values())


@contextmanager
def _bucket_client(endpoint: str, bucket: str) -> Iterator[Any]:
    config = Config(
        signature_version=UNSIGNED,
        # Other modes ask the cloud's metadata service where they are.
        defaults_mode="legacy",
        retries={"mode": "standard"},
        connect_timeout=15,
        s3={"addressing_style": "path"},
    )
    if not endpoint.startswith(("http://", "https://")):
        raise InputError(f"--endpoint {endpoint}: is no address. Begin it with https://.")
    try:
        yield botocore.session.get_session().create_client(
            "s3", "us-east-1", endpoint_url=endpoint, config=config
        )
    except (BotoCoreError, ClientError) as error:
        raise InputError(
            f"{bucket} at {endpoint}: {str(error).rstrip('.')}. Check the connection; the "
            "same command resumes."
        ) from None


def _listing(client: Any, bucket: str, day: date) -> dict[str, int]:
    pages = client.get_paginator("list_objects_v2")
    return {
        entry["Key"]: entry["Size"]
        for folder in FOLDERS
        for page in pages.paginate(Bucket=bucket, Prefix=f"{folder}/{day:%Y/%j}/")
        for entry in page.get("Contents", [])
        if NAME.search(entry["Key"].rpartition("/")[2])
    }


def _chosen(sizes: dict[str, int], period: Period) -> list[str]:
    """In each interval, the first scan that has both files."""
    listed, midnight = products(sizes), datetime.combine(period.first, time(), UTC)
    masks = {product.start: product for product in listed if product.is_mask}
    pairs: dict[int, tuple[str, str]] = {}
    for image in listed:
        if not image.is_mask and image.start in masks:
            interval = (image.start - midnight) // period.every
            pairs.setdefault(interval, (image.name, masks[image.start].name))
    return [key for pair in pairs.values() for key in pair]
