"""What a user names as images to cosegment, as a catalogue labelled with their groups."""

from collections.abc import Iterable, Iterator

from fgvc_dask.errors import Error
from fgvc_dask.storage import files, label_lists
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.classes import merge_spellings
from fgvc_dask.storage.datasets import existing
from fgvc_dask.storage.files import Entry, Location
from fgvc_dask.storage.folders import Survey, subfolders
from fgvc_dask.storage.images import Image, printable

LOOSE = "."  #: the group of the images that lie beside folders of other groups


def read_groups(location: Location, skip: Iterable[str] = ()) -> Catalogue:
    """One image, a folder of images, a folder of such folders, or a CSV list.

    Stores are passed over, as are the folders in ``skip``: users keep masks beside their images.
    """
    root = existing(location)
    if root.is_folder:
        return _read_folder(root, skip)
    if not root.name.lower().endswith(label_lists.SUFFIXES):
        return Catalogue.of([Image.listed(root, root.name, label=LOOSE)])
    catalogue = label_lists.read_grouped(root.location)
    catalogue.label = merge_spellings(catalogue.label)
    return catalogue


def _read_folder(root: Entry, skip: Iterable[str]) -> Catalogue:
    skipped = tuple(f"{folder}/" for folder in skip if folder.startswith(f"{root.location}/"))
    groups = subfolders(root.location)
    survey = Survey(root.location, parts=(group.location for group in groups))

    def images() -> Iterator[Image]:
        for group in groups:
            yield from survey.below(group.location, label=printable(group.name))
        yield from survey.among(files.each_entry(root.location, hidden=True), label=LOOSE)

    catalogue = survey.catalogue(i for i in images() if not i.path.startswith(skipped))
    if not catalogue:
        raise Error(
            f"{root.location} has no images: name a folder of images or of such folders, or a CSV."
        )
    if (catalogue.label == LOOSE).all():
        catalogue.label[:] = printable(root.name)
    return catalogue
