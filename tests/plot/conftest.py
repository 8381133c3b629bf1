import matplotlib.pyplot as plt
import pytest

from btb_suite.plot._landscapes import shading


@pytest.fixture(autouse=True)
def use_coarse_grids(monkeypatch):
    monkeypatch.setattr(shading, "_PIXEL_COUNT", 100)


@pytest.fixture(autouse=True)
def close_figures():
    plt.close("all")  # tests in other directories may leave figures open
    yield
    plt.close("all")
