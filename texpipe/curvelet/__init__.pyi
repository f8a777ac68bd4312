from .bank import CurveletBank as CurveletBank
from .boundaries import detect_boundaries as detect_boundaries
from .features import CurveletFeatures as CurveletFeatures
from .spectra import polar_spectra as polar_spectra
