import pytest

from harness.user_files import read_text


@pytest.mark.parametrize("text", ['module = "侗劣疥煎"', "forêt, Größe", "пожар", "plain"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_in_any_script_reads_as_written(tmp_path, text, encoding):
    (tmp_path / "file").write_text(text, encoding)
    assert read_text(tmp_path / "file") == text + "\n"
