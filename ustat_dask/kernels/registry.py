"""Kernels by name."""

from .. import kernels
from .._utils.messages import listed
from ..tuples.contract import Kernel

BUILT_IN: dict[str, type[Kernel]] = {
    kind.name: kind
    for kind in (getattr(kernels, name) for name in kernels.__all__)
    if hasattr(kind, "name")
}
_FUNCTIONS = (
    "average_precision",
    "kendall_tau",
    "concordance",
    "distance_correlation",
    "silhouette",
    "verification",
)


def as_kernel(kernel: object) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, str):
        if kernel in _FUNCTIONS:
            raise ValueError(
                f"{kernel} is no kernel; call ustat_dask.{kernel}, or pass that function to plan"
            )
        if kernel not in BUILT_IN:
            raise ValueError(f"unknown kernel {kernel!r}; choose {listed(sorted(BUILT_IN), 20)}")
        return BUILT_IN[kernel]()
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise TypeError(f"the kernel is a class; call it: {kernel.__name__}()")
    if hasattr(kernel, "_declared"):
        raise TypeError("that is a statistic, and no kernel: call it with its columns")
    raise TypeError(
        "the kernel must be a name, an object from ustat_dask.kernels, or a function decorated "
        f"with @ustat_dask.kernel(degrees=...), not a {type(kernel).__name__}"
    )
