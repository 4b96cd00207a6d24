"""Read by each interpreter that a test starts."""

import gc

# Importing torch makes a million lasting objects, which the collector would search again and again.
gc.set_threshold(200_000)
