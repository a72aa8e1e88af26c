"""Where a model's files are: in a folder, or in the Hugging Face hub's cache on this machine.

A revision fixes those files. It is a commit on the hub, or a digest of a folder's contents.
"""

import hashlib
import re
from pathlib import Path

from fgvc_dask.errors import Error
from fgvc_dask.networks.architecture import (
    CONFIG,
    PREPROCESSOR,
    Architecture,
    pixel_scaling,
    read_json,
)

DEFAULT_MODEL = "facebook/dinov2-small"
_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
_DIGEST = "files:"  # of configuration and weights
_WEIGHTS_DIGEST = "sha256:"  # of weights alone, as version 0.1 recorded it
_COMMIT = re.compile(r"[0-9a-f]{40}")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_LONGEST_WAIT = 86_400  # seconds; the hub's HTTP library overflows on a few weeks


class Named(str):
    """A model's name as the user gave it, which may therefore be downloaded.

    It stays one on its way to the workers, and is plain text once stored. So a store or an
    exported file cannot choose what is requested.
    """

    __slots__ = ()


def pin(name: str, revision: str | None = None) -> tuple[Named, str]:
    """Fetch and check the user's model. Its name and revision then mean the same everywhere."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        _check(folder, name)
        return Named(folder.absolute()), _digest(folder)
    return Named(name), _download(name, revision).name


def find(name: str, pinned_name: str, revision: str) -> Named:
    """Fetch a pinned model from where the user says that it is."""
    if is_digest(revision):
        folder = Path(name).expanduser().absolute()
        if not _holds(folder, revision):
            raise Error(
                f"{name} is not a folder with the files of the model {pinned_name}: "
                "give --model a copy of the folder that was trained with."
            )
        return Named(folder)
    if name != pinned_name:
        raise Error(f"This was made with the model {pinned_name}, not {name}: give --model that.")
    _download(name, revision)
    return Named(name)


def locate(name: str, revision: str | None) -> Path:
    """The folder of a model's files. Only the default model or a `Named` one is downloaded."""
    if revision and is_digest(revision):
        return _pinned_folder(name, revision)
    if folder := _cached(name, revision):
        return folder
    # Any other revision of the default model could be a stranger's pull request.
    is_default = name == DEFAULT_MODEL and (revision is None or _COMMIT.fullmatch(revision))
    if is_default or isinstance(name, Named):
        return _download(name, revision)
    raise Error(
        f"The model {name} is not on this machine: if you trust it, "
        f"run the command again with --model {name} to download it."
    )


def is_digest(revision: str) -> bool:
    return revision.startswith((_DIGEST, _WEIGHTS_DIGEST))


def weight_files(folder: Path, name: str) -> list[Path]:
    """The safetensors files that a model consists of."""
    if (folder / _WEIGHTS).is_file():
        return [folder / _WEIGHTS]
    if not (folder / _SHARD_INDEX).is_file():
        raise Error(
            f"The model {name} has no {_WEIGHTS}, and other formats can hide code: "
            "convert its weights with save_pretrained."
        )
    shards = read_json(folder / _SHARD_INDEX, name).get("weight_map")
    files = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
    if not files or not all(re.fullmatch(r"[\w.-]+\.safetensors", file) for file in files):
        raise Error(f"The {_SHARD_INDEX} of the model {name} is damaged: save the model again.")
    return [folder / file for file in files]


def _check(folder: Path, name: str) -> None:
    Architecture.read(folder, name)
    pixel_scaling(folder, name)
    for path in weight_files(folder, name):
        if not path.is_file():
            raise Error(f"The model {name} lacks {path.name}: save or download it again.")


def _pinned_folder(name: str, revision: str) -> Path:
    folder = Path(name)
    is_share = name.replace("\\", "/").startswith("//")  # merely looking would be a request
    may_look = isinstance(name, Named) or (folder.is_absolute() and not is_share)
    if may_look and _holds(folder, revision):
        return folder
    raise Error(
        f"The model folder {name} is missing or has changed: "
        "give --model the place of a copy of the original."
    )


def _holds(folder: Path, revision: str) -> bool:
    try:
        if revision.startswith(_WEIGHTS_DIGEST):
            return revision == _weights_digest(folder) and folder.is_dir()
        return revision == _digest(folder)
    except OSError, ValueError, Error:
        return False


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in (folder / CONFIG, folder / PREPROCESSOR, *weight_files(folder, folder.name)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return _DIGEST + digest.hexdigest()


def _weights_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return _WEIGHTS_DIGEST + digest.hexdigest()


def _cached(name: str, revision: str | None) -> Path | None:
    """The model's folder in the cache, if all of it is there. This makes no request."""
    from huggingface_hub import try_to_load_from_cache  # slow to import

    if not _HUB_NAME.fullmatch(name) or not (revision is None or _COMMIT.fullmatch(revision)):
        return None
    try:
        config = try_to_load_from_cache(name, CONFIG, revision=revision)
        if not isinstance(config, str):
            return None
        _check(Path(config).parent, name)
    except ValueError, Error:
        return None
    return Path(config).parent


def _download(name: str, revision: str | None) -> Path:
    """All that running the model needs. A model that cannot run is refused before its weights."""
    config = _fetch(name, CONFIG, revision)
    if config is None:
        raise Error(f"The model {name} has no {CONFIG}: choose one in transformers' format.")
    folder = config.parent
    Architecture.read(folder, name)
    commit = folder.name
    _fetch(name, PREPROCESSOR, commit)
    pixel_scaling(folder, name)
    if not _fetch(name, _WEIGHTS, commit):
        _fetch(name, _SHARD_INDEX, commit)
        for shard in weight_files(folder, name):
            _fetch(name, shard.name, commit)
    _check(folder, name)
    return folder


def _fetch(name: str, file: str, revision: str | None) -> Path | None:
    """One file's place in the cache, or None if the model has no such file."""
    from huggingface_hub import constants, errors, hf_hub_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # the hub's HTTP library has errors of its own
        is_offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not is_offline:
            return None
        raise Error(
            f"The model {name} is not a folder, and its {file} cannot be downloaded "
            f"({type(error).__name__}): check its name and the network."
        ) from error
