import shutil

import pytest

from harness import export, front
from tests.samples import STORED, assert_refused


@pytest.mark.parametrize("run_format", [1, 2])
@pytest.mark.parametrize("damage", ["truncated", "swapped", "missing"])
def test_export_rejects_a_model_that_was_not_scored(
    real_run, command, tmp_path, run_format, damage
):
    run = shutil.copytree(STORED / "run" if run_format == 1 else real_run, tmp_path / "run")
    path = run / f"trials/{front(run).recommended.number:04}/model.onnx"
    other = next(model for model in run.glob("trials/*/model.onnx") if model != path)
    path.write_bytes(other.read_bytes() if damage == "swapped" else path.read_bytes()[:-900])
    if damage == "missing":
        path.unlink()
    assert_refused(command("export", "run", "--out=bundle"), "model.onnx", "scored")
    assert not (tmp_path / "bundle").exists()


def test_export_completes_what_a_killed_export_left(real_run, command, tmp_path):
    def read_files():
        return {path.name: path.read_bytes() for path in (tmp_path / "bundle").iterdir()}

    export(real_run, tmp_path / "bundle")
    expected = read_files()
    for name in ("bundle.json", "README.md"):
        (tmp_path / "bundle" / name).rename(tmp_path / "bundle" / f".{'0' * 32}.tmp")
        assert command("export", real_run, "--out=bundle").returncode == 0
        assert read_files() == expected
    (tmp_path / "bundle/README.md").write_text("My notes")
    assert_refused(command("export", real_run, "--out=bundle"), "other files")
    assert read_files()["README.md"] == b"My notes"
