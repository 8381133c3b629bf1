import pickle
from pathlib import Path

import pytest

import btb_suite as btb
from btb_suite._files import open_atomically
from btb_suite._validation import check_integer, create_file_name


def test_input_error_keeps_its_parameter_when_pickled():
    with pytest.raises(btb.InputError, match=r"budget .* 1 to 9, got 1\.5") as raised:
        check_integer("budget", 1.5, 1, 9)
    assert pickle.loads(pickle.dumps(raised.value)).parameter == "budget"


@pytest.mark.parametrize("name", ["CON", "nul", "Aux.log", "COM1", "lpt9.a.b"])
def test_file_names_avoid_windows_device_names(name):
    assert create_file_name(name).startswith(f"_{name}-")


@pytest.mark.parametrize("name", ["CONE", "SW", "null", "a.con"])
def test_safe_file_names_are_unchanged(name):
    assert create_file_name(name) == name


def test_locked_file_is_named_and_keeps_its_content(monkeypatch):
    def deny_replace(source, destination):
        raise PermissionError(13, "Access is denied")

    path = Path("runs.csv")
    path.write_text("old")
    monkeypatch.setattr(Path, "replace", deny_replace)
    with pytest.raises(PermissionError, match=r"runs\.csv"), open_atomically(path) as file:
        file.write("new")
    assert [file.read_text() for file in Path().iterdir()] == ["old"]
