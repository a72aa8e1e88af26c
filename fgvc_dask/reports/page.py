"""Write a run's report."""

import importlib

import jinja2

from fgvc_dask.errors import DamagedStore, Error
from fgvc_dask.pipelines.threads import single_threaded
from fgvc_dask.storage import files
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.outputs import Outputs
from fgvc_dask.storage.store import Store

_JOBS = ("classification", "cosegmentation")  # each has a module here, and a template
_LISTED = 1000  # left-out images
_SIGNATURE = b"<h2>How it was made</h2>\n<details><summary>Recipe</summary>"  # in every report


def report(store: Location, output: Location | None = None, *, overwrite: bool = False) -> str:
    """Write one self-contained HTML file about a finished run, and return where it is.

    By default, the report of ``birds.zarr`` is ``birds.report.html`` beside it. Without
    ``overwrite``, it replaces only an earlier report.
    """
    opened = Store.open_finished(store)
    name = opened.location.removesuffix(".zarr")
    location = f"{name}.report.html" if output is None else files.absolute(output)
    if not location.lower().endswith((".html", ".htm")):
        raise Error(f"A report is a web page: end its name with .html, unlike {location}.")
    if opened.attributes.get("job") not in _JOBS:
        raise Error(f"{opened.location} has no report: name a store that train or coseg made.")
    images = opened.images()
    file = Outputs([store], images.path, overwrite=overwrite).file(location, "report", _SIGNATURE)
    try:
        page = _render(opened, images, title=name.rpartition("/")[2])
    except (ArithmeticError, LookupError, TypeError, ValueError, jinja2.UndefinedError) as error:
        raise DamagedStore(
            f"{opened.location} does not hold what its job writes ({error!r}): make it again."
        ) from error
    file.write(page.encode(errors="backslashreplace"))
    return location


def _render(store: Store, images: Catalogue, title: str) -> str:
    facts = {name: store.attributes[name] for name in ("job", "summary", "recipe", "versions")}
    gather = importlib.import_module(f"{__package__}.{facts['job']}").gather
    with single_threaded():
        content = gather(store, images)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format}
    left_out = images.take(~images.usable)[:_LISTED]
    template = templates.get_template(f"{facts['job']}.html")
    return template.render(title=title, left_out=left_out, **facts, **content)
