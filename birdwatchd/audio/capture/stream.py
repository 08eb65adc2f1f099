"""The process of an RTSP or HTTP stream. FFmpeg's errors quote the URL, so only their causes are told."""

import errno

from birdwatchd.audio.capture import wire
from birdwatchd.audio.capture.certificates import tls_options, why_refused
from birdwatchd.urls import AMBIGUOUS_LOGIN, encode_login, login_is_ambiguous

MAX_SPEED = 8  # a server that sends faster than it records is held back, and not dropped
OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "audio",  # leaves a camera's video at the camera
    "protocol_whitelist": "http,https,tcp,tls,rtp,udp,crypto,httpproxy",  # a playlist may not name a file
    "probesize": "32768",
    "analyzeduration": "500000",  # microseconds
}


def _pull(request: wire.Request, sender: wire.Sender) -> None:
    import av

    url = encode_login(request.address)
    options = OPTIONS | tls_options(url, request.ca_file)
    try:
        with av.open(url, container_options=options) as container:
            if not container.streams.audio or not container.streams.audio[0].rate:
                raise wire.SourceError("the stream has no audio")
            rate, layout = container.streams.audio[0].rate, container.streams.audio[0].layout
            channels = layout.nb_channels
            request.check_channel(channels)
            resampler = av.AudioResampler("flt", layout, rate, frame_size=wire.block_frames(rate, channels))
            sent = 0.0
            for packet in container.demux(audio=0):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    continue
                for block in (block for frame in frames for block in resampler.resample(frame)):
                    wire.pause_until(sent + block.samples / rate / MAX_SPEED)
                    sent = wire.uptime()
                    audio = bytes(block.planes[0])[: block.samples * channels * wire.SAMPLE_BYTES]
                    sender.queue(audio, rate, channels, sent)
                    sender.send(wait=False)
                    wire.still_alive()
    except av.FFmpegError as error:
        cause = "the connection broke off" if error.errno == errno.EIO else str(error.strerror)
        causes = [why_refused(url, request.ca_file) or cause]
        if isinstance(error, av.HTTPUnauthorizedError):
            causes.append("check the user name and the password, in which a % is written as %25")
        if login_is_ambiguous(url):
            causes.append(AMBIGUOUS_LOGIN)
        raise wire.SourceError("; ".join(causes)) from None
    raise wire.SourceError("the stream ended")


if __name__ == "__main__":
    wire.serve(_pull)
