from .prediction_tuple import Prediction as Prediction
from .serving.access import is_loopback as is_loopback
from .sorting.copying import folder_names as folder_names
from .sorting.sorted_photo import KnownPhoto as KnownPhoto
from .sorting.sorted_photo import SortedPhoto as SortedPhoto
