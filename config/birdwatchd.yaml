## The station. docs/configuration.md describes every key. To use an example, remove its "# ".
##
##   sudo birdwatchd check                tries this file, the microphone and the outputs
##   sudo systemctl reload birdwatchd     applies it, with no audio lost

## Part of every topic, and different for each station on a broker. The default is the host name.
# station: garden

state_dir: /var/lib/birdwatchd

## A bundle from `birdwatchd model birdnet` or `birdwatchd train`. Without it, the bundled 30 songbirds.
# model: birdnet.model
## Only the birds that occur here are reported, and the targets. The location itself is never published.
# location:
#   latitude: 51.5
#   longitude: -0.1
## Of common names. The BirdNET bundle has many, such as de, fr and en_uk.
# language: en

sources:
  ## Part of the input's name, or a USB identity: `birdwatchd devices` lists them.
  - name: mic
    device: USB
  # - name: nestbox
  #   url: rtsp://camera.local/stream

## The birds that raise alerts, by names from `birdwatchd species`. Without `targets`, all that occur here.
# targets:
#   - European Robin
#   - species: Turdus merula
#     min_confidence: 0.9
#     cooldown_s: 600
#   - species: Wood Warbler
#     min_bouts: 2
#     within_s: 120
#     listen: sunrise-1h to sunrise+4h

## Every species is stored, unless this says `targets`.
# record: all

## Holds back repeated alerts of one species. The store keeps them all.
cooldown_s: 15

## Without one of the next four, detections are logged and stored, and nothing leaves the station.
# notify:
#   - url: ntfys://ntfy.sh/a-long-name-of-your-own
#     events: [target, new_species, first_of_year, daily_summary, fault]
# webhook:
#   url: https://example.org/birds
## A public map, which gets each bout's sound and a blurred position. It needs the BirdNET bundle.
# birdweather:
#   token_file: /etc/birdwatchd/birdweather-token
# mqtt:
#   host: homeassistant.local
#   username: birdwatchd
#   password_file: /etc/birdwatchd/mqtt-password
#   tls: false
#   home_assistant: true
#   birdnet_go: false

## Outside these windows the microphones are closed. Sunrise needs the location.
# listen:
#   - sunrise-1h to sunrise+4h
#   - 18:00 to 22:00

## Keeps the sound of each detection, unless somebody speaks in it.
# clips:
#   quota_mb: 500

## The page. The host 0.0.0.0 opens it to your network, where verdicts need a `password` or a `password_file`.
# web:
#   host: 127.0.0.1
#   port: 8080
