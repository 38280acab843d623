"""URLs as text. One is an absolute local path, or `scheme://host/path`, and is taken literally."""

import os
import posixpath
import re

from mr_dask.errors import JobRefused, printable

HDFS, S3, HTTP = ("hdfs", "viewfs"), ("s3", "s3a", "s3n"), ("http", "https")
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")
# A password may hold "/" and "@". What follows the colon is none if it is a port, which S3 lacks.
_PASSWORD = re.compile(r"(?i)(s3[an]?://)[^/]*:.*@|(://)[^/:\[\s]*:(?!\d*(?:/|$)).*@")
_QUERY = re.compile(r"(https?://[^?\s]*\?)\S+")


def scheme(url: str) -> str:
    found = _SCHEME.match(url)
    return found[1].lower() if found else ""


def is_local(url: str) -> bool:
    return not _SCHEME.match(url)


def split(url: str) -> tuple[str, str]:
    """The store, and the path within it.

    >>> split("hdfs://nn:8020/a?b#c"), split("s3://bucket"), split("/tmp")
    (('hdfs://nn:8020', '/a?b#c'), ('s3://bucket', '/'), ('', '/tmp'))
    """
    root = re.match(f"(?:{_SCHEME.pattern}[^/]*)?", url)
    assert root
    return root[0], url[root.end() :] or "/"


def without_file_scheme(path: str | os.PathLike[str]) -> str:
    """The path of a `file:` URL, which on Windows starts at the drive in `file:///C:/data`."""
    text = os.fspath(path)
    before_drive = re.match(r"file:(//localhost)?/*(?=[a-zA-Z]:)", text)
    if before_drive and os.path.splitdrive(rest := text[before_drive.end() :])[0]:
        return rest
    return re.sub(r"^file:(//(localhost)?)?(?=/)", "", text)


def absolute(path: str | os.PathLike[str]) -> str:
    """What a user typed, as a URL that means the same on every worker.

    >>> absolute("s3a://bucket/logs//2024/../2025/")
    's3a://bucket/logs/2025'
    """
    text = without_file_scheme(path)
    if not text:
        raise JobRefused("A path is empty. Is a shell variable unset?")
    if mangled := re.match(f"({'|'.join(HDFS + S3)}):/(?!/)", text):
        raise JobRefused(
            f"A path starts with {mangled[0]}, not {mangled[0]}/. Give a URL as a string: "
            "pathlib drops a slash."
        )
    if is_local(text):
        # Only the file system knows where `link/..` leads. Links after it stay links.
        text = os.path.expanduser(text).replace(os.sep, "/")
        if above := re.match(r"(?s)(.*/)?\.\.(?=/|$)", text):
            text = os.path.realpath(above[0]) + text[above.end() :]
        return re.sub(r"^//(?!/)", "/", os.path.abspath(text)).replace(os.sep, "/")
    kind = scheme(text)
    if _PASSWORD.search(text):
        # It would reach workers, `context.input_file`, and every script's environment.
        remedy = (
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE,"
            if kind in S3
            else f"Set FSSPEC_{kind.upper()}_PASSWORD, or use fsspec's configuration files,"
        )
        raise JobRefused(f"The URL {shown(text)} holds a password. {remedy} instead.")
    if kind == "file":
        raise JobRefused(f"{shown(text)} names a host. Write a local path as file:///path.")
    if kind not in HDFS + S3:
        return re.sub(r"(?<=[^/:])/+$", "", text)
    root, inside = split(text)
    inside = posixpath.normpath("/" + inside.lstrip("/"))
    return kind + root[len(kind) :] + ("" if inside == "/" and root[-1] != "/" else inside)


def join(url: str, *names: str) -> str:
    return "/".join([url if url.endswith("://") else url.removesuffix("/"), *names])


def parent(url: str) -> str:
    """A root is its own parent.

    >>> [parent(url) for url in ("/a", "s3://bucket/a", "s3://bucket", "hdfs:///a")]
    ['/', 's3://bucket', 's3://bucket', 'hdfs:///']
    """
    if is_local(url):
        return os.path.dirname(url)  # On Windows it knows the roots `C:/` and `//host/share/`.
    root, path = split(url)
    above = root + path.rpartition("/")[0]
    return above + "/" if above.endswith("://") else above


def basename(url: str) -> str:
    return url.rpartition("/")[2]


def redacted(text: str) -> str:
    """Text without the passwords and signed queries of the URLs in it.

    >>> redacted("s3://id:se/cr@et@bucket/a"), redacted("hdfs://nn:8020/user/me@REALM")
    ('s3://bucket/a', 'hdfs://nn:8020/user/me@REALM')
    """
    return _QUERY.sub(r"\1...", _PASSWORD.sub(lambda found: found[1] or found[2], text))


def shown(url: str, cwd: str | None = None) -> str:
    """A URL for a message: short where it lies in the current folder, and with no password."""
    if not is_local(url):
        return printable(redacted(url), limit=4096)
    inside = join(absolute(".") if cwd is None else cwd, "")
    return printable(url.removeprefix(inside) if inside != "/" else url, limit=4096)
