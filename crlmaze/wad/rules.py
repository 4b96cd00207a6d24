"""The game's rules as the engine runs them: pickup actors, and a map's scripts."""

from collections.abc import Sequence
from itertools import accumulate

from crlmaze.files import digest
from crlmaze.wad.acs import Code, Here, Label, Op, Trigger, assemble, fixed, push
from crlmaze.wad.description import Look, Map, ObjectKind
from crlmaze.wad.maze import Maze, Triangle, area

REWARD = 0  # the global variable that ViZDoom reads
U, V, CHOICE, MISSING = range(4)  # script variables
ACTIVATOR, BUTTONS_PRESSED, FORWARD_BUTTON = 0, 1, 1 << 13
FIRST_PICKUP_SCRIPT = 1


def actors(map: Map) -> dict[str, str]:
    """DECORATE definitions by name. The names are hashes, so no user's text reaches the WAD."""
    bodies = [
        _actor_body(look, script)
        for script, (_, look) in enumerate(map.objects, FIRST_PICKUP_SCRIPT)
    ]
    return {
        (name := f"Pickup{digest(body)}"): f"ACTOR {name} : CustomInventory\n{{\n{body}}}\n"
        for body in bodies
    }


def _actor_body(look: Look, script: int) -> str:
    translations = list(look.recolour)
    if look.colour:
        # Shades of the sprite's brightness, doubled because most sprites are dark.
        tint = ",".join(f"{2 * channel / 255:.3f}" for channel in bytes.fromhex(look.colour[1:]))
        translations.insert(0, f"0:255=%[0,0,0]:[{tint}]")
    quoted = ", ".join(f'"{translation}"' for translation in translations)
    tics = look.tics if len(look.frames) > 1 else -1
    lines = [
        "+INVENTORY.ALWAYSPICKUP",
        f"Scale {look.scale:f}",
        *([f"Translation {quoted}"] if translations else []),
        "States {",
        f'Spawn: "{look.sprite}" {look.frames} {tics}',
        "Loop",
        f"Pickup: TNT1 A 0 ACS_ExecuteAlways({script})",
        "Stop",
        "}",
    ]
    return "".join(f"  {line}\n" for line in lines)


def behaviour(map: Map) -> bytes:
    pickups = [(Trigger.CALLED, _earn(kind.reward)) for kind, _ in map.objects]
    spawners = [
        (Trigger.MAP_OPENS, _spawner(kind, actor, map.maze))
        for (kind, _), actor in zip(map.objects, actors(map), strict=True)
    ]
    return assemble([*pickups, *spawners, (Trigger.PLAYER_ENTERS, _player(map))])


def _earn(reward: float) -> Code:
    return [*push(fixed(reward)), Op.ADD_TO_GLOBAL, REWARD]


def _player(map: Map) -> Code:
    """Start at a random spawn point and angle, then collect each tic's rewards."""
    moves: list[Code] = [
        [*push(ACTIVATOR, fixed(x), fixed(y), 0, False), Op.SET_ACTOR_POSITION, Op.DROP]
        for x, y in map.maze.spawn_points
    ]
    next_tic = Label()
    return [
        *(*push(0), Op.STORE_GLOBAL, REWARD),
        *_one_of(moves, [1] * len(moves)),
        *(*push(ACTIVATOR), Op.RANDOM, 0, fixed(1) - 1, Op.SET_ACTOR_ANGLE),
        Here(next_tic),
        *(Op.DELAY, 1),
        *_earn(map.settings.tic_reward),
        *(*push(0, BUTTONS_PRESSED), Op.GET_PLAYER_INPUT, *push(FORWARD_BUTTON), Op.EQUAL),
        *(Op.IF_NOT_GOTO, next_tic),
        *_earn(map.settings.forward_reward),
        *(Op.GOTO, next_tic),
    ]


def _spawner(kind: ObjectKind, actor: str, maze: Maze) -> Code:
    """Place the initial objects, and one more at the first of every `kind.every` tics."""
    first = kind.initial + bool(kind.every)
    if not first:
        return []
    attempt = Label()
    points = [_point_in(triangle) for triangle in maze.triangles]
    code: Code = [
        *(*push(first), Op.STORE, MISSING),
        Here(attempt),
        *_random_weights(),
        *push(actor),
        *_one_of(points, [round(2 * area(triangle)) for triangle in maze.triangles]),
        *(*push(0, 0, 0), Op.SPAWN, Op.IF_NOT_GOTO, attempt),
        *(Op.DECREMENT, MISSING, Op.LOAD, MISSING, Op.IF_GOTO, attempt),
    ]
    if kind.every:
        code += [Op.DELAY, kind.every, *push(1), Op.STORE, MISSING, Op.GOTO, attempt]
    return code


def _random_weights() -> Code:
    """Draw U and V uniformly with U + V < 1."""
    again = Label()
    return [
        Here(again),
        *(Op.RANDOM, 0, fixed(1) - 1, Op.STORE, U),
        *(Op.RANDOM, 0, fixed(1) - 1, Op.STORE, V),
        *(Op.LOAD, U, Op.LOAD, V, Op.ADD, *push(fixed(1)), Op.LESS, Op.IF_NOT_GOTO, again),
    ]


def _point_in(triangle: Triangle) -> Code:
    """Push x and y of a + U (b - a) + V (c - a)."""
    code: Code = []
    for a, b, c in zip(*triangle, strict=True):
        code += push(fixed(a))
        for weight, corner in ((U, b), (V, c)):
            code += [Op.LOAD, weight, *push(fixed(corner - a)), Op.FIXED_MULTIPLY, Op.ADD]
    return code


def _one_of(branches: Sequence[Code], weights: Sequence[int]) -> Code:
    """Run one branch, drawn in proportion to its weight and found by binary search."""
    limits = list(accumulate(weights))
    done = Label()

    def search(low: int, high: int) -> Code:
        if high - low == 1:
            return [*branches[low], Op.GOTO, done]
        middle, upper = (low + high) // 2, Label()
        return [
            *(Op.LOAD, CHOICE, *push(limits[middle - 1]), Op.LESS, Op.IF_NOT_GOTO, upper),
            *search(low, middle),
            Here(upper),
            *search(middle, high),
        ]

    return [Op.RANDOM, 0, limits[-1] - 1, Op.STORE, CHOICE, *search(0, len(branches)), Here(done)]
