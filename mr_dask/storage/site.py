"""Hadoop's XML configuration: the site's files, and those that `-conf` names."""

import getpass
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mr_dask.config import current_name
from mr_dask.errors import JobRefused, printable
from mr_dask.storage.urls import without_file_scheme

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

DEFAULT_FS = "fs.defaultFS"
_SITE_FILES = ("core-site.xml", "hdfs-site.xml", "mapred-site.xml")
_VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")
_MOST_EXPANSIONS = 20


def load(conf_files: Iterable[str] = (), defined: Mapping[str, str] = {}) -> dict[str, str]:
    """The site's properties, then those of each `-conf` file, then `defined`, by today's names.

    A later value wins, but no file changes a property that an earlier one made final.
    """
    found: dict[str, str] = {}
    final = set()
    for file in (*_site_files(), *map(Path, map(without_file_scheme, conf_files))):
        for element in _properties(file):
            name, value = (
                element.findtext(tag) or element.get(tag, "") for tag in ("name", "value")
            )
            if (name := current_name(name.strip())) not in final and name and value:
                found[name] = value
            if (element.findtext("final") or element.get("final")) == "true":
                final.add(name)
    found |= {current_name(name): value for name, value in defined.items()}
    return {name: _expanded(name, found) for name in found}


def _site_files() -> list[Path]:
    home = os.environ.get("HADOOP_HOME")
    folders = [Path(home, "etc", "hadoop"), Path(home, "conf")] if home else []
    if named := os.environ.get("HADOOP_CONF_DIR"):
        folders = [Path(named)]
    for folder in folders:
        if files := [file for name in _SITE_FILES if (file := folder / name).exists()]:
            return files
    return []


def _properties(file: Path) -> Iterator["Element"]:
    from xml.etree import ElementInclude, ElementTree

    try:
        root = ElementTree.parse(file).getroot()
        ElementInclude.include(root, base_url=str(file))
    except (OSError, SyntaxError) as error:
        reason = getattr(error, "strerror", error)
        name = printable(str(getattr(error, "filename", None) or file))
        raise JobRefused(f"Cannot read the configuration {name}: {reason}.") from None
    return root.iter("property")


def _expanded(name: str, properties: Mapping[str, str]) -> str:
    """A value with `${other}`, `${env.NAME}` and `${env.NAME:-default}` filled in where known."""

    def lookup(match: re.Match[str]) -> str:
        if variable := re.fullmatch(r"env\.(.*?)(?:(:?)-(.*))?", match[1]):
            held = os.environ.get(variable[1])
            if variable[3] is not None and (held is None or (variable[2] and not held)):
                return variable[3]
            return match[0] if held is None else held
        if match[1] == "user.name":
            return user()
        other = current_name(match[1])
        return match[0] if other == name else properties.get(other, match[0])

    value = properties[name]
    for _ in range(_MOST_EXPANSIONS):
        if value == (value := _VARIABLE.sub(lookup, value)):
            return value
    raise JobRefused(f"The property {printable(name)} expands without end.")


def user() -> str:
    """The name that HDFS knows this user by."""
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
