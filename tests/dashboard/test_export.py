import hashlib
import json

import numpy as np
import onnxruntime
import pytest

from harness import front
from harness.metrics import fire_f1
from harness.search.store import read_run
from tests.model_card import compute_card_statistics
from tests.samples import assert_refused


def test_the_bundle_alone_gives_the_scores_that_it_states(real_run, scenes, command, tmp_path):
    assert command("export", real_run, "--out", "bundle").returncode == 0
    folder = tmp_path / "bundle"
    bundle = json.loads((folder / "bundle.json").read_text())
    assert bundle["trial"] == front(real_run).recommended.number
    assert bundle["sha256"] == {
        "model.onnx": hashlib.sha256((folder / "model.onnx").read_bytes()).hexdigest()
    }
    assert f"{bundle['test']['values']['ap']:.3f}" in (folder / "README.md").read_text()

    # For scenes of 80 pixels and tiles of 64: two tiles a side, cut at 40.
    session, maps, masks = onnxruntime.InferenceSession(folder / "model.onnx"), [], []
    for name, split in read_run(real_run).info.data.splits.items():
        if split == "test":
            name = name.rpartition("/")[2].removesuffix(".npy")
            image = np.load(scenes / "images" / f"{name}.npy")
            centre, spread = compute_card_statistics((folder / "README.md").read_text(), image)
            image, rows = ((image - centre) / spread).astype(np.float16).astype(np.float32), []
            for top, kept in ((0, slice(40)), (16, slice(24, 64))):
                batch = np.stack([image[None, top : top + 64, at : at + 64] for at in (0, 16)])
                left, right = session.run(None, {session.get_inputs()[0].name: batch})[0][:, 0]
                rows.append(np.hstack([left[kept, :40], right[kept, 24:]]))
            maps.append(np.vstack(rows))
            masks.append(np.load(scenes / "masks" / f"{name}.npy"))
    found = fire_f1(maps, masks, bundle["threshold_logit"])
    assert found == pytest.approx(bundle["test"]["values"]["fire_f1"]) and found > 0.3


def test_export_refuses_what_it_cannot_stand_behind(run, real_run, command, tmp_path):
    trials = read_run(run).trials
    brief = next(trial.number for trial in trials if trial.short and not trial.full)
    for number, cause in ((brief, "not fully trained"), (16, "failed"), (-1, "does not exist")):
        assert_refused(command("export", run, "--trial", number, "--out", "bundle"), cause)
    (tmp_path / "notes.txt").write_text("mine")
    assert_refused(command("export", real_run, "--out", "."), "other files")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
