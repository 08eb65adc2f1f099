"""The daemon: its sources, alert rules, health and systemd."""
