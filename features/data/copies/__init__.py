"""Finding the copies of a picture, and keeping them in one group."""
