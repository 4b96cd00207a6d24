"""One run: the training loop, testing, and the folder that holds the result."""
