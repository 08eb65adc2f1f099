"""The messages that are on their way to the broker: as many at once as it allows."""

import logging
import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.outputs.mqtt.broker import Connection
from birdwatchd.outputs.mqtt.messages import Message
from birdwatchd.store.keeping.outbox import Letter, Outbox

log = logging.getLogger(__name__)

MAX_BYTES = 128_000  # on a slow link, a fresh alert waits for them
LARGE_BYTES = 16_000  # a slow link may not get such a message through before the broker is given up
REPEAT_S = 600.0
MAX_HANG_UPS = 2  # on one message alone; then it counts as refused
HANGS_UP = "the connection breaks whenever it is sent"


class _Parcel(NamedTuple):
    message: Message
    letter: Letter | None  # which is delivered when the last of its messages has been answered
    rest: Sequence[Message]  # they follow only if the broker takes the letter's own message
    is_main: bool

    @property
    def key(self) -> str:
        topic = self.message.topic
        return f"{topic} {self.letter.event.id}" if self.letter and self.is_main else topic


class Refusals:
    """What a broker has objected to, from one connection to the next.

    One of MQTT 3 can object only by hanging up. So after that messages go singly, until the cause is found.
    """

    def __init__(self) -> None:
        self.singly = 0  # messages that are still to be sent so
        self.hang_ups: Counter[str] = Counter()
        self.shunned_until: dict[str, float] = {}  # by topic
        self.of_letters = ""
        self._of_others: dict[str, str] = {}  # by topic
        self._settings: object = None
        self._logged_at: dict[str, float] = {}

    def note(self, topic: str, refusal: str | None, *, of_letter: bool = False) -> None:
        if refusal is None:
            self._of_others.pop(topic, None)
            return
        text = f"refused {topic}: {refusal}"
        if of_letter:
            self.of_letters = text
        else:
            self._of_others[topic] = text
        if uptime() >= self._logged_at.get(topic, -math.inf) + REPEAT_S:
            self._logged_at[topic] = uptime()
            log.warning("the broker %s", text)

    def begin_anew(self, settings: object) -> None:
        """Unless the settings are those of the last call."""
        if settings is not self._settings:
            self._settings, self._of_others, self.shunned_until = settings, {}, {}

    def describe(self, outbox: Outbox) -> str:
        """For any thread."""
        if outbox.is_drained and not outbox.put_off:
            self.of_letters = ""
        return self.of_letters or next(iter(list(self._of_others.values())), "")


class Window:
    """Of one connection. `turn` raises BrokerError."""

    def __init__(self, connection: Connection, outbox: Outbox, refusals: Refusals) -> None:
        self.connection, self.refusals, self._outbox = connection, refusals, outbox
        self._waiting: deque[_Parcel] = deque()
        self._sent: dict[int, _Parcel] = {}  # by ticket
        self._bytes = 0

    @property
    def _size(self) -> int:
        return 1 if self.refusals.singly else self.connection.limits.window

    @property
    def room(self) -> int:
        return 0 if self._bytes > MAX_BYTES else max(0, self._size - len(self._sent) - len(self._waiting))

    @property
    def is_busy(self) -> bool:
        return bool(self._sent or self._waiting)

    def add(self, message: Message, letter: Letter | None = None, companions: Sequence[Message] = ()) -> None:
        """A message with no letter is given up if the broker refuses it."""
        self._waiting.append(_Parcel(message, letter, companions, is_main=letter is not None))
        self._bytes += len(message.payload)

    def turn(self, timeout_s: float) -> None:
        """Sends what fits, waits for the broker or for news in the outbox, and takes the answers."""
        connection, refusals, delivered = self.connection, self.refusals, list[Letter]()
        while self._waiting and len(self._sent) < self._size:
            parcel = self._waiting.popleft()
            if refusals.shunned_until and uptime() < refusals.shunned_until.get(parcel.key, 0):
                self._outbox.settle(self._answered(parcel, HANGS_UP))
                timeout_s = 0
            else:
                self._sent[connection.send(parcel.message)] = parcel
        if not (answers := connection.answers()):
            connection.wait(timeout_s, self._outbox.wake_fd, expecting=bool(self._sent))
            answers = connection.answers()
        for ticket, refusal in answers.items():
            if ticket in self._sent:
                refusals.singly = max(0, refusals.singly - 1)
                refusals.hang_ups.pop(self._sent[ticket].key, None)
                delivered += self._answered(self._sent.pop(ticket), refusal)
        if delivered:
            self._outbox.settle(delivered)

    def _answered(self, parcel: _Parcel, refusal: str | None) -> list[Letter]:
        """Returns its letter, if that is now delivered."""
        message, letter, rest, is_main = parcel
        self._bytes -= len(message.payload)
        self.refusals.note(message.topic, refusal, of_letter=is_main)
        if letter and is_main and refusal:
            self._outbox.postpone([letter])
        elif rest:
            *first, last = rest
            self._waiting += [_Parcel(one, None, (), False) for one in first]
            self._waiting.append(_Parcel(last, letter, (), False))
            self._bytes += sum(len(one.payload) for one in rest)
        elif letter:
            return [letter]
        return []

    def abandon(self) -> None:
        """Ends the connection. What was not answered goes back to the outbox."""
        self.connection.abandon()
        refusals, unanswered = self.refusals, list(self._sent.values())
        refusals.singly = max(refusals.singly, len(unanswered))
        if len(unanswered) == 1 and (
            self.connection.was_lost or len(unanswered[0].message.payload) > LARGE_BYTES
        ):
            (parcel,) = unanswered
            refusals.hang_ups[parcel.key] += 1
            if refusals.hang_ups[parcel.key] >= MAX_HANG_UPS:
                refusals.singly = 0
                if parcel.is_main:
                    self._answered(parcel, HANGS_UP)
                else:
                    refusals.shunned_until[parcel.key] = uptime() + REPEAT_S
        self._outbox.put_back(one.letter for one in (*unanswered, *self._waiting) if one.letter)
