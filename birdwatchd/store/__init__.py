"""What a station keeps: the database, its outbox and the clips."""
