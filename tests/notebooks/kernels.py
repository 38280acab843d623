"""A real IPython kernel, and what its cells show."""

import os
from contextlib import contextmanager
from dataclasses import dataclass, field
from html.parser import HTMLParser

from jupyter_client import KernelManager

from tests.support import ROOT


@dataclass
class Shown:
    stdout: str = ""
    stderr: str = ""
    #: Each display's data, every time that it was drawn.
    displays: list = field(default_factory=list)
    value: dict = field(default_factory=dict)
    error: str = ""

    @property
    def text(self):
        assert not self.error, self.error
        return self.value["text/plain"]


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def __call__(self, code, on_output=lambda shown: None):
        shown = Shown()

        def take(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                setattr(shown, content["name"], getattr(shown, content["name"]) + content["text"])
            elif kind in ("display_data", "update_display_data"):
                shown.displays.append(content["data"])
            elif kind == "execute_result":
                shown.value = content["data"]
            elif kind == "error":
                shown.error = "\n".join(content["traceback"])
            on_output(shown)

        self.client.execute_interactive(code, output_hook=take, timeout=90, stop_on_error=False)
        return shown


def environment():
    # Under pytest, ipykernel leaves the standard descriptors alone, unlike in real use.
    env = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    return {**env, "PYTHONPATH": str(ROOT)}


@contextmanager
def started(folder):
    manager = KernelManager(shutdown_wait_time=20)
    manager.start_kernel(cwd=folder, env=environment())
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        if manager.has_kernel:
            manager.shutdown_kernel()


class Page(HTMLParser):
    """The tags and the text of some HTML, as a browser would take it."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)
