"""S3 and its like, by s3fs's connection. s3fs's own `rm`, `mv` and `cp` read names as globs."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import s3fs
from botocore import exceptions
from fsspec.asyn import sync

from mr_dask.config import MB
from mr_dask.errors import JobRefused
from mr_dask.storage.base import SUCCESS, Status, Store, failure
from mr_dask.storage.streams import (
    ChunkWriter,
    RangeReader,
    changed,
    no_ranges,
    size_in_content_range,
)
from mr_dask.storage.urls import basename, join, split

_PART, _COPIED_PART = 8 * MB, 256 * MB
_KEYS_A_CALL = 1000
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_CHECK_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, on every host"
_BY_STATUS = {
    301: errno.EINVAL,
    400: errno.EINVAL,
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    405: errno.ENOTSUP,
    501: errno.ENOTSUP,
    507: errno.ENOSPC,
}
_BY_CODE = {
    "BadDigest": errno.EIO,
    "EntityTooLarge": errno.EFBIG,
    "ExpiredToken": errno.EACCES,
    "IncompleteBody": errno.EIO,
    "KeyTooLongError": errno.ENAMETOOLONG,
    "QuotaExceeded": errno.EDQUOT,
    "RequestTimeout": errno.ETIMEDOUT,
}


def _key(url: str) -> str:
    key = split(url)[1][1:]
    key.encode()  # botocore would report a name that is not UTF-8 as something else.
    return key


def _prefix(folder: str) -> str:
    return f"{key}/" if (key := _key(folder)) else ""


def _file(url: str, size: int, about: dict[str, Any]) -> Status:
    stamp = about.get("ETag", "").strip('"')
    return Status(url, "file", size, stamp, about["LastModified"].timestamp())


def _response(error: BaseException) -> dict[str, Any]:
    """The server's answer, which s3fs keeps as the cause of its own exception."""
    return getattr(error, "response", None) or getattr(error.__cause__, "response", None) or {}


class S3(Store):
    """A folder is a prefix that some key has. An empty one is a key that ends with a slash."""

    needs_folders = False

    def __init__(self, root: str) -> None:
        self._bucket = basename(root)
        if not self._bucket:
            raise JobRefused(f"A path that starts with {root} needs a bucket: {root}bucket/path.")
        self._fs = s3fs.S3FileSystem(skip_instance_cache=True)

    def call(self, method: str, **arguments: Any) -> Any:
        return self._fs.call_s3(method, Bucket=self._bucket, **self._fs.req_kw, **arguments)

    def _pages(self, prefix: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        while True:
            yield (page := self.call("list_objects_v2", Prefix=prefix, **arguments))
            if not page.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def _objects(self, prefix: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        for page in self._pages(prefix, **arguments):
            yield from page.get("Contents", ())

    def _head(self, url: str) -> Status | None:
        if not (key := _key(url)):
            return None
        try:
            about = self.call("head_object", Key=key)
        except FileNotFoundError:
            return None
        except PermissionError:
            if self._is_absent(url):
                return None
            raise
        return _file(url, about["ContentLength"], about)

    def _is_absent(self, url: str) -> bool:
        """Whether a 403 for an object means only that there is none.

        S3 tells a missing key from a forbidden one only to those who may list the whole bucket.
        With wrong keys, or outside the user's prefix, the listings here are denied too.
        """
        try:
            page = next(self._pages(_key(url), Delimiter="/", MaxKeys=1))
        except PermissionError:
            # Who is confined to `home/ann/*` may list `home/ann/`, but not `home/ann`.
            next(self._pages(_prefix(url), Delimiter="/", MaxKeys=1))
            return True
        return all(about["Key"] != _key(url) for about in page.get("Contents", ()))

    def status(self, url: str) -> Status | None:
        # Some tools mark a folder with an empty object of its very name.
        if (file := self._head(url)) and file.size:
            return file
        try:
            if any(self._objects(_prefix(url), MaxKeys=1)) or not _key(url):
                return Status(url, "folder")
        except FileNotFoundError:
            pass
        except PermissionError:
            if not file:  # An empty file can be read by someone who may not list.
                raise
        return file

    def listing(self, folder: str, start: str = "") -> list[Status]:
        found = list(self._listed(folder, start))
        folders = {one.url for one in found if one.kind == "folder"}
        return [one for one in found if one.kind == "folder" or one.size or one.url not in folders]

    def _listed(self, folder: str, start: str) -> Iterator[Status]:
        prefix = _prefix(folder)
        for page in self._pages(prefix + start, Delimiter="/"):
            for about in page.get("Contents", ()):
                if name := about["Key"][len(prefix) :]:
                    yield _file(join(folder, name), about["Size"], about)
            for about in page.get("CommonPrefixes", ()):
                url = join(folder, name := about["Prefix"][len(prefix) : -1])
                if name in ("", ".", ".."):
                    raise failure(errno.EINVAL, url, f"A key has {name!r} as a folder's name")
                yield Status(url, "folder")

    def names(self, folder: str, prefix: str) -> list[str]:
        return [basename(status.url) for status in self.listing(folder, prefix)]

    def usage(self, top: Status) -> tuple[int, int]:
        below = self._objects(_prefix(top.url)) if top.kind == "folder" else ()
        size = top.size + sum(about["Size"] for about in below)
        return size, size

    def _get(self, url: str, start: int, end: int) -> tuple[bytes, int, str | None]:
        """A range, with the object's size and tag."""

        async def get() -> tuple[bytes, int, str | None]:
            answer = await self._fs._call_s3(
                "get_object",
                Bucket=self._bucket,
                Key=_key(url),
                Range=f"bytes={start}-{end - 1}",
                **self._fs.req_kw,
            )
            span = answer.get("ContentRange")
            try:
                # Without ranges, each read of a large object would fetch all of it.
                if not span and answer.get("ContentLength", 0) > _PART:
                    raise no_ranges(url)
                data = await answer["Body"].read()
            finally:
                answer["Body"].close()
            if span:
                size = size_in_content_range(url, span, start, end, len(data))
                return data, size, answer.get("ETag")
            return data[start:end], len(data), answer.get("ETag")

        try:
            found: tuple[bytes, int, str | None] = sync(self._fs.loop, get)
        except OSError as error:
            if isinstance(error, PermissionError) and self._is_absent(url):
                raise failure(errno.ENOENT, url) from None
            if _response(error).get("ResponseMetadata", {}).get("HTTPStatusCode") != 416:
                raise
            about = self.call("head_object", Key=_key(url))
            return b"", about["ContentLength"], about.get("ETag")
        return found

    def read_range(self, url: str, start: int, end: int) -> bytes:
        return self._get(url, start, end)[0] if start < end else b""

    def reader(self, url: str) -> RangeReader:
        tags = set()

        def fetch(start: int, end: int) -> tuple[bytes, int]:
            data, size, tag = self._get(url, start, end)
            tags.add(tag)
            if len(tags) > 1:
                raise changed(url)
            return data, size

        return RangeReader(self, url, fetch)

    def writer(self, url: str) -> "_Upload":
        return _Upload(self, url)

    def copy_file(self, source: str, target: str) -> None:
        if not (found := self._head(source)):
            raise failure(errno.ENOENT, source)
        origin = {"Bucket": self._bucket, "Key": _key(source)}
        step = max(_COPIED_PART, found.size // 9999)
        with self.translating(target):
            if found.size <= step:
                self.call("copy_object", Key=_key(target), CopySource=origin)
                return
            with _Upload(self, target) as upload:
                for start in range(0, found.size, step):
                    span = f"bytes={start}-{min(start + step, found.size) - 1}"
                    upload.add("upload_part_copy", CopySource=origin, CopySourceRange=span)

    def make_folder(self, url: str) -> None:
        # Some servers would make a bucket out of a misspelt name.
        self.call("list_objects_v2", Prefix=_prefix(url), MaxKeys=1)
        if (found := self.status(url)) and found.kind == "file":
            raise failure(errno.EEXIST, url)
        if _key(url):
            self.call("put_object", Key=_prefix(url), Body=b"")

    def remove(self, url: str) -> None:
        file, prefix = self._head(url), _prefix(url)
        below = () if file and file.size else self._objects(prefix)
        keys = {about["Key"] for about in below}
        if file:
            self.call("delete_object", Key=_key(url))
            if not keys:
                return
        # A server that keeps objects in real folders goes on listing these until they are deleted.
        folders = {key[: at + 1] for key in keys for at, c in enumerate(key) if c == "/"}
        folders = {folder for folder in folders | {prefix} if folder and folder.startswith(prefix)}
        marks = {key for key in keys if basename(key) == SUCCESS}
        for some in (marks, keys - marks - folders, folders):
            self._delete(url, sorted(some, reverse=True))
        # What killed workers were uploading is in no listing, but is paid for.
        with suppress(OSError):
            for upload in self.call("list_multipart_uploads", Prefix=prefix).get("Uploads", ()):
                if (key := upload["Key"]).startswith(prefix):
                    self.call("abort_multipart_upload", Key=key, UploadId=upload["UploadId"])

    def _delete(self, url: str, keys: list[str]) -> None:
        for start in range(0, len(keys), _KEYS_A_CALL):
            objects = [{"Key": key} for key in keys[start : start + _KEYS_A_CALL]]
            try:
                answer = self.call("delete_objects", Delete={"Objects": objects, "Quiet": True})
            except PermissionError:
                # Some servers allow that call only to those who may write in the whole bucket.
                for one in objects:
                    self.call("delete_object", **one)
                continue
            for error in answer.get("Errors", ()):
                code = errno.EACCES if error.get("Code") == "AccessDenied" else errno.EIO
                raise failure(code, url, f"Cannot delete {error['Key']}: {error.get('Message')}")

    def remove_empty(self, folder: str) -> None:
        prefix = _prefix(folder)
        if prefix and all(about["Key"] == prefix for about in self._objects(prefix, MaxKeys=2)):
            self.call("delete_object", Key=prefix)

    def explain(self, error: Exception) -> tuple[int, str]:
        code, reason = super().explain(error)
        if answer := _response(error):
            about = answer.get("Error", {})
            status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
            code = _BY_CODE.get(about.get("Code")) or _BY_STATUS.get(status, errno.EIO)
            reason = about.get("Message") or f"HTTP status {status}"
        elif isinstance(error, exceptions.ParamValidationError):
            code, reason = errno.EINVAL, " ".join(reason.split())
        elif "Credential" in type(error).__name__ or isinstance(error, exceptions.ProfileNotFound):
            code = errno.EACCES
        if code == errno.EACCES:
            reason = f"{reason.rstrip('.')}. {_CHECK_KEYS}, and what their policy allows"
        for name in _SECRETS:
            if len(secret := os.environ.get(name, "").strip()) > 5:
                reason = reason.replace(secret, f"${name}")
        return code, reason


class _Upload(ChunkWriter):
    """An object, which appears whole when it is closed."""

    def __init__(self, store: S3, url: str) -> None:
        super().__init__(store, url, _PART)
        self._call, self._target = store.call, {"Key": _key(url)}
        self._parts: list[dict[str, Any]] = []

    def add(self, method: str, **content: Any) -> None:
        if "UploadId" not in self._target:
            upload = self._call("create_multipart_upload", **self._target)
            self._target["UploadId"] = upload["UploadId"]
        number = len(self._parts) + 1
        answer = self._call(method, PartNumber=number, **self._target, **content)
        tag = answer.get("CopyPartResult", answer)["ETag"]
        self._parts.append({"PartNumber": number, "ETag": tag})
        # An object has at most 10,000 parts.
        self.chunk = _PART << number // 1000

    def send(self, data: bytes, last: bool) -> None:
        if last and not self._parts:
            self._call("put_object", Body=data, **self._target)
            return
        if data:
            self.add("upload_part", Body=data)
        if last:
            parts = {"Parts": self._parts}
            self._call("complete_multipart_upload", MultipartUpload=parts, **self._target)

    def abandon(self) -> None:
        if "UploadId" in self._target:
            self._call("abort_multipart_upload", **self._target)
