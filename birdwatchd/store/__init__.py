"""What a station or a results folder keeps: the database, its outbox and the clips."""
