from .overlay import heat_over as heat_over
from .overlay import read_similar as read_similar
from .prediction import Explanation as Explanation
from .prediction import Prediction as Prediction
from .prediction import SimilarPhoto as SimilarPhoto
from .prediction import SortedPhoto as SortedPhoto
from .serving.limits import is_loopback as is_loopback
