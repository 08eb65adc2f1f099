"""The health report as Prometheus reads it. The web server serves this at /metrics."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# The report's key, the metric's name, and its help. A name that ends in _total is a counter's.
Table = tuple[tuple[str, str, str], ...]
STATION: Table = (
    (
        "timestamp",
        "report_timestamp_seconds",
        "When the daemon last reported. It stands still if the daemon hangs.",
    ),
    ("uptime_s", "uptime_seconds", "Since the daemon started."),
    ("load", "load_ratio", "The share of one core that listening takes."),
    ("clock_synced", "clock_synced", "1 if the clock has been set from the network."),
    ("storage_ok", "storage_ok", "1 if detections can be stored."),
    ("config_ok", "config_ok", "0 if the last reload failed."),
    ("damaged_rows", "damaged_rows", "Stored rows that could not be read, and were set aside."),
)
SOURCE: Table = (
    ("up", "source_up", "1 if the source gives usable audio."),
    ("down_s", "source_down_seconds", "How long it has been missing or silent. Resting does not count."),
    ("level_dbfs", "source_level_dbfs", "Its level over the last seconds."),
    ("peak_dbfs", "source_peak_dbfs", "Its peak over the last seconds."),
    ("audio_s", "source_audio_seconds_total", "Audio that was analysed."),
    ("dropped_s", "source_dropped_seconds_total", "Audio that was lost because the engine fell behind."),
    ("drops", "source_drops_total", "Gaps in the audio."),
    ("restarts", "source_restarts_total", "Times that it was opened again."),
    ("looks", "source_looks_total", "Runs of BirdNET."),
    ("skipped_looks", "source_skipped_looks_total", "Runs of BirdNET that were left out to keep up."),
)
OUTPUT: Table = (
    ("up", "output_up", "1 if the output's last attempt worked."),
    ("waiting", "output_waiting", "Messages in its outbox."),
    ("sent", "output_sent_total", "Messages that it delivered."),
    ("dropped", "output_dropped_total", "Messages that were lost."),
)
SPECIES: Table = (("bouts", "bouts_total", "Bouts since the daemon started."),)


def _families(table: Table, label: str | None, parts: Mapping[str, Mapping[str, Any]]) -> Iterator[Metric]:
    for key, name, text in table:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"birdwatchd_{name}", text, labels=[label] if label else [])
        for part, report in parts.items():
            if report.get(key) is not None:
                family.add_metric([part], float(report[key]))
        yield family


def _with_up(parts: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {name: report | {"up": report["state"] == "ok"} for name, report in parts.items()}


class _Report:
    def __init__(self, health: dict[str, Any]) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        health = self._health
        about = ["station", "version", "model"]
        info = GaugeMetricFamily("birdwatchd_info", "The station, and what it runs.", labels=about)
        info.add_metric([health[key] for key in about], 1)
        yield info
        derived = {
            "timestamp": datetime.fromisoformat(health["time"]).timestamp(),
            "storage_ok": health["storage"] == "ok",
            "config_ok": not health["config_error"],
        }
        yield from _families(STATION, None, {"": health | derived})
        yield from _families(SOURCE, "source", _with_up(health["sources"]))
        yield from _families(OUTPUT, "output", _with_up(health["outputs"]))
        yield from _families(
            SPECIES, "species", {name: {"bouts": n} for name, n in health["detections"].items()}
        )


def exposition(health: dict[str, Any]) -> bytes:
    return generate_latest(_Report(health))
