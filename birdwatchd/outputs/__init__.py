"""The ways in which detections leave a station."""
