from . import curvelet as curvelet
from .classification.leave_one_out import leave_one_out_lda as leave_one_out_lda
from .curvelet.bank import CurveletBank as CurveletBank
from .descriptors.mixer.estimator import Mixer as Mixer
from .errors import InputError as InputError
from .images import read_image as read_image
from .segmentation.scores import segmentation_scores as segmentation_scores
