import pytest
from huggingface_hub import try_to_load_from_cache

from harness import synthesise_smoke


@pytest.fixture(scope="session")
def tiles(tmp_path_factory):
    """A small simulated set that no test may change."""
    return synthesise_smoke(tmp_path_factory.mktemp("smoke") / "tiles", scenes=80, size=64)


@pytest.fixture
def _weights():
    for name in ("resnet18.a1_in1k", "mobilenetv2_100.ra_in1k"):
        if not try_to_load_from_cache(f"timm/{name}", "model.safetensors"):
            pytest.skip("fetch the pretrained weights with `make weights`")
