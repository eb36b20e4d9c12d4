import pytest

from harness.progress import Progress
from tests.standin.models import write_model


class Heard(Progress):
    def __init__(self):
        self.text = ""

    def say(self, text):
        self.text += f"{text}\n"


@pytest.fixture
def heard():
    return Heard()


@pytest.fixture
def models(tmp_path):
    """Makes that many different models, of widths 100, 200 and so on."""
    return lambda count: [
        write_model(tmp_path / f"model{index}.onnx", 100 * (index + 1)) for index in range(count)
    ]
