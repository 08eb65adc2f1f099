"""The tables of format 2. Times are Unix milliseconds."""

FORMAT_VERSION = 2
QUARTER_MS = 900_000  # every time zone is a whole number of quarter hours from UTC
BROKER = "mqtt"  # the output whose progress the column `delivery` shows

TABLES = {
    # Narrow, so that a season is quick to search.
    "detections": """(
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL,
        start INTEGER NOT NULL,
        duration_s REAL NOT NULL,
        scientific_name TEXT NOT NULL,  -- as the model heard it
        common_name TEXT NOT NULL,
        confidence REAL NOT NULL,
        songs INTEGER NOT NULL,
        sung_s REAL NOT NULL,           -- the songs' lengths together
        species TEXT,                   -- what it counts as, after any verdict: NULL if it is wrong
        verdict TEXT,                   -- the last of its `verdicts`
        site TEXT NOT NULL,
        source TEXT NOT NULL,
        recording INTEGER,
        start_s REAL,                   -- in the source's audio, as is clip_s
        clip_s REAL,
        voice INTEGER NOT NULL DEFAULT 0,  -- somebody spoke, so no clip was kept
        clock_synced INTEGER NOT NULL,
        boot_id TEXT,                   -- with uptime_s, only while the clock is not synced
        uptime_s REAL,
        delivery TEXT NOT NULL,
        unfinished BLOB
    )""",
    "details": "(seq INTEGER PRIMARY KEY, payload BLOB NOT NULL, embedding BLOB)",
    "names": "(seq INTEGER PRIMARY KEY, scientific_name TEXT NOT NULL, common_name TEXT NOT NULL)",
    "verdicts": """(
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL, verdict TEXT NOT NULL, species TEXT, time INTEGER NOT NULL
    )""",
    "recordings": """(
        seq INTEGER PRIMARY KEY, key BLOB NOT NULL, path BLOB NOT NULL, site TEXT NOT NULL,
        start INTEGER NOT NULL, duration_s REAL NOT NULL, name BLOB NOT NULL, extra BLOB NOT NULL
    )""",
    "minutes": """(
        seq INTEGER PRIMARY KEY, start INTEGER NOT NULL, seconds REAL NOT NULL, notes INTEGER,
        site TEXT NOT NULL, source TEXT NOT NULL, recording INTEGER, boot_id TEXT, uptime_s REAL
    )""",
    # A row for each event and output, until that output has delivered it.
    "outbox": """(
        seq INTEGER PRIMARY KEY AUTOINCREMENT, output TEXT NOT NULL,
        alert_id TEXT,                  -- the detection whose `delivery` follows this row
        event BLOB NOT NULL
    )""",
    "state": "(seq INTEGER PRIMARY KEY, key TEXT NOT NULL, value BLOB NOT NULL)",
    "damaged": "(seq INTEGER PRIMARY KEY, origin TEXT NOT NULL, content BLOB)",
}

# What follows holds nothing that the tables above do not, and is made anew after a repair.
UNIQUE_INDEXES = [
    "CREATE UNIQUE INDEX detections_by_id ON detections (id)",
    "CREATE UNIQUE INDEX names_once ON names (scientific_name, common_name)",
    "CREATE UNIQUE INDEX recordings_by_key ON recordings (key)",
    "CREATE UNIQUE INDEX state_by_key ON state (key)",
]

_COUNT = f"""
    INSERT INTO tallies SELECT new.species, new.start / {QUARTER_MS}, new.site, 1, new.songs
    WHERE new.species IS NOT NULL
    ON CONFLICT DO UPDATE SET bouts = bouts + 1, songs = songs + excluded.songs;
"""
_OLD_TALLY = f"species = old.species AND quarter = old.start / {QUARTER_MS} AND site = old.site"
_DISCOUNT = f"""
    DELETE FROM tallies WHERE {_OLD_TALLY} AND bouts = 1;
    UPDATE tallies SET bouts = bouts - 1, songs = songs - old.songs WHERE {_OLD_TALLY};
"""
DERIVED = [
    "CREATE INDEX detections_by_start ON detections (start)",
    "CREATE INDEX detections_by_species ON detections (species, start)",
    "CREATE INDEX detections_by_confidence ON detections (species, confidence)",
    "CREATE INDEX detections_by_recording ON detections (recording, start_s) WHERE recording IS NOT NULL",
    "CREATE INDEX detections_judged ON detections (verdict, start) WHERE verdict IS NOT NULL",
    "CREATE INDEX detections_unsynced ON detections (boot_id) WHERE boot_id IS NOT NULL",
    "CREATE INDEX detections_unfinished ON detections (seq) WHERE unfinished IS NOT NULL",
    "CREATE INDEX verdicts_by_id ON verdicts (id)",
    "CREATE INDEX recordings_by_path ON recordings (path)",
    "CREATE INDEX recordings_by_name ON recordings (name)",
    "CREATE INDEX minutes_by_start ON minutes (start)",
    "CREATE INDEX minutes_by_recording ON minutes (recording) WHERE recording IS NOT NULL",
    "CREATE INDEX minutes_unsynced ON minutes (boot_id) WHERE boot_id IS NOT NULL",
    "CREATE INDEX outbox_by_output ON outbox (output)",
    "CREATE INDEX outbox_alerts ON outbox (output) WHERE alert_id IS NOT NULL",
    """CREATE TABLE tallies (
        species TEXT, quarter INTEGER, site TEXT, bouts INTEGER NOT NULL, songs INTEGER NOT NULL,
        PRIMARY KEY (species, quarter, site)
    ) WITHOUT ROWID""",
    f"""INSERT INTO tallies SELECT species, start / {QUARTER_MS}, site, count(*), sum(songs)
        FROM detections NOT INDEXED WHERE species IS NOT NULL GROUP BY 1, 2, 3""",
    "CREATE INDEX tallies_by_quarter ON tallies (quarter, bouts, songs)",
    f"CREATE TRIGGER counted AFTER INSERT ON detections BEGIN {_COUNT} END",
    f"""CREATE TRIGGER recounted AFTER UPDATE OF species, start, site, songs ON detections
        BEGIN {_DISCOUNT} {_COUNT} END""",
    f"""CREATE TRIGGER discounted AFTER DELETE ON detections
        BEGIN {_DISCOUNT} DELETE FROM details WHERE seq = old.seq; END""",
]
