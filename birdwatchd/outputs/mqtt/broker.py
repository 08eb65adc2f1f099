"""One connection to the MQTT broker, driven by one thread.

Each connection has a client of its own, so that paho never queues or resends: the outbox does.
"""

import itertools
import math
import os
import select
import socket
import ssl
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.outputs.mqtt.messages import Message
from birdwatchd.station.config.schema import Mqtt

CREDENTIAL_STORE = "/etc/credstore"  # where systemd finds a credential, for commands run outside the unit
MAX_PASSWORD_BYTES = 65_535
UNSUPPORTED_PROTOCOL, NO_RETAIN, NO_QOS = 0x84, 0x9A, 0x9B  # reason codes
MAX_WINDOW = 128
MAX_PACKET_BYTES = 1_000_000
PACKET_OVERHEAD_BYTES = 10  # of a PUBLISH, beyond its topic and payload
TOO_LARGE = "it is larger than the broker allows"
_NO_TOPIC = "birdwatchd/nothing"


class BrokerError(BirdwatchError):
    pass


class _DeclinedError(BrokerError):
    """The broker might take a more modest connection."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Limits(NamedTuple):
    """What the broker says that it takes. One of MQTT 3 cannot say."""

    window: int = MAX_WINDOW  # messages that wait for its answer
    qos: int = 1
    retain: bool = True
    packet_bytes: int = MAX_PACKET_BYTES

    def lowered_by(self, connack: Any) -> "Limits":
        return Limits(
            min(self.window, getattr(connack, "ReceiveMaximum", self.window)),
            min(self.qos, getattr(connack, "MaximumQoS", self.qos)),
            self.retain and bool(getattr(connack, "RetainAvailable", True)),
            min(self.packet_bytes, getattr(connack, "MaximumPacketSize", self.packet_bytes)),
        )

    def room(self, topic: str) -> int:
        """For the payload of a message, in bytes."""
        return self.packet_bytes - PACKET_OVERHEAD_BYTES - len(topic.encode())


def read_password(settings: Mqtt) -> bytes | None:
    path = settings.password_file
    if settings.password_credential:
        path = Path(os.environ.get("CREDENTIALS_DIRECTORY", CREDENTIAL_STORE), settings.password_credential)
    if path is None:
        return settings.password.encode() if settings.password else None
    try:
        with path.open("rb") as file:
            return file.read(MAX_PASSWORD_BYTES).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
    except OSError as error:
        raise UsageError(f"mqtt: cannot read the password from {path}: {error.strerror}") from None


def tls_context(settings: Mqtt) -> ssl.SSLContext | None:
    """Verifies the broker's certificate and name. There is no setting that turns this off."""
    tls = settings.tls
    if tls is None:
        return None
    files = str(tls.ca_file)
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        # Python 3.13 would refuse the authority that Mosquitto's own manual has users make.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if tls.cert_file:
            files = f"{tls.cert_file} with its key"
            # With no password given, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        raise UsageError(f"mqtt: tls: cannot load {files}: {error.strerror}") from None
    return context


def connect(settings: Mqtt, client_id: str, will: Message | None = None) -> "Connection":
    """MQTT 5 if the broker has it, since only that can say that a message was refused."""
    protocol, limits = paho.MQTTv5, Limits()
    while True:
        try:
            return Connection(settings, client_id, will, protocol, limits)
        except _DeclinedError as error:
            # The will is sent before the broker has told its limits.
            if error.code == NO_RETAIN and limits.retain:
                limits = limits._replace(retain=False)
            elif error.code == NO_QOS and limits.qos:
                limits = limits._replace(qos=0)
            elif error.code == UNSUPPORTED_PROTOCOL and protocol == paho.MQTTv5:
                protocol = paho.MQTTv311
            else:
                raise


class Connection:
    """Its methods raise BrokerError when the connection is lost, or when the broker stays silent."""

    def __init__(
        self, settings: Mqtt, client_id: str, will: Message | None, protocol: Any, limits: Limits
    ) -> None:
        self.received: list[Message] = []
        self.limits = limits
        self.was_lost = False  # the broker or the network ended it; silence does not count
        self._unconfirmed: list[int] = []  # tickets of messages at QoS 0
        self._barriers: dict[int, list[int]] = {}
        self._own_tickets = itertools.count(-1, -1)  # of messages that were never sent
        self._answered_at = 0.0
        self._timeouts_s = settings.keepalive_s / 2
        self._replies: dict[int, Any] = {}  # refusals or None, by ticket; 0 is the connection's
        client = self._client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False
        )
        replies, received = self._replies, self.received  # not `self`: a cycle would outlive the socket
        client.on_connect = lambda _client, _data, _flags, reason, more: replies.update({0: (reason, more)})
        client.on_publish = lambda _client, _data, mid, reason, _more: replies.update(
            {mid: str(reason) if reason.is_failure else None}
        )
        client.on_unsubscribe = lambda _client, _data, mid, _reasons, _more: replies.update({mid: None})
        client.max_inflight_messages = 0  # the caller keeps to `limits.window`
        client.on_message = lambda _client, _data, one: received.append(
            Message(one.topic, bytes(one.payload), one.retain)
        )
        client.connect_timeout = min(5, self._timeouts_s)
        if settings.username:
            client.username_pw_set(settings.username, read_password(settings))  # type: ignore[arg-type]
        if context := tls_context(settings):
            client.tls_set_context(context)
        if will:
            client.will_set(will.topic, will.payload, limits.qos, will.retain and limits.retain)
        try:
            self._greet(settings)
        except BaseException:
            self.abandon()
            raise

    def _greet(self, settings: Mqtt) -> None:
        try:
            self._client.connect(*settings.address, keepalive=settings.keepalive_s)
        except (OSError, UnicodeError) as error:
            raise BrokerError(getattr(error, "strerror", None) or str(error)) from None
        try:
            self._socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._answered_at = time.monotonic()
            while 0 not in self._replies:
                self.wait(math.inf, expecting=True)
        except BrokerError as error:
            if self._is_open():
                raise
            # Some brokers of MQTT 3 just hang up.
            hint = "check `port`, `tls` and the client certificate"
            raise _DeclinedError(f"{error}; {hint}", UNSUPPORTED_PROTOCOL) from None
        reason, properties = self._replies.pop(0)
        if reason.is_failure:
            raise _DeclinedError(f"refused: {reason}", reason.value)
        self.limits = self.limits.lowered_by(properties)
        if not self.limits.qos:
            self._client.on_publish = None  # paho would answer for the broker
        if keepalive_s := getattr(properties, "ServerKeepAlive", 0):
            self._timeouts_s = min(self._timeouts_s, keepalive_s / 2)

    def _is_open(self) -> bool:
        connection = self._client.socket()
        return connection is not None and connection.fileno() >= 0

    def _socket(self) -> Any:
        if not self._is_open():
            self.was_lost = True
            raise BrokerError("the connection was closed")
        return self._client.socket()

    def wait(self, timeout_s: float, wake_fd: int | None = None, *, expecting: bool = False) -> None:
        """Serves the network once, as soon as it or `wake_fd` stirs, or at the timeout.

        A broker must not stay silent for long while an answer is `expecting`.
        """
        client, connection = self._client, self._socket()
        if self._unconfirmed:
            # QoS 0 has no answer. But a broker that answers a later request has read all that came before.
            self._barriers[client.unsubscribe(_NO_TOPIC)[1] or 0], self._unconfirmed = self._unconfirmed, []
            connection = self._socket()
        answers, late = len(self._replies), time.monotonic() > self._answered_at + self._timeouts_s
        poll = select.poll()
        poll.register(connection, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
        if wake_fd is not None:
            poll.register(wake_fd, select.POLLIN)
        if not ((expecting and late) or (isinstance(connection, ssl.SSLSocket) and connection.pending())):
            # Often enough for paho's ping to be in time.
            poll.poll(1000 * max(0, min(timeout_s, self._timeouts_s / 2)))
        try:
            failed = client.loop_read() or client.loop_write() or client.loop_misc()
        except Exception as error:  # paho raises whatever a malformed packet leads it to
            self.was_lost = True
            raise BrokerError(f"the answer is not MQTT ({type(error).__name__})") from None
        if failed:
            self.abandon()
        if len(self._replies) > answers or not expecting:
            self._answered_at = time.monotonic()
        elif late:
            raise BrokerError(f"no answer in {self._timeouts_s:g} s")
        for barrier in self._barriers.keys() & self._replies.keys():
            del self._replies[barrier]
            self._replies.update(dict.fromkeys(self._barriers.pop(barrier)))

    def send(self, message: Message) -> int:
        """Publishes at QoS 1 if the broker has that, and returns the ticket of its answer."""
        limits = self.limits
        if len(message.payload) > limits.room(message.topic):
            self._replies[ticket := next(self._own_tickets)] = TOO_LARGE
            return ticket
        retain = message.retain and limits.retain
        ticket = self._client.publish(message.topic, message.payload, limits.qos, retain).mid
        if not limits.qos:
            self._unconfirmed.append(ticket)
        return ticket

    def answers(self) -> dict[int, str | None]:
        """By ticket, those that have come: None if the broker took the message, or else why not."""
        answers = dict(self._replies)
        self._replies.clear()
        return answers

    def refusal(self, ticket: int) -> str | None:
        """Waits for one of the `answers`."""
        self._answered_at = time.monotonic()
        while ticket not in self._replies:
            self.wait(math.inf, expecting=True)
        return self._replies.pop(ticket)

    def subscribe(self, topics: Sequence[str]) -> None:
        self._client.subscribe([(topic, self.limits.qos) for topic in topics])

    def close(self) -> None:
        """Says goodbye, so that the broker does not publish the will."""
        self._client.disconnect()
        self.abandon()

    def abandon(self) -> None:
        if connection := self._client.socket():
            connection.close()
