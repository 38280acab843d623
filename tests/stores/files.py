"""Files on any store, for tests."""

from mr_dask import storage


def save(folder, files):
    for name, content in files.items():
        url = storage.join(folder, name)
        if not storage.entry(storage.parent(url)):
            storage.make_folder(storage.parent(url))
        with storage.open_file(url, "wb") as file:
            file.write(content)
    return folder


def load(folder):
    """The content of each file below a folder, hidden or not. An empty folder has None."""
    found = {}
    for entry in storage.entries(folder) if storage.entry(folder) else ():
        name = storage.basename(entry.url)
        if entry.kind == "folder":
            below = {f"{name}/{inner}": data for inner, data in load(entry.url).items()}
            found |= below or ({name: None} if storage.entry(entry.url) else {})
        else:
            with storage.open_file(entry.url) as file:
                found[name] = file.read()
    return found
