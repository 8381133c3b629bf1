"""Parameter tuning on a class, as proposed in section 8 of Blackwell (2023)."""

from btb_suite.studies._tuning.result import Tuning
from btb_suite.studies._tuning.study import tune

__all__ = ["Tuning", "tune"]
