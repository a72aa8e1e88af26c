"""How large an image may be, so that a worker with 4 GB can decode any that is allowed."""

from fgvc_dask.errors import UnreadableImage

MAX_PIXELS = 250_000_000  #: above the largest phone cameras' 200 megapixels
MAX_WEB_PIXELS = 150_000_000  #: for WebP and AVIF, whose decoders hold several copies
MAX_BYTES = 1024**3  #: of a file, and of its samples: 178 megapixels of 16-bit colour
FILE_TOO_LARGE = f"over the limit of {MAX_BYTES // 1024**3} GiB a file"


def check_size(pixels: int, sample_bytes: int = 0, most_pixels: int = MAX_PIXELS) -> None:
    if pixels > most_pixels:
        raise too_many_pixels(most_pixels)
    if sample_bytes > MAX_BYTES:
        raise UnreadableImage(f"over the limit of {MAX_BYTES // 1024**3} GiB of samples")


def too_many_pixels(most_pixels: int = MAX_PIXELS) -> UnreadableImage:
    return UnreadableImage(f"over the limit of {most_pixels // 10**6} megapixels")
