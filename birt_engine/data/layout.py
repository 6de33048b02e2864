"""The image files under a folder."""

from birt_engine.data.formats import is_picture
from birt_engine.data.survey.listing import images_under as files_under

__all__ = ["files_under", "is_picture"]
