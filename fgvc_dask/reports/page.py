"""Write a run's report."""

import jinja2

from fgvc_dask.errors import Error
from fgvc_dask.pipelines.threads import single_threaded
from fgvc_dask.storage import files
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.store import Store

_LISTED = 1000  # left-out images


def report(store: Location, output: Location | None = None) -> str:
    """Write one self-contained HTML file about a finished run, and return where it is.

    By default, the report of ``birds.zarr`` is ``birds.report.html`` beside it.
    """
    opened = Store.open_finished(store)
    name, job = opened.location.removesuffix(".zarr"), opened.attributes["job"]
    location = f"{name}.report.html" if output is None else files.absolute(output)
    if not location.lower().endswith((".html", ".htm")):
        raise Error(f"A report is a web page: end its name with .html, unlike {location}.")
    if job == "classification":
        from fgvc_dask.reports.classification import gather
    elif job == "cosegmentation":
        from fgvc_dask.reports.cosegmentation import gather
    else:
        raise Error(f"{opened.location} has only vectors: name a store that train or coseg made.")

    images = opened.images()
    with single_threaded():
        content = gather(opened, images)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format}
    page = templates.get_template(f"{job}.html").render(
        title=name.rpartition("/")[2],
        left_out=[image for image in images if image.error][:_LISTED],
        **opened.attributes,
        **content,
    )
    files.write(location, page.encode())
    return location
