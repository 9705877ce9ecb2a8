"""Example data and covariance matrices. Nothing is downloaded."""

from hdsdr.datasets.covariances import COVARIANCES, covariance
from hdsdr.datasets.curves import Sample, dental, talk_design
from hdsdr.datasets.index_models import lecture_example

__all__ = ["COVARIANCES", "Sample", "covariance", "dental", "lecture_example", "talk_design"]
