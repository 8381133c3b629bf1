"""Each notebook runs at a small size, which replaces the values in its `parameters` cell."""

import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
SMALL_PARAMETERS = {
    "1": "RUNS = 5",
    "2": "RUNS, BUDGET = 3, '500D'",
    "3": "OPTIONS = {'runs': 8, 'axes': ['depth_gap', 'axis_bias'], 'workers': 1}",
    "4": "RUNS = 2; SIZES = {'trials': 2, 'train': 2, 'test': 3}",
    "5": "INSTANCES, BUDGET = 2, 500",
    "6": "INSTANCES, OPTIONS = 'instances: 1-2', 'dimensions: 30 function_indices: 1'",
    "7": "RUNS, BUDGETS, INSTANCES = 2, ['10D', '20D'], [1, 2]",
}
FOR_EACH_NOTEBOOK = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@FOR_EACH_NOTEBOOK
def test_notebook_runs(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    shutil.copytree(ROOT / "instances", "instances")
    Path("notebooks").mkdir()
    notebook = nbformat.read(path, 4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    cell.source += "\n" + SMALL_PARAMETERS[path.name[0]]
    nbclient.execute(notebook, cwd="notebooks", timeout=300)


@FOR_EACH_NOTEBOOK
def test_notebook_is_saved_with_pictures_and_without_warnings(path):
    outputs = [out for cell in nbformat.read(path, 4).cells for out in cell.get("outputs", ())]
    assert any(kind.startswith("image/") for out in outputs for kind in out.get("data", ()))
    assert not [out for out in outputs if out.get("name") == "stderr" or "traceback" in out]
