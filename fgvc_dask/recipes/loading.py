"""From a built-in name, a TOML file or a dictionary to a checked recipe."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from fgvc_dask.errors import Error

RecipeSource = str | os.PathLike[str] | Mapping[str, Any]


class Settings(pydantic.BaseModel):
    """A table of a recipe."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Recipe = TypeVar("Recipe", bound=Settings)


def load_recipe(kind: type[Recipe], job: str, source: RecipeSource) -> Recipe:
    """A recipe for a job. One with ``base = "name"`` gives only what differs from that built-in."""
    given = dict(source) if isinstance(source, Mapping) else _read(job, os.fspath(source))
    if base := given.pop("base", None):
        given = _merged(_read(job, str(base), files_too=False), given)
    try:
        return kind.model_validate(given)
    except pydantic.ValidationError as error:
        problems = "; ".join(_describe(kind, problem) for problem in error.errors()[:3])
        name = "The recipe" if isinstance(source, Mapping) else f"The recipe {os.fspath(source)}"
        raise Error(f"{name} is not valid: {problems}.") from None


def _read(job: str, name: str, files_too: bool = True) -> dict[str, Any]:
    folder = resources.files(__package__) / "builtin" / job
    builtin = {file.name.removesuffix(".toml"): file for file in folder.iterdir()}
    try:
        if name in builtin:
            return tomllib.loads(builtin[name].read_text("utf-8"))
        if not files_too:
            raise FileNotFoundError
        return tomllib.loads(Path(name).expanduser().read_text("utf-8-sig"))
    except OSError:
        choices = ", ".join(sorted(builtin)) + (" or a TOML file" if files_too else "")
        raise Error(f"There is no recipe {name}: choose {choices}.") from None
    except UnicodeDecodeError:
        raise Error(f"The recipe {name} is not UTF-8 text: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise Error(f"The recipe {name} is not valid TOML: {error}.") from None


def _merged(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key; anything else, a list included, is replaced."""
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, Mapping) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _describe(kind: type[Settings], problem: Mapping[str, Any]) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        schema = kind.model_json_schema()
        tables = [schema, *schema.get("$defs", {}).values()]
        keys = {key for table in tables for key in table.get("properties", ())}
        close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), keys, n=1)
        return f"{where} is not a setting here" + (f" (is {close[0]} meant?)" if close else "")
    message = problem["msg"].removeprefix("Value error, ")
    if not isinstance(problem["input"], dict | list):
        message += f", not {problem['input']!r}"
    return f"{where}: {message}" if where else message
