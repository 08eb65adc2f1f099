"""The process of an RTSP or HTTP stream. FFmpeg's errors quote the URL, so only their causes are told."""

import ssl

from birdwatchd.audio.capture import wire

MAX_SPEED = 8  # a server that sends faster than it records is held back, and not dropped
OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "audio",  # leaves a camera's video at the camera
    "protocol_whitelist": "http,https,tcp,tls,rtp,udp,crypto,httpproxy",  # a playlist may not name a file
    "tls_verify": "1",
    "probesize": "32768",
    "analyzeduration": "500000",  # microseconds
}


def _pull(url: str, sender: wire.Sender) -> None:
    import av

    # The FFmpeg inside the wheel does not know where this system keeps its authorities.
    authorities = ssl.get_default_verify_paths().cafile
    options = OPTIONS | ({"ca_file": authorities} if authorities else {})
    try:
        with av.open(url, container_options=options) as container:
            if not container.streams.audio or not container.streams.audio[0].rate:
                raise wire.SourceError("the stream has no audio")
            rate = container.streams.audio[0].rate
            resampler = av.AudioResampler("flt", "mono", rate, frame_size=wire.block_frames(rate, 1))
            sent = 0.0
            for packet in container.demux(audio=0):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    continue
                for block in (block for frame in frames for block in resampler.resample(frame)):
                    wire.pause_until(sent + wire.BLOCK_S / MAX_SPEED)
                    sent = wire.uptime()
                    sender.queue(bytes(block.planes[0])[: block.samples * wire.SAMPLE_BYTES], rate, 1, sent)
                    sender.send(wait=False)
                    wire.still_alive()
    except av.FFmpegError as error:
        raise wire.SourceError(error.strerror) from None
    raise wire.SourceError("the stream ended")


if __name__ == "__main__":
    wire.serve(_pull)
