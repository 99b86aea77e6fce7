"""From vectors, concepts and metadata to `Features`."""
