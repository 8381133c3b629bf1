"""Writers for COCO's log format."""
