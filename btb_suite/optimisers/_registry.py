"""Every bundled optimiser and adapter, by the name that `btb.run` and the command line take."""

from btb_suite import optimisers
from btb_suite.optimisers import adapters
from btb_suite.optimisers._base import Optimiser

PAPER_OPTIMISERS = "DHW", "SW", "LPSO", "GPSO", "DE"

OPTIMISERS: dict[str, type[Optimiser]] = {
    optimiser_type.get_name(): optimiser_type
    for package in (optimisers, adapters)
    for optimiser_type in map(vars(package).__getitem__, package.__all__)
}
