"""Running the WISE paper's experiments on the user's data and device."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from harness.errors import InputError
from harness.experiments.train import device_opset, origin, train_in
from harness.experiments.wise import paper
from harness.experiments.wise.tables import Cost, WiseReproduction, write_reproduction
from harness.experiments.workplace import get_resume_options, workplace
from harness.farm import Farm, Measurement, open_farm
from harness.models.build import build_network
from harness.models.classifier import Classifier, fused_cam
from harness.models.config import WiseConfig
from harness.models.wise import shrunken
from harness.progress import SILENT, Progress, step_reporter
from harness.scores import Scores
from harness.tasks.options import TaskOptions
from harness.tasks.parity import Outputs
from harness.tasks.smoke.opening import GPU_EFFORT, QUICK_EFFORT, open_task
from harness.tasks.smoke.scoring import score_model
from harness.tasks.smoke.task import SmokeTask
from harness.tasks.smoke.trainer import cam_logits
from harness.tasks.task import TrainingJob
from harness.training.hardware import describe_training_device, training_device
from harness.user_files import suggest

# The effort, how far the students shrink their tiles, and what to call that.
SIZES = {
    "small": (QUICK_EFFORT, 8, "students on tiles shrunk 8 times, and a ResNet-18 teacher"),
    "full": (GPU_EFFORT, 1, "models as published"),
}


def reproduce_wise(
    data: Path | str | None,
    *,
    size: str = "small",
    seeds: int = 3,
    device: str | None = None,
    farm_file: Path | None = None,
    out: Path | str | None = None,
    options: TaskOptions | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> tuple[WiseReproduction, Path]:
    """Write Tables 1 to 4, 6 and 7 to a folder, where the same call resumes."""
    if size not in SIZES:
        raise InputError(f"--size: '{size}' is unknown. {suggest(size, SIZES)}")
    if seeds < 2:
        raise InputError(f"--seeds is {seeds}. A deviation needs 2 or more.")
    effort, shrink, description = SIZES[size]
    opset = device_opset(device, farm_file, progress)
    task = open_task(data, get_resume_options("smoke", out, options), progress, effort=effort)
    settings = {"seed": seed, "paper": "wise", "size": size, "opset": opset}
    with workplace("reproduce-wise", task, settings, out, progress) as folder:
        progress.say(f"At this size: {description}.")
        work = _Work(task, folder, shrink, opset, range(seed, seed + seeds), progress)
        task.prepare({}, progress)
        scores = {
            "teacher": work.classifier(task.effort.teacher, 0, with_maps=True),
            "taught": {name: work.student(name, taught=True) for name in paper.STUDENTS},
            "untaught": {name: work.student(name, taught=False) for name in paper.STUDENTS},
            "mobilenet": [work.classifier("mobilenetv2", one) for one in work.seeds],
        }
        with open_farm(device, farm_file=farm_file, progress=progress) as farm:
            measurements = work.measure(farm)
        result = WiseReproduction.model_validate(
            origin(task)
            | scores
            | {
                "size": f"{size}: {description}",
                "effort": task.effort,
                "trained_on": describe_training_device(),
                "baseline_test": task.score_baseline().test,
                "costs": _costs(task),
                "measurements": measurements,
            }
        )
        write_reproduction(folder, result)
    return result, folder


@dataclass(frozen=True)
class _Work:
    task: SmokeTask
    folder: Path
    shrink: int
    opset: int
    seeds: range
    progress: Progress

    def student(self, name: str, *, taught: bool) -> list[Scores]:
        params = {"width": paper.STUDENTS[name].width, "shrink": self.shrink}
        params |= {} if taught else {"map_weight": 0}
        label = f"{name} {'with' if taught else 'without'} maps"
        folder, scores = self.folder / "models" / label.replace(" ", "-"), []
        for seed in self.seeds:
            job = TrainingJob(params, folder / f"seed-{seed}", self.opset, seed)
            scores.append(train_in(self.task, job, self.progress, f"{label}, seed {seed}").test)
        self.progress.say(f"Trained {label}.")
        return scores

    def classifier(self, name: str, seed: int, *, with_maps: bool = False) -> Scores:
        """Scored as a student is. The teacher's map is its fused Grad-CAM."""
        task, on_step = self.task, step_reporter(self.progress, f"Training {name}, seed {seed}")
        network, side = task.trainer(on_step).classifier(name, seed), task.input_shape[-1]

        @torch.no_grad()
        def model(tiles: Outputs) -> Outputs:
            image = torch.as_tensor(tiles, device=training_device())
            image = shrunken(image, task.effort.teacher_shrink)
            if not with_maps:
                return np.pad(network(image).cpu().numpy(), [(0, 0), (0, side**2)])
            logits, cam = fused_cam(network, image, side)
            return np.asarray(torch.cat([logits, cam_logits(cam).flatten(1)], 1).cpu())

        tiles = task.tiles if with_maps else replace(task.tiles, masks={})
        return score_model(
            model, tiles, "test", task.batch, score_model(model, tiles, "val", task.batch)
        )

    def measure(self, farm: Farm) -> dict[str, Measurement]:
        """As published, whatever the size. Weights do not change what a network costs."""
        self.progress.update(f"Measuring {len(paper.TABLE_7)} models")
        with tempfile.TemporaryDirectory() as folder:
            files = {name: Path(folder, f"{name}.onnx") for name in paper.TABLE_7}
            for name, path in files.items():
                task = replace(self.task, batch=paper.TABLE_7[name].batch)
                task.export_untrained({"width": paper.STUDENTS[name].width}, path, self.opset)
            pending = {name: farm.submit(path, fresh=True) for name, path in files.items()}
        return {name: future.result().measurement for name, future in pending.items()}


def _costs(task: SmokeTask) -> dict[str, Cost]:
    bands = task.tiles.bands
    networks: dict[str, nn.Module] = {
        name: build_network(WiseConfig(width=one.width), bands, 0)
        for name, one in paper.STUDENTS.items()
    }
    networks |= {
        name: Classifier(name, bands, pretrained=False) for name in ("resnet50", "mobilenetv2")
    }
    return {
        name: cost_of(network, (1, *task.input_shape[1:])) for name, network in networks.items()
    }


def cost_of(network: nn.Module, shape: tuple[int, ...]) -> Cost:
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(shape))
    weights = sum(weight.numel() for weight in network.parameters())
    return Cost(parameters=weights, multiply_adds=counter.get_total_flops() // 2)
