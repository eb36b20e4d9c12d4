"""Training in several processes, and on a two-node Ray cluster on loopback."""

import secrets
import socket
import tempfile

import pytest

from harness.search.store import read_run
from tests.samples import assert_refused
from tests.search.test_resume import assert_kept

# Leaves a mark where it trains, and on the doomed node stops in mid-trial to be killed.
FAMILY = """
import os, pathlib, time, torch

class Marking(torch.nn.Conv2d):
    def __init__(self, bands, size):
        super().__init__(bands, 1, size, padding=size // 2)

    def forward(self, image):
        if self.training and "NODE" in os.environ:
            node = pathlib.Path(os.environ["NODE"])
            (node / f"trained-{self.kernel_size[0]}").touch()
            if node.name == "doomed" and len(list(node.glob("trained-*"))) > 1:
                time.sleep(600)
        return super().forward(image)
"""


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_workers_train_the_same_models_as_one_process(search, command, tmp_path):
    search = [*search, "--sampler", "grid", "--trials", 2]
    assert "2 processes" in command(*search, "--workers", 2).stderr
    command(*search, "--out", "alone")
    together, alone = (read_run(tmp_path / name).trials for name in ("run", "alone"))
    assert [trial.full.val for trial in together] == [trial.full.val for trial in alone]


@pytest.fixture
def loopback_ray(monkeypatch, home):
    # Makes Ray take 127.0.0.1 as each node's address, without looking for a route out.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    # Even with usage statistics off, a head reports that they are off, and without this file it
    # asks the cloud's metadata service.
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://127.0.0.1:{closed_port()}")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    pytest.importorskip("ray")


@pytest.fixture
def cluster(loopback_ray, tmp_path, monkeypatch):
    """`ray start` would listen on every interface. Each node has a cache of its own."""
    from ray.cluster_utils import Cluster

    cluster, nodes = Cluster(), {}
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        monkeypatch.setenv("RAY_TMPDIR", scratch)
        # Ray's workers yield to every other process by default, and would starve beside tests.
        settings = {"health_check_period_ms": 500, "worker_niceness": 0}
        head = {"include_dashboard": False, "_system_config": settings}
        try:
            for name, options in (("head", head), ("doomed", {})):
                (tmp_path / name).mkdir()
                with monkeypatch.context() as patch:
                    patch.setenv("NODE", str(tmp_path / name))
                    patch.setenv("FIREHARNESS_CACHE", str(tmp_path / name))
                    nodes[name] = cluster.add_node(num_cpus=1, num_gpus=0, **options)
            yield cluster.address, lambda: cluster.remove_node(nodes["doomed"], False)
        finally:
            cluster.shutdown()


def test_a_ray_node_killed_in_mid_trial_loses_nothing(cluster, search, start, tmp_path):
    address, kill_doomed_node = cluster
    (tmp_path / "marking.py").write_text(FAMILY)
    (tmp_path / "tiny.toml").write_text(
        f'[parameters]\nfamily = "marking.py:Marking"\nsize = {list(range(1, 13, 2))}'
    )

    def sizes_on(node):
        return {path.name for path in (tmp_path / node).glob("trained-*")}

    options = "--ray-address", address, "--trials", 6, "--sampler", "grid"
    process = start(*search, *options, until=lambda _: len(sizes_on("doomed")) > 1)
    before = read_run(tmp_path / "run").trials
    kill_doomed_node()
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    after = read_run(tmp_path / "run").trials
    assert_kept(before, after)
    assert len(after) == 6 and all(trial.full for trial in after)
    assert len(sizes_on("doomed") & sizes_on("head")) == 1
    assert list((tmp_path / "head").glob("tiles/*/*.npy"))


def test_no_cluster_at_that_address(loopback_ray, search, cli):
    address = f"127.0.0.1:{closed_port()}"
    assert_refused(cli(*search, "--ray-address", address), address, "ray start")
