"""Write the 60,000 MNIST training digits to Zarr, sorted by label.

    python examples/mnist_to_zarr.py FOLDER mnist.zarr
    ustat run scatter mnist.zarr --value images --value label

FOLDER holds train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz, from the MNIST database
of LeCun, Cortes and Burges.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import xarray as xr


def read_digits(folder):
    def read(name, header_bytes):
        return np.frombuffer(
            gzip.decompress(Path(folder, name).read_bytes()), "u1", -1, header_bytes
        )

    labels = read("train-labels-idx1-ubyte.gz", 8)
    return read("train-images-idx3-ubyte.gz", 16).reshape(len(labels), -1), labels


def write_store(folder, store):
    images, labels = read_digits(folder)
    order = np.argsort(labels, kind="stable")
    # The mark tells ustat_dask that every chunk was written, so that an absent one is an error.
    mark = {"ustat_dask_format": 1}
    digits = xr.Dataset(
        {
            "images": (("digit", "pixel"), images[order], mark),
            "label": ("digit", labels[order], mark),
        }
    )
    digits.chunk(digit=5000).to_zarr(store, mode="w-", consolidated=False, write_empty_chunks=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("store")
    arguments = parser.parse_args()
    try:
        write_store(arguments.folder, arguments.store)
    except (FileNotFoundError, FileExistsError) as error:
        parser.exit(1, f"{error}\n")
    print(f"Wrote {arguments.store}")
