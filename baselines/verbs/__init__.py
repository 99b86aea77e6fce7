"""One module for each command. Each has the verb itself, which the Python API offers, and `show`, for the terminal."""
