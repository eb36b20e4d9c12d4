"""What others may know of the smoke task without loading it."""

from harness.tasks.kind import Facts

METRICS = {
    "tile_f1": "tile F1",
    "pixel_f1": "pixel F1",
    "pixel_iou": "pixel IoU",
    "tile_ap": "tile AP",
    "tile_accuracy": "tile accuracy",
    "tile_precision": "tile precision",
    "tile_recall": "tile recall",
}
FACTS = Facts(
    finding="smoke tile",
    tile=256,
    format_1_scaling="dataset",
    alert_metric="tile_f1",
    output=(
        "It gives a row for each tile: the tile's logit, then one for each pixel. A tile with "
        "{threshold} or more has smoke, in the pixels whose logit is 0 or more."
    ),
    quick_trials=24,
    quick_timeout_s=300,
)
