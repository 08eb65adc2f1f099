"""One connection to the MQTT broker, driven by one thread.

Each connection has a client of its own, so that paho never queues or resends: the outbox does.
"""

import os
import select
import socket
import ssl
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.outputs.mqtt.messages import Message
from birdwatchd.station.config.schema import Mqtt

CREDENTIAL_STORE = "/etc/credstore"  # where systemd finds a credential, for commands run outside the unit
MAX_PASSWORD_BYTES = 65_535
UNSUPPORTED_PROTOCOL = 0x84


class BrokerError(BirdwatchError):
    pass


class _OldBrokerError(BrokerError):
    pass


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
    try:
        return Connection(settings, client_id, will, paho.MQTTv5)
    except _OldBrokerError:
        return Connection(settings, client_id, will, paho.MQTTv311)


class Connection:
    """Its methods raise BrokerError when the connection is lost, or when the broker stays silent."""

    def __init__(self, settings: Mqtt, client_id: str, will: Message | None, protocol: Any) -> None:
        self.received: list[Message] = []
        self._timeouts_s = settings.keepalive_s / 2
        self._replies: dict[int, Any] = {}  # reason codes, by message id; 0 is the connection's
        client = self._client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False
        )
        replies, received = self._replies, self.received  # not `self`: a cycle would outlive the socket
        client.on_connect = lambda _client, _data, _flags, reason, _more: replies.update({0: reason})
        client.on_publish = lambda _client, _data, mid, reason, _more: replies.update({mid: reason})
        client.on_message = lambda _client, _data, one: received.append(
            Message(one.topic, bytes(one.payload), one.retain)
        )
        client.connect_timeout = min(5, self._timeouts_s)
        if settings.username:
            client.username_pw_set(settings.username, read_password(settings))  # type: ignore[arg-type]
        if context := tls_context(settings):
            client.tls_set_context(context)
        if will:
            client.will_set(will.topic, will.payload, qos=1, retain=will.retain)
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
            reason = self._reply(0)
        except BrokerError as error:
            if self._is_open():
                raise
            # Some brokers of MQTT 3 just hang up.
            raise _OldBrokerError(f"{error}; check `port`, `tls` and the client certificate") from None
        if reason.is_failure:
            raise (_OldBrokerError if reason == UNSUPPORTED_PROTOCOL else BrokerError)(f"refused: {reason}")

    def _is_open(self) -> bool:
        connection = self._client.socket()
        return connection is not None and connection.fileno() >= 0

    def _socket(self) -> Any:
        if not self._is_open():
            raise BrokerError("the connection was closed")
        return self._client.socket()

    def wait(self, timeout_s: float, wake_fd: int | None = None) -> None:
        """Serves the network once, as soon as it or `wake_fd` stirs, or at the timeout."""
        client, connection = self._client, self._socket()
        poll = select.poll()
        poll.register(connection, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
        if wake_fd is not None:
            poll.register(wake_fd, select.POLLIN)
        if not (isinstance(connection, ssl.SSLSocket) and connection.pending()):
            # Often enough for paho's ping to be in time.
            poll.poll(1000 * max(0, min(timeout_s, self._timeouts_s / 2)))
        try:
            failed = client.loop_read() or client.loop_write() or client.loop_misc()
        except Exception as error:  # paho raises whatever a malformed packet leads it to
            raise BrokerError(f"the answer is not MQTT ({type(error).__name__})") from None
        if failed:
            self.abandon()

    def _reply(self, mid: int) -> Any:
        deadline = time.monotonic() + self._timeouts_s
        while mid not in self._replies:
            late = time.monotonic() > deadline
            self.wait(deadline - time.monotonic())
            if late and mid not in self._replies:
                raise BrokerError(f"no answer in {self._timeouts_s:g} s")
        return self._replies.pop(mid)

    def send(self, message: Message) -> int:
        """Publishes at QoS 1, and returns the ticket for `refusal`."""
        return self._client.publish(message.topic, message.payload, qos=1, retain=message.retain).mid

    def refusal(self, ticket: int) -> str | None:
        """Waits for the broker's acknowledgement: None if it took the message, or else why not."""
        reason = self._reply(ticket)
        return str(reason) if reason.is_failure else None

    def subscribe(self, topics: Sequence[str]) -> None:
        self._client.subscribe([(topic, 1) for topic in topics])

    def close(self) -> None:
        """Says goodbye, so that the broker does not publish the will."""
        self._client.disconnect()
        self.abandon()

    def abandon(self) -> None:
        if connection := self._client.socket():
            connection.close()
