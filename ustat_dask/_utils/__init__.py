"""What every layer uses. Nothing here imports another part of the package."""
