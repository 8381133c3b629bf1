"""The bundled optimisers: the paper's five and L-SHADE. `adapters` has other libraries'."""

from btb_suite.optimisers._de import DE
from btb_suite.optimisers._lshade import LSHADE
from btb_suite.optimisers._pso import GPSO, LPSO
from btb_suite.optimisers._walkers import DHW, SW

__all__ = ["DE", "DHW", "GPSO", "LPSO", "LSHADE", "SW"]
