"""Which sounds are one bird's, and how they group into songs.

A recogniser's votes cover some sounds and not others, and spill over onto the next singer. So each sound is also
compared with those that have votes, and then judged together with its neighbours in time.
"""

import numpy as np

from birdwatchd.detection.records import Song
from birdwatchd.detection.sounds import NO_SEGMENT, Sounds
from birdwatchd.tracks.binding import Floats, Ints

SONG_PAUSE_MS = 550  # a longer one ends a song
LOUD_SHARE = 0.8  # of a bird's sounds, by weight, are under its level
RANGE_DB, ONSET_RANGE_DB = 28, 20  # a sound so far under that is an echo, or a bird further off
# In a chorus the range is less: it ends this far above the loudest sound of the quietest moments.
CHORUS_MARGIN_DB, LEAST_RANGE_DB, MOMENT_MS, QUIET_SHARE = 12, 10, 400, 0.12
TONAL_SHARE = 0.5
# Two sounds are alike within about this much: octaves of pitch, of length and of sweep, and dB.
LIKENESS_SCALES = np.array([0.13, 1.0, 0.15, 6], np.float32)
MOST_EXAMPLES = 64
UNLIKE = 0.007  # the mean likeness to a bird's sounds at which a sound is no likelier its own than not
LEAST_LOG_ODDS, MOST_LOG_ODDS = -1, 3  # of one sound
# The cost of a change of singer between two sounds falls with the pause between them.
CHANGE_COST, CHANGE_MS, LEAST_CHANGE_COST = 40, 130, 0.3
END_PAUSE_MS, END_RANGE_DB = (
    200,
    20,
)  # a song's end is dropped if it stands so far apart, and is so much fainter
MIN_SONG_SHARE = 0.08  # of the weight of the bird's heaviest song


def own_sounds(sounds: Sounds, votes: Floats) -> Ints:
    """The rows of the bird's sounds, in the order of their starts. `votes` are log odds, and 0 where unknown."""
    rows = _loud_enough(sounds, votes)
    if not len(rows):
        return rows
    rows = rows[np.argsort(sounds["start_ms"][rows], kind="stable")]
    sounds, votes = sounds.take(rows), votes[rows]
    log_odds = np.clip(votes + _likeness(sounds, votes), LEAST_LOG_ODDS, MOST_LOG_ODDS)
    costs = LEAST_CHANGE_COST + CHANGE_COST * np.exp(-_pauses(sounds).clip(min=0) / CHANGE_MS)
    own = np.flatnonzero(_likeliest_path(sounds["weight"] * log_odds, costs))
    if not len(own):
        return own
    own = own[_without_faint_ends(sounds.take(own))]
    song = np.cumsum(_pauses(sounds.take(own)) > SONG_PAUSE_MS)
    weight = np.bincount(song, sounds["weight"][own])
    return rows[own[weight[song] >= MIN_SONG_SHARE * weight.max()]]


def _without_faint_ends(sounds: Sounds) -> Ints:
    """A far bird's note just before or after a song is not its beginning or its end."""
    pauses, levels = _pauses(sounds), sounds["level_db"]
    song, part = np.cumsum(pauses > SONG_PAUSE_MS) - 1, np.cumsum(pauses > END_PAUSE_MS) - 1
    firsts = np.flatnonzero(pauses > SONG_PAUSE_MS)
    loud = levels > np.maximum.reduceat(levels, firsts)[song] - END_RANGE_DB
    first = np.minimum.reduceat(np.where(loud, part, len(part)), firsts)
    last = np.maximum.reduceat(np.where(loud, part, -1), firsts)
    return np.flatnonzero((part >= first[song]) & (part <= last[song]))


def _loud_enough(sounds: Sounds, votes: Floats) -> Ints:
    """Onsets count only for a bird that is not heard mostly as segments."""
    tonal, support = sounds["segment"] != NO_SEGMENT, sounds["weight"] * votes.clip(min=0)
    kinds = [(tonal, RANGE_DB)]
    if support[tonal].sum() < TONAL_SHARE * support.sum():
        kinds.append((~tonal, ONSET_RANGE_DB))
    kept = np.zeros(len(sounds), bool)
    for kind, range_db in kinds:
        if (voted := kind & (support > 0)).any():
            levels = sounds["level_db"][voted]
            order = levels.argsort()
            total = support[voted][order].cumsum()
            level_db = levels[order[total.searchsorted(LOUD_SHARE * total[-1])]]
            over_chorus = min(_chorus_db(sounds.compress(kind)) + CHORUS_MARGIN_DB, level_db - LEAST_RANGE_DB)
            kept |= kind & (sounds["level_db"] > max(level_db - range_db, over_chorus))
    return np.flatnonzero(kept)


def _chorus_db(sounds: Sounds) -> float:
    """The level that other birds reach even between the songs of a near one."""
    moments = (sounds["start_ms"] - sounds["start_ms"].min()) // MOMENT_MS
    loudest = np.full(moments.max() + 1, -np.inf, np.float32)
    np.maximum.at(loudest, moments, sounds["level_db"])
    return float(np.sort(loudest)[int(QUIET_SHARE * len(loudest))])


def _likeness(sounds: Sounds, votes: Floats) -> Floats:
    """The log odds that each sound is the bird's, from how like it is to those with votes for and against."""
    length = np.log2(sounds["end_ms"] - sounds["start_ms"], dtype=np.float32)
    points = (
        np.column_stack([np.log2(sounds["hz"]), length, sounds["sweep"], sounds["level_db"]])
        / LIKENESS_SCALES
    )
    points[:, 1] += 100 * (sounds["segment"] == NO_SEGMENT)  # an onset is like no segment
    points -= points.mean(0)
    squares = (points**2).sum(1) / 2

    def like(support: Floats) -> Floats:
        total = support.cumsum()
        if not total[-1] > 0:
            return np.zeros(len(points), np.float32)
        examples = total.searchsorted((np.arange(MOST_EXAMPLES) + 0.5) / MOST_EXAMPLES * total[-1])
        closeness = points[examples] @ points.T
        closeness -= squares + squares[examples, None]
        return np.exp(np.maximum(closeness, -20, out=closeness), out=closeness).mean(0)

    support = sounds["weight"] * votes
    own, other = support.clip(min=0), (-support).clip(min=0)
    against = min(other.sum() / own.sum(), 1) if own.any() else 1
    return np.log((like(own) + UNLIKE / 20) / (against * like(other) + UNLIKE))


def _pauses(sounds: Sounds) -> Ints:
    """Before each of some sounds that are in the order of their starts. The first has a long one."""
    ends = np.maximum.accumulate(sounds["end_ms"])
    return sounds["start_ms"] - np.concatenate([[-(10**9)], ends[:-1]])


def _likeliest_path(gains: Floats, costs: Floats) -> np.ndarray:
    """Viterbi over two states: each sound's gain if it is the bird's, and the cost of a change before it."""
    leads, lead, bounds = [], -np.inf, costs.tolist()
    for gain, cost in zip(gains.tolist(), bounds, strict=True):
        lead = gain + (cost if lead > cost else -cost if lead < -cost else lead)
        leads.append(lead)
    path, own = [], False
    for lead, cost in zip(reversed(leads), [LEAST_CHANGE_COST, *bounds[:0:-1]], strict=True):
        own = lead > (-cost if own else cost)
        path.append(own)
    return np.array(path[::-1])


def songs_of(sounds: Sounds) -> tuple[Song, ...]:
    """Of one bird's sounds, in the order of their starts."""
    firsts, origin = np.flatnonzero(_pauses(sounds) > SONG_PAUSE_MS), sounds["start_ms"][0]
    starts = sounds["start_ms"][firsts]
    columns = (
        (starts - origin) / 1000,
        (np.maximum.reduceat(sounds["end_ms"], firsts) - starts) / 1000,
        np.minimum.reduceat(sounds["low_hz"], firsts).astype(int),
        np.maximum.reduceat(sounds["high_hz"], firsts).astype(int),
        np.add.reduceat(sounds["segment"] != NO_SEGMENT, firsts, dtype=int),
    )
    return tuple(Song(*row) for row in zip(*(column.tolist() for column in columns), strict=True))
