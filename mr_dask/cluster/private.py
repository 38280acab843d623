"""A Dask cluster on this machine that no other user can reach.

Any local user can connect to a port on 127.0.0.1, and Dask unpickles what it is sent. So both ends
of a connection first prove that they know a secret, which is made for each cluster and lives only
in the memory of its processes. That takes no certificate, and works on every system. Nothing is
encrypted, since only root can listen in on the loopback interface.
"""

import hmac
import secrets
from typing import Any

from distributed import Scheduler, Security, Worker
from distributed.comm import tcp
from distributed.comm.addressing import parse_host_port
from distributed.comm.core import Comm, CommClosedError
from distributed.comm.registry import backends
from tornado.iostream import IOStream, StreamClosedError

SCHEME = "mr-dask"
_BYTES = 32


class SharedSecret(Security):
    """Dask hands a `Security` to each of a cluster's processes, and this one holds the secret.

    It stands in for Dask's TLS settings, `require-encryption` included, which are for networks.
    """

    def __init__(self) -> None:
        super().__init__(require_encryption=False)
        self._secret = secrets.token_bytes(_BYTES)

    def get_connection_args(self, role: str) -> dict[str, bytes]:
        return {"secret": self._secret}

    get_listen_args = get_connection_args


async def _authenticate(stream: IOStream, secret: bytes, port: int, is_listener: bool) -> None:
    """Exchange challenges and proofs, or close the stream and raise `CommClosedError`.

    A proof names its side and the listener's port, so it cannot be echoed or passed on.
    """

    def proof(by_listener: bool, challenge: bytes) -> bytes:
        return hmac.digest(secret, b"%d %d %b" % (by_listener, port, challenge), "sha256")

    ours = secrets.token_bytes(_BYTES)
    try:
        await stream.write(ours)
        await stream.write(proof(is_listener, await stream.read_bytes(_BYTES)))
        if hmac.compare_digest(await stream.read_bytes(_BYTES), proof(not is_listener, ours)):
            return
    except StreamClosedError:
        pass
    stream.close()
    raise CommClosedError("the other end is no part of this cluster")


class _Listener(tcp.TCPListener):
    prefix = f"{SCHEME}://"

    def __init__(self, *args: Any, secret: bytes, **options: Any) -> None:
        super().__init__(*args, **options)
        self._secret = secret

    async def on_connection(
        self, comm: Comm, handshake_overrides: dict[str, Any] | None = None
    ) -> None:
        assert isinstance(comm, tcp.TCP) and comm.stream
        await _authenticate(comm.stream, self._secret, self.get_host_port()[1], is_listener=True)
        await super().on_connection(comm, handshake_overrides)


class _OutgoingComm(tcp.TCP):
    """It authenticates at its first write, Dask's handshake, which waits for a busy peer."""

    secret: bytes | None = None

    async def write(self, *args: Any, **options: Any) -> Any:
        if self.secret and self.stream:
            port = parse_host_port(self.peer_address)[1]
            await _authenticate(self.stream, self.secret, port, is_listener=False)
            self.secret = None
        return await super().write(*args, **options)


class _Connector(tcp.TCPConnector):
    prefix = f"{SCHEME}://"
    comm_class = _OutgoingComm

    async def connect(self, address: str, deserialize: bool = True, **options: Any) -> Any:
        if "secret" not in options:
            raise ValueError("this cluster admits only the process that started it")
        comm = await super().connect(address, deserialize)
        comm.secret = options["secret"]
        return comm


class _Backend(tcp.TCPBackend):
    def get_connector(self) -> _Connector:
        return _Connector()

    def get_listener(self, *args: Any, **options: Any) -> _Listener:
        return _Listener(*args, **options)


backends[SCHEME] = _Backend()


class _NoWebPages:
    def start_http_server(self, *_: object, **__: object) -> None:
        """Dask would open a second port, to all local users, even with no dashboard."""


class PrivateScheduler(_NoWebPages, Scheduler):
    """A scheduler that listens on its one authenticated port."""


class PrivateWorker(_NoWebPages, Worker):
    """A worker that listens on its one authenticated port."""


def server_options(security: SharedSecret, folder: str) -> dict[str, Any]:
    """What a scheduler, a nanny and a worker of the cluster all take."""
    return {
        "protocol": SCHEME,
        "host": "127.0.0.1",
        "port": 0,
        "security": security,
        "local_directory": folder,
    }
