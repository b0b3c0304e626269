"""Checking for torch's private operators, which any release or build of torch may leave out.

Code that calls one asks here first, and computes the same values with public operators if it is missing.
"""

from functools import cache

import torch


@cache
def has_operators(*names: str) -> bool:
    """Return whether torch has all of these operators, each named as in `mkl::_mkl_linear`."""
    places = (name.split("::") for name in names)
    return all(hasattr(getattr(torch.ops, namespace), operator) for namespace, operator in places)
