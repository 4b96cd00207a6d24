"""The order in which a scenario's maps are trained on."""


def stages(trained_maps: int, joint: bool) -> list[list[int]]:
    """The maps that are played together, in training order."""
    maps = list(range(1, trained_maps + 1))
    return [maps] if joint else [[map] for map in maps]
