import msgspec
import pytest
import yaml

from birdwatchd.outputs.configured import configured_outputs
from birdwatchd.station.config.schema import load_config
from tests.conftest import ROOT, needed
from tests.station.servers import Ntfy, Receiver


@pytest.fixture
def ntfy(tmp_path):
    with Ntfy(needed(ROOT / ".venv/ntfy/bin/ntfy"), tmp_path) as ntfy:
        yield ntfy.start()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def output(tmp_path, model):
    def output(model=model, **settings):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump({"station": "wood", "timezone": "UTC"} | settings))
        (made,) = configured_outputs(load_config(tmp_path / "c.yaml"), model)
        return made

    return output


class StillStation:
    """An output's Context, in which time passes only as a test says."""

    def __init__(self):
        self.source = {"state": "ok", "detail": "", "level_dbfs": -50, "down_s": 0}
        self.age, self.backlog, self.clip_path, self.stored, self.heard = 0, 0, None, None, []
        self._state = b"{}"

    def health(self):
        return {"storage": "ok", "sources": {"mic": self.source}}

    def waiting(self):
        return self.backlog

    def age_s(self, event):
        return self.age

    def clip(self, detection_id, wait_s=0):
        return self.clip_path

    def row(self, detection_id):
        return self.stored

    def counts(self, since, until):
        return {"European Robin": sum(since <= moment < until for moment in self.heard)}

    def recall(self):
        return msgspec.json.decode(self._state)

    def remember(self, state):
        self._state = msgspec.json.encode(state)


@pytest.fixture
def context():
    return StillStation()
