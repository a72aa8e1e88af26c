"""What a user names as images to cosegment, as a list of files labelled with their groups."""

from collections.abc import Iterable

from fgvc_dask.errors import Error
from fgvc_dask.storage import files
from fgvc_dask.storage.datasets import existing, subfolders
from fgvc_dask.storage.files import Entry, Location
from fgvc_dask.storage.images import Image, find_images, is_image, printable

LOOSE = "."  #: the group of the images that lie beside folders of other groups


def read_groups(location: Location, skip: Iterable[str] = ()) -> list[Image]:
    """One image, a folder of images, or a folder of such folders, named from that folder.

    Stores are passed over, as are the folders in ``skip``: users keep masks beside their images.
    """
    root = existing(location)
    if not root.is_folder:
        return [Image.listed(root, root.name, label=LOOSE)]

    skipped = tuple(f"{folder}/" for folder in skip if folder.startswith(f"{root.location}/"))

    def listed(found: Iterable[Entry], group: str) -> list[Image]:
        return [
            Image.listed(file, file.location[len(root.location) + 1 :], label=printable(group))
            for file in found
            if not file.location.startswith(skipped)
        ]

    entries, images = files.entries(root.location), []
    for folder in subfolders(entries):
        images += listed(find_images(folder.location), folder.name)
    images += listed(filter(is_image, entries), LOOSE if images else root.name)
    if not images:
        raise Error(f"{root.location} has no images: name a folder of images, or of such folders.")
    return images
