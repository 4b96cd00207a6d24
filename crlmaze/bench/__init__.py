"""`crlmaze bench`: how fast each interface runs on this machine."""
