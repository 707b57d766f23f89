"""`ustat convert`: a file to a store, and a summary by which to check how it was read."""

from argparse import Namespace

from .._utils.messages import listed
from ..io import stores
from ..io.convert import convert as convert_file
from ..io.tables.text import Spelling

_KINDS = {"O": "text", "T": "text", "M": "dates", "m": "durations"}


def convert(arguments: Namespace) -> str:
    spelling = Spelling.of(**vars(arguments))
    try:
        convert_file(arguments.table, arguments.store, spelling, overwrite=arguments.overwrite)
    except OSError as error:
        if not error.strerror:
            raise
        place = f" ({error.filename})" if error.filename else ""
        raise OSError(f"{arguments.store!r} was not written: {error.strerror}{place}") from error
    group, _ = stores.open_node(arguments.store)
    kinds: dict[str, list[str]] = {}
    for name, array in stores.arrays_of(group).items():  # type: ignore[arg-type]
        shape = " x ".join(f"{size:,}" for size in array.shape) or "1"
        long = stores.INTEGERS_ATTRIBUTE in array.attrs
        kind = "long integers" if long else _KINDS.get(array.dtype.kind, array.dtype)
        kinds.setdefault(f"{shape} {kind}", []).append(name)
    lines = (f"  {kind}: {listed(names, 20)}" for kind, names in kinds.items())
    return "\n".join([f"wrote {arguments.store}", *lines])
