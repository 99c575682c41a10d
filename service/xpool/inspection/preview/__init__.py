"""Pictures of a job's source and result. The service picks the planes, and a worker draws them."""

from xpool.inspection.preview.choosing import Choice, choose_planes
from xpool.inspection.preview.document import Preview
from xpool.inspection.preview.drawing import draw

__all__ = ["Choice", "Preview", "choose_planes", "draw"]
