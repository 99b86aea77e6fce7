"""One module for each command, with the function that the Python API offers and `show`, for the terminal."""
