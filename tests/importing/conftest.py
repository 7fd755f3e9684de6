import json
from dataclasses import dataclass

import pytest

from bridge.config import Config, load_config
from bridge.config.connector.importing import import_connector
from tests.importing.support import BASE


@dataclass
class Imported:
    config: Config
    text: str
    report: str


@pytest.fixture
def imported(tmp_path):
    """Imports `BASE` with further settings, or a file's own text, and loads the result. None removes a setting."""
    folders = (tmp_path / str(number) for number in range(1000))

    def imported(settings=(), *, file="connector.json", worker=None, partial=False):
        folder = next(folders)
        folder.mkdir()
        text = settings if isinstance(settings, str | bytes) else json.dumps(BASE | dict(settings))
        (folder / file).write_bytes(text if isinstance(text, bytes) else text.encode())
        if worker:
            (folder / "worker").write_text(worker)
        target = folder / "walbridge.toml"
        report = import_connector(folder / file, target, worker and folder / "worker", partial=partial)
        return Imported(load_config(target, {}), target.read_text(), report)

    return imported
