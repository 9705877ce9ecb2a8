"""Monte Carlo studies of growth curve fits."""

from hdsdr.simulation.power import SampleSize, sample_size
from hdsdr.simulation.study import Simulation, simulate
from hdsdr.simulation.talk import TalkStudy

__all__ = ["SampleSize", "Simulation", "TalkStudy", "sample_size", "simulate"]
