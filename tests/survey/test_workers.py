import os
import signal

import numpy as np
import pytest
import soundfile
from distributed import LocalCluster

from birdwatchd.errors import UsageError
from birdwatchd.survey import workers
from birdwatchd.survey.job import Job, Result, run_job, shared_model


def die_on_poison(job, file):
    if file == "poison":
        os.kill(os.getpid(), signal.SIGKILL)
    return Result(duration_s=float(file))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_file_that_kills_its_worker_is_reported_and_the_rest_are_done(monkeypatch):
    monkeypatch.setattr(workers, "run_job", die_on_poison)
    results = list(workers.in_pool(Job(None, "m"), ["1", "2", "poison", "3", "4"], 2))
    assert [one.error or one.duration_s for one in results] == [
        1,
        2,
        "poison: the worker died on this file",
        3,
        4,
    ]


def test_a_dask_cluster_that_loses_a_worker_gives_the_results_of_one_process(tmp_path):
    job = Job(None, shared_model(None).id, ranking=True)
    files = [str(tmp_path / f"{index}.wav") for index in range(12)]
    seconds = np.arange(10 * 24_000) / 24_000
    for index, file in enumerate(files[:-1]):
        chirps = np.sin(2 * np.pi * (3000 + 300 * index + 4000 * (seconds % 0.25)) * (seconds % 0.25))
        soundfile.write(file, 0.3 * chirps * (seconds % 0.25 < 0.1), 24_000)
    quiet = {"dashboard_address": None, "silence_logs": 50, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster:
        victim = cluster.workers[0].pid
        killed = []

        def kill_once_busy():
            states = list(cluster.scheduler.workers.values())
            if not killed and any(state.processing for state in states if state.name == 0):
                killed.append(os.kill(victim, signal.SIGKILL))
            elif not killed:
                cluster.loop.call_later(0.005, kill_once_busy)

        cluster.loop.add_callback(kill_once_busy)
        results = list(workers.on_cluster(job, files, cluster.scheduler_address))
    assert killed
    assert results == [run_job(job, file) for file in files]
    assert results[0].scores
    assert "No such file" in results[-1].error


def test_a_worker_with_another_model_stops_the_run():
    with pytest.raises(UsageError, match="this run uses other"):
        run_job(Job(None, "other"), "a.wav")
