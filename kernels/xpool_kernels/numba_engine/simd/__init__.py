"""A small language for writing kernels with explicit vectors.

A kernel is ordinary Python that runs once, at compile time. Its operations on ``Value`` and
``Pointer`` emit LLVM instructions; ``loop`` and ``when`` emit control flow, and Python's own
``for`` and ``if`` decide what is emitted. LLVM maps the vectors onto whatever the CPU has.

Left to Numba's auto-vectoriser, the same loops take several times as long to run and to compile.
"""
