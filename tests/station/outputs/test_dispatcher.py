"""Each output has its own outbox, retries and health."""

import subprocess
import sys
import threading

import pytest

from birdwatchd.outputs import worker
from birdwatchd.outputs.output import Output, OutputError, RefusedError
from birdwatchd.station.config.schema import Config
from birdwatchd.store.keeping import outbox
from tests.station.mqtt.parts import dispatching
from tests.station.rig import wait_for
from tests.store.kept import ids_of, sing
from tests.store.stored import store_backlog


class Sink(Output):
    def __init__(self, name, objection=lambda event: None, batch=1):
        self.name, self.objection, self.batch, self.batches = name, objection, batch, []

    def send(self, events, context):
        if error := self.objection(events[0]):
            raise error
        self.batches.append(ids_of(events))
        context.remember({"sent": context.recall().get("sent", 0) + len(events)})
        self.remembered = context.recall()

    @property
    def ids(self):
        return [one for batch in self.batches for one in batch]


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    for name in ("FIRST_RETRY_S", "LONGEST_RETRY_S", "REFUSED_EACH_S"):
        monkeypatch.setattr(worker, name, 0.01)
    monkeypatch.setattr(outbox, "FIRST_RETRY_S", 0.01)


def test_an_output_that_is_dead_or_hung_holds_up_no_other_and_loses_nothing(tmp_path):
    freed = threading.Event()
    good, hung = Sink("good"), Sink("hung", lambda _: not freed.wait())
    with dispatching(tmp_path, outputs=[good, hung, Sink("dead", lambda _: OutputError("away"))]) as parts:
        keeper, dispatcher = parts
        ids = [sing(keeper, delivery="local") for _ in range(5)]
        expected = {
            "good": {"state": "ok", "waiting": 0, "sent": 5, "dropped": 0},
            "hung": {"state": "ok", "waiting": 5, "sent": 0, "dropped": 0},
            "dead": {"state": "away", "waiting": 5, "sent": 0, "dropped": 0},
        }
        wait_for(lambda: dispatcher.health()["outputs"] == expected)
        freed.set()
    assert good.ids == hung.ids == ids
    good, back = Sink("good"), Sink("dead")
    with dispatching(tmp_path, outputs=[good, back]) as (keeper, _):
        new = sing(keeper, delivery="local")
    assert (good.ids, back.ids, good.remembered) == ([new], [*ids, new], {"sent": 6})


@pytest.mark.parametrize("error", [RefusedError("no"), KeyError("s3cret")])
def test_an_event_that_is_refused_or_trips_its_output_waits_while_others_go(tmp_path, error, caplog):
    ids = ids_of(store_backlog(tmp_path, 3, outputs=["fussy"]))
    fussy, mended = Sink("fussy", lambda event: event.id == ids[0] and error), Sink("fussy")
    with dispatching(tmp_path, outputs=[fussy]) as (_, dispatcher):
        wait_for(lambda: fussy.ids == ids[1:])
        assert dispatcher.health()["outputs"]["fussy"]["state"].startswith("refused")
        dispatcher.configure(Config(), [mended], [])
        wait_for(lambda: dispatcher.health()["outputs"]["fussy"]["state"] == "ok")
    assert mended.ids == ids[:1]
    assert "s3cret" not in caplog.text


def test_a_backlog_comes_in_whole_batches(tmp_path):
    ids = ids_of(store_backlog(tmp_path, 700, outputs=["digest"]))
    with dispatching(tmp_path, outputs=[digest := Sink("digest", batch=600)]):
        wait_for(lambda: digest.ids == ids)
    assert [len(batch) for batch in digest.batches] == [600, 100]


def test_nothing_is_loaded_for_outputs_that_are_off(tmp_path, song):
    (tmp_path / "c.yaml").write_text(f"state_dir: .\nsources: {{file: {song.once}, speed: 1000}}")
    script = "import sys; from birdwatchd.cli.main import main; assert not main(); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", script, "run", "-c", tmp_path / "c.yaml"], text=True
    )
    assert not {"paho", "requests", "apprise", "prometheus_client", "ssl"} & set(loaded.split())
