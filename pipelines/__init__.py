"""Classic jobs, one in each file. Run one as `python -m pipelines.wordcount IN... OUT`."""

from pathlib import Path

_HERE = Path(__file__).parent

#: The samples: inside this package once it is installed, beside it in a checkout.
DATA = _HERE / "data" if (_HERE / "data").is_dir() else _HERE.parent / "data"
