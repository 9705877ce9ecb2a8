"""NumPy's versions of the kernels, on SciPy's BLAS and LAPACK.

NumPy and SciPy each ship an OpenBLAS whose threads spin after a call, and alternating between
the two can cost several times the work. So every large product goes through SciPy's.
"""

import numpy as np

from hdsdr.backend.lapack.orthogonal import *  # noqa: F403
from hdsdr.backend.lapack.products import *  # noqa: F403
from hdsdr.backend.lapack.triangles import *  # noqa: F403

# glibc keeps freed memory up to twice the largest array freed so far, if that was under 32 MiB: see
# M_MMAP_THRESHOLD in mallopt(3). With less, every block of a pass is paged in afresh. This array is
# never touched, so it costs nothing.
np.empty(31 * 2**20, np.uint8)
