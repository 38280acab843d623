"""Hadoop's XML configuration, and what a bare path means under `fs.defaultFS`."""

import getpass
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mr_dask import storage
from mr_dask.config import current_name
from mr_dask.errors import JobRefused, printable

DEFAULT_FS = "fs.defaultFS"
_SITE_FILES = ("core-site.xml", "mapred-site.xml")
_VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")
_MOST_EXPANSIONS = 20
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE")


def load(conf_files: Iterable[str] = (), defined: Mapping[str, str] = {}) -> dict[str, str]:
    """The site's properties, then those of each `-conf` file, then `defined`, by today's names.

    A later value wins, but no file changes a property that an earlier one made final.
    """
    found: dict[str, str] = {}
    final = set()
    for file in (*_site_files(), *map(Path, map(storage.without_file_scheme, conf_files))):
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


def _properties(file: Path) -> Iterator[Any]:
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


def default_fs(properties: Mapping[str, str]) -> str | None:
    """The store of bare paths as `scheme://host`, or None for the local disk.

    >>> default_fs({"fs.defaultFS": "namenode:8020"}), default_fs({"fs.defaultFS": "file:///"})
    ('hdfs://namenode:8020', None)
    """
    text = properties.get(DEFAULT_FS, "").strip()
    if text in ("", "local") or text.startswith("file:"):
        return None
    if not (root := re.match(r"[\w+.-]+://[^/]*", text if "/" in text else f"hdfs://{text}")):
        raise JobRefused(
            f"{DEFAULT_FS} is {storage.shown(text)}, not a URL such as hdfs://namenode:8020."
        )
    return root[0]


def resolve(path: str, properties: Mapping[str, str]) -> str:
    """What a path or glob means to Hadoop. A local one comes back as it is.

    >>> hdfs = {"fs.defaultFS": "hdfs://nn:8020"}
    >>> resolve("/data/../logs/*", hdfs), resolve("hdfs:///logs", hdfs), resolve("logs", {})
    ('hdfs://nn:8020/logs/*', 'hdfs://nn:8020/logs', 'logs')
    >>> resolve("logs", hdfs) == f"hdfs://nn:8020/user/{user()}/logs"
    True
    """
    root = default_fs(properties)
    if not path or path.startswith("file:/"):
        return path
    if hostless := re.match(r"([a-zA-Z][\w+.-]+):(?://(?=/)|(?=/(?!/)))", path):
        scheme, path = hostless[1], path[hostless.end() :]
        root = root if root and root.startswith(f"{scheme}:") else f"{scheme}://"
    elif not storage.is_local(path):
        return _reachable(path, properties)
    if root is None:
        return path
    return _reachable(root + (path if path[0] == "/" else f"/user/{user()}/{path}"), properties)


def _reachable(url: str, properties: Mapping[str, str]) -> str:
    """S3A's settings are not read, and without its endpoint a bucket would be looked for at AWS."""
    endpoint = properties.get("fs.s3a.endpoint", "").strip(" /")
    own_server = url.startswith("s3") and endpoint and not endpoint.endswith(".amazonaws.com")
    if own_server and not any(map(os.environ.get, _ENDPOINT_VARIABLES)):
        raise JobRefused(
            "fs.s3a.endpoint is not read. Set AWS_ENDPOINT_URL to that server, with "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, on workers too."
        )
    return storage.absolute(url)
