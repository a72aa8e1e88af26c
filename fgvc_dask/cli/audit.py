"""``audit``."""

from collections import Counter
from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import AsJson, Replace, StorePath, show
from fgvc_dask.cli.summaries import table_text


def audit(
    store: StorePath,
    output: Annotated[str | None, typer.Option(metavar="FILE.csv", help="Not to stdout.")] = None,
    overwrite: Replace = False,
    as_json: AsJson = False,
) -> None:
    """List doubtful labels, near copies and outliers, as CSV, the worst of each first."""
    from fgvc_dask.pipelines.classification.audit import Finding

    findings = fd.audit(store, output, overwrite=overwrite)
    counts = Counter(finding.issue for finding in findings)
    result = {
        "findings": [finding._asdict() for finding in findings],
        "counts": {issue: counts[issue] for issue in ("label", "copy", "outlier")},
    }
    show(result, as_json, table_text(Finding._fields, findings, output))
