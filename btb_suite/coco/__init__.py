"""COCO's two modules, with the suite "btb" added: `from btb_suite.coco import cocoex, cocopp`."""

from btb_suite.coco import cocoex, cocopp

__all__ = ["cocoex", "cocopp"]
