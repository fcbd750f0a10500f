"""From plain Python functions to cached machine code. All that touches Numba's internals is here.

kernels     `piece` and `kernel`
choice      whether a kernel runs as machine code or as plain Python
cache       machine code on disk
state       state that is declared by name and kept in flat arrays
intrinsics  the few machine-level operations that Numba lacks
inlining    compiling a kernel and its pieces as one function
fragments   the compiler that this takes
"""

from hedgecast.compiled.choice import Cost, Kernel, always_compiling
from hedgecast.compiled.kernels import Floats, Ints, Mask, Parts, kernel, piece

__all__ = ["Cost", "Floats", "Ints", "Kernel", "Mask", "Parts", "always_compiling", "kernel", "piece"]
