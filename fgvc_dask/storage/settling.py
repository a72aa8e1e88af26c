"""Moving a pending result into its store's own folders, once the root names it.

Readers look in both places, so they see the new result throughout. Each step can be repeated, so a
run that is stopped here is finished by the next.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from fgvc_dask.storage import files, records
from fgvc_dask.storage.records import PENDING, RECORDS, Record
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.zarr_files import METADATA, array_names, group_metadata, parent_groups

_THREADS = 16  # a bucket is slow to answer


def seal(store: str, names: Iterable[str], pending: bool) -> None:
    """Give stages the groups above them, and put all of it on the disk.

    Only the client writes these groups, as Windows denies two replacements of a file at once.
    """
    for group in {parent for name in names for parent in parent_groups(name)}:
        if not files.entry(f"{store}/{group}/{METADATA}"):
            files.write(f"{store}/{group}/{METADATA}", group_metadata({}), sync=pending)
    files.sync_below(f"{store}/{PENDING}" if pending else store, contents=True)


def settle(store: str, stages: list[Stage]) -> None:
    """Leave exactly these stages in the store."""
    _remove_others(store, {stage.name for stage in stages})
    for stage in stages:
        if files.entry(records.records_folder(f"{store}/{PENDING}", stage.name)):
            _settle_stage(stage)
    files.sync_below(store, contents=False)
    files.remove(f"{store}/{PENDING}")


def _remove_others(store: str, kept: set[str]) -> None:
    groups = {parent for name in kept for parent in parent_groups(name)}
    for entry in files.entries(f"{store}/{RECORDS}"):
        name = entry.name.replace(".", "/")
        if entry.is_folder and name not in kept and records.stays_inside(name):
            unused = [group for group in (*parent_groups(name), name) if group not in groups]
            for group in unused[:1]:
                files.remove(f"{store}/{group}")
            files.remove(entry.location)


def _settle_stage(stage: Stage) -> None:
    wanted = stage.record_keys()
    folder = records.records_folder(stage.store, stage.name)
    for entry in files.entries(folder):
        number = entry.name.removeprefix("c.")
        if number.isdigit() and int(number) not in wanted:
            _remove_files(stage, int(number), keeping={"files": {}})
            files.remove(entry.location)
    _settle_record(stage, 0, wanted.pop(0))
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(lambda number: _settle_record(stage, number, wanted[number]), wanted))


def _settle_record(stage: Stage, number: int, key: str | None) -> None:
    pending = f"{stage.store}/{PENDING}"
    record = records.read_record(pending, stage.name, number)
    if record is None or record["key"] != key:  # it has moved, or is an abandoned run's
        return
    _remove_files(stage, number, keeping=record)
    paths = [f"{stage.name}/{path}" for path in record["files"]]
    if number == 0:
        paths.append(records.records_folder("", stage.name).lstrip("/") + f"/{METADATA}")
    paths.append(records.record_location("", stage.name, number).lstrip("/"))
    for path in paths:
        with suppress(FileNotFoundError):  # it moved before a run was stopped
            files.move(f"{pending}/{path}", f"{stage.store}/{path}")


def _remove_files(stage: Stage, number: int, keeping: Record) -> None:
    """Delete what the store's present record lists and the next does not."""
    present = records.read_record(stage.store, stage.name, number) or {"files": {}}
    gone = {path: None for path in present["files"] if path not in keeping["files"]}
    for path in (*gone, *array_names(gone)):
        files.remove(f"{stage.store}/{stage.name}/{path}")
