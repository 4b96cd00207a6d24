"""ViZDoom's processes: starting them, watching them and cleaning up after them."""
