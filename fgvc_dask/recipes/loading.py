"""From a built-in name, a TOML file or a dictionary to a checked recipe."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import pydantic

from fgvc_dask.errors import Error

RecipeSource = str | os.PathLike[str] | Mapping[str, Any]
_SLIPS = {
    "[“”‘’„]": "use straight quotes",
    "[\xa0\u200b\u3000\ufeff]": "retype its spaces, as one is a special character",
    r'".*\\': "write a Windows path in single quotes",
    r"=\s*(?i:true|false|yes|no|on|off)\s*(#|$)": "write true or false, in lower case",
    r"=\s*(\d+,\d|\.\d)": "write numbers like 0.5 and 50000",
    r"=\s*[A-Za-z~/.]": "put text in quotes",
    r"^\s*[\w.]+\s*:": "write name = value",
    r"^\s*(//|;)": "start a comment with #",
}
_PLAINER = {
    "string_pattern_mismatch": "a name takes only lower-case letters, digits, - and _, and starts "
    "with a letter or digit",
    "tuple_type": "it takes a list, such as [1, 2], or tables that are each headed [[like.this]]",
    "model_type": "it takes a table of settings",
    "union_tag_not_found": "it needs a kind",
}


class Settings(pydantic.BaseModel):
    """A table of a recipe."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )


def load_recipe[Recipe: Settings](kind: type[Recipe], job: str, source: RecipeSource) -> Recipe:
    """A recipe for a job. One with ``base = "name"`` gives only what differs from that built-in."""
    given = dict(source) if isinstance(source, Mapping) else _read(job, os.fspath(source))
    while base := given.pop("base", None):
        given = _merged(_read(job, str(base), files_too=False), given)
    try:
        return kind.model_validate(given)
    except pydantic.ValidationError as error:
        problems = "; ".join(_describe(kind, given, problem) for problem in _causes(error)[:3])
        name = "The recipe" if isinstance(source, Mapping) else f"The recipe {os.fspath(source)}"
        raise Error(f"{name} is not valid: {problems}.") from None


def _read(job: str, name: str, files_too: bool = True) -> dict[str, Any]:
    folder = resources.files(__package__) / "builtin" / job
    builtin = {file.name.removesuffix(".toml"): file for file in folder.iterdir()}
    if name in builtin:
        return tomllib.loads(builtin[name].read_text("utf-8"))
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (which raises for a name like ~a.toml)
    if not (files_too and path.exists()):
        choices = ", ".join(sorted(builtin)) + (" or a TOML file" if files_too else "")
        raise Error(f"There is no recipe {name}: choose {choices}.")
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise Error(
            f"Cannot read the recipe {name} ({error.strerror}): name a TOML file."
        ) from None
    except UnicodeDecodeError:
        raise Error(f"The recipe {name} is not UTF-8 text: save it as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Error(f"The recipe {name} is not valid TOML: {_slip(text, error)}.") from None


def _slip(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The parser's complaint, with the line that it is about, and the usual cause if one fits."""
    place = re.search(r"at line (\d+)", str(error))
    lines = text.split("\n")
    line = lines[int(place[1]) - 1 if place else -1]
    remedy = next((remedy for sign, remedy in _SLIPS.items() if re.search(sign, line)), "")
    return f"{error} in `{line.strip()[:80]}`" + (f"; {remedy}" if remedy else "")


def _merged(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key; anything else, a list included, is replaced."""
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, Mapping) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _causes(error: pydantic.ValidationError) -> list:
    """Without a list's being too short, where that only follows from a problem with its items."""
    problems = error.errors()
    causes = [problem for problem in problems if problem["type"] != "too_short"] or problems
    return sorted(causes, key=lambda problem: problem["type"] == "missing")


def _describe(kind: type[Settings], given: Mapping[str, Any], problem: Mapping[str, Any]) -> str:
    where, value = _place(given, problem["loc"]), problem["input"]
    if problem["type"] == "extra_forbidden":
        return f"{where} is not a setting here{_hint(kind, str(problem['loc'][-1]))}"
    if problem["type"] == "missing":
        whole = len(problem["loc"]) == 1
        return f"{where} is missing" + (' (or start with base = "default")' if whole else "")
    message = _PLAINER.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    if not isinstance(value, dict | list):
        message += f", not {value!r}"
    return f"{where}: {message}" if where else message


def _place(given: Any, steps: Sequence[str | int]) -> str:
    """Where a problem is, without the steps that pydantic adds for a table's kind."""
    names = []
    for number, step in enumerate(steps, start=1):
        is_kind = isinstance(given, Mapping) and step not in given and step in given.values()
        if step == "[key]" or (is_kind and (number < len(steps) or step == given.get("kind"))):
            continue
        names.append(str(step))
        with suppress(LookupError, TypeError):
            given = given[step]
    return ".".join(names)


def _hint(kind: type[Settings], key: str) -> str:
    schema = kind.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    keys = {"base"} | {name for table in tables for name in table.get("properties", ())}
    if key == "base" or key in schema.get("properties", ()):
        return " (put it above the first [table])"
    if key in keys:
        return " (it belongs in another table)"
    close = difflib.get_close_matches(key.lower(), keys, n=1)
    return f" (is {close[0]} meant?)" if close else ""
