"""What a bare path means under `fs.defaultFS`."""

import os
import re
from collections.abc import Mapping

from mr_dask import storage
from mr_dask.errors import JobRefused
from mr_dask.storage.site import DEFAULT_FS, user

_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE")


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
