"""Tables in and out: one reader for the command line and for Python."""

from hdsdr.tables.curves import Curves, read_curves
from hdsdr.tables.regression import Regression, read_regression
from hdsdr.tables.writing import replacing, write_csv

__all__ = ["Curves", "Regression", "read_curves", "read_regression", "replacing", "write_csv"]
