"""LAPACK's routines for triangles, called without the GIL.

`scipy.linalg.lapack` holds the GIL, which would make the threads of a batch take turns. The same
routines in `scipy.linalg.cython_lapack` are plain C functions, and ctypes releases it around them.
"""

import ctypes
from collections.abc import Callable

import numpy as np
from scipy.linalg import cython_lapack

from hdsdr.backend.arrays import Array

_OBJECT, _TEXT, _ADDRESS = ctypes.py_object, ctypes.c_char_p, ctypes.c_void_p
_name = ctypes.PYFUNCTYPE(_TEXT, _OBJECT)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(_ADDRESS, _OBJECT, _TEXT)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _routine(name: str, *flags: bytes) -> Callable[[Array, bool], Array]:
    """For arguments (flags, n, a, lda, info). The result is all NaN if the routine fails."""
    capsule = cython_lapack.__pyx_capi__[name]
    signature = ctypes.CFUNCTYPE(None, *[_ADDRESS] * (len(flags) + 4))
    function = signature(_pointer(capsule, _name(capsule)))
    integer = ctypes.c_int if b" int *" in _name(capsule) else ctypes.c_int64

    def call(a: Array, overwrite: bool) -> Array:
        a = np.array(a, np.float64, order="F", copy=None if overwrite else True)
        side, failed = ctypes.byref(integer(min(a.shape))), integer()
        function(*flags, side, a.ctypes.data, side, ctypes.byref(failed))
        if failed:
            a.fill(np.nan)
        return a

    return call


potrf, trtri, lauum = (
    _routine("dpotrf", b"L"),
    _routine("dtrtri", b"L", b"N"),
    _routine("dlauum", b"L"),
)
