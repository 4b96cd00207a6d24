"""Map description -> geometry, actors, script -> WAD."""
