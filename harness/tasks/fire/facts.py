"""What others may know of the fire task without loading it."""

from harness.tasks.kind import Facts

METRICS = {"ap": "AP", "fire_f1": "Fire-F1", "iou": "IoU"}
FACTS = Facts(
    finding="fire",
    tile=224,
    format_1_scaling="scene",
    alert_metric="fire_f1",
    output="It gives a logit for each pixel. One of {threshold} or more is fire.",
    quick_trials=36,
    quick_timeout_s=140,
)
