"""Notifications for people, through Apprise: ntfy, Telegram, mail and the rest."""
