"""A real S3 server for benchmarks and tests: SeaweedFS, whose `weed` must be on PATH."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

KEY, SECRET = "dummy-key-id", "dummy-secret-key"
# A second user, with the same secret, may use only the keys that start with `HOME/`.
CONFINED_KEY, HOME = "dummy-confined-key-id", "home/ann"
_SERVERS = ("master", "volume", "filer", "s3")


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


def environment(endpoint: str) -> dict[str, str]:
    """The variables that send S3 clients to `endpoint` with dummy keys, and nowhere else."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def s3(bucket: str = "bucket") -> Iterator[dict[str, str]]:
    """Run a server with one empty bucket on loopback, and yield its clients' `environment`."""
    names = [f"{server}.{port}" for server in _SERVERS for port in ("port", "port.grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    rights = {
        KEY: ["Admin", "Read", "Write", "List"],
        CONFINED_KEY: [f"{action}:{bucket}/{HOME}/*" for action in ("Read", "Write", "List")],
    }
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in rights.items()
    ]
    with tempfile.TemporaryDirectory(prefix="s3-") as folder:
        log, users = Path(folder, "log"), Path(folder, "users.json")
        users.write_text(json.dumps({"identities": identities}))
        settings = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "0",
            "s3": "true",
            "s3.config": users,
            "s3.port.iceberg": 0,
            "s3.localSocket": Path(folder, "s3.sock"),
            "filer.localSocket": Path(folder, "filer.sock"),
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in settings.items())]
        with (
            log.open("w") as output,
            subprocess.Popen(command, stdout=output, stderr=output, cwd=folder) as server,
        ):
            try:
                if not _made_bucket(bucket, endpoint, server):
                    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-4000:]}")
                yield environment(endpoint)
            finally:
                server.kill()


def _made_bucket(bucket: str, endpoint: str, server: "subprocess.Popen[bytes]") -> bool:
    """Wait until the server stores an object, which is some time after it listens."""
    import botocore.config
    import botocore.exceptions
    import botocore.session

    config = botocore.config.Config(retries={"max_attempts": 0}, proxies={})
    client = botocore.session.get_session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=config,
    )
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=bucket)
            client.put_object(Bucket=bucket, Key="ready", Body=bytes(4096))
            client.delete_object(Bucket=bucket, Key="ready")
            return True
        time.sleep(0.2)
    return False
