"""A singer's songs, and the types that they fall into."""
