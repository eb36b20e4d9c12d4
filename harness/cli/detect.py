"""`detect` and `validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from humanfriendly.text import pluralize
from typer import Argument, Option

from harness.cli import options
from harness.cli.output import print_json, print_table, shown_progress

if TYPE_CHECKING:
    from harness.detection.detect import Detection


def detect(
    bundle: Annotated[Path, Argument(help="The folder that `export` wrote.")],
    scenes: Annotated[list[Path], Argument(metavar="SCENE...", help="Files, or folders of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write each scene's results.")],
    bands: options.Bands = "",
    nodata: options.Nodata = None,
    saturation: options.Saturation = None,
    units: Annotated[str | None, options.UNITS] = None,
    taken_at: options.Time = None,
    device: Annotated[
        str | None,
        Option(metavar="NAME|TAG", help="Where to run the model.", show_default="in this process"),
    ] = None,
    farm_file: options.FarmFile = None,
    as_json: options.Json = False,
) -> None:
    """Find fires or smoke in whole scenes, and write GeoJSON, probabilities and a picture.

    Example: fireharness detect bundle scene.tif --out alerts
    """
    with shown_progress() as progress:
        from harness.detection import detect as api

        failure = None
        try:
            found = api.detect(
                bundle,
                scenes,
                out,
                bands=options.split_list(bands),
                nodata=nodata,
                saturation=saturation,
                units=units,
                taken_at=taken_at,
                device=device,
                farm_file=farm_file,
                progress=progress,
            )
        except api.SceneErrors as error:
            found, failure = error.detections, error
    if found and as_json:
        print_json([detection.model_dump(mode="json") for detection in found])
    elif found:
        for detection in found:
            print(f"{pluralize(detection.count, detection.finding)}: {detection.geojson}")
            if not detection.georeferenced:
                print("  The scene has no georeference, so positions are in pixels.")
        _print_stages(found)
    if failure:
        raise failure


def validate(
    detections: Annotated[
        list[Path], Argument(metavar="DETECTIONS...", help="GeoJSON from `detect`, or its folder.")
    ],
    firms: Annotated[list[Path], Option(metavar="CSV", help="A FIRMS table; repeatable.")],
    minutes: Annotated[float, Option(help="How far apart in time two views may be.")] = 10,
    buffer_m: Annotated[float, Option(metavar="M", help="Around each detection.")] = 800,
    taken_at: options.Time = None,
    angles: Annotated[
        list[str] | None,
        Option(
            metavar="FILE|NUMBERS",
            help="Sun zenith, sun azimuth, view zenith and view azimuth in degrees, as four bands "
            "or four numbers; one for all scenes, or one for each.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Where to draw the maps.", show_default="beside the detections"
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Compare detected fires with those that VIIRS saw at the same time.

    Example: fireharness validate alerts --firms SUOMI_VIIRS_C2_Global_24h.csv
    """
    with shown_progress() as progress:
        from harness.detection import validate as api

        result = api.validate(
            detections,
            firms,
            minutes=minutes,
            buffer_m=buffer_m,
            taken_at=taken_at,
            angles=angles or (),
            out=out,
            progress=progress,
        )
    if as_json:
        print_json(result.model_dump(mode="json"))
        return
    print(
        f"Clusters: {result.joint} joint, {result.model_only} model only, "
        f"{result.viirs_only} VIIRS only."
    )
    if result.by_glint:
        rows = [[name, *map(str, counts.values())] for name, counts in result.by_glint.items()]
        print_table(["glint angle", "joint", "model only"], rows, text="glint angle")
    for scene in result.scenes:
        print(f"Map: {scene.map}")
        if not scene.firms_rows_in_time:
            print(
                f"  No FIRMS row lies within {minutes:g} minutes of {scene.time}. VIIRS may not "
                "have been overhead, and then model-only clusters are no sign of false alarms."
            )


def _print_stages(found: "list[Detection]") -> None:
    from harness.detection.stages import ALERT_TARGET_S

    slowest = max(found, key=lambda one: one.total_s)
    other = {"other": slowest.total_s - sum(slowest.stages_s.values()), "total": slowest.total_s}
    print(f"\nOn {slowest.ran_on}{', for the slowest scene' * (len(found) > 1)}:")
    rows = [
        [stage, f"{seconds:.2f}", f"{seconds / ALERT_TARGET_S:.2%}"]
        for stage, seconds in (slowest.stages_s | other).items()
    ]
    print_table(["stage", "seconds", "of the 10-minute alert target"], rows, text="stage")
