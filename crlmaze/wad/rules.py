"""The game's rules as the engine runs them: pickup actors, and a map's scripts."""

from collections.abc import Sequence
from itertools import accumulate

from crlmaze.wad.acs import Code, Here, Label, Op, Trigger, assemble, fixed, push
from crlmaze.wad.description import Look, Map, ObjectKind
from crlmaze.wad.maze import Maze, Triangle, area

# Global variables. ViZDoom reads 0 as the reward, and shows 1 to 60 as USER1 to USER60.
REWARD = 0
U, V, CHOICE, MISSING, ANGLE = range(5)  # script variables
ACTIVATOR, BUTTONS_PRESSED, FORWARD_BUTTON = 0, 1, 1 << 13


def pickup_numbers(map: Map) -> dict[str, int]:
    """For each kind of object, the number of its pickup script and of the global that counts it."""
    return {name: number for number, name in enumerate(map.settings.objects, 1)}


def actor_bodies(map: Map) -> list[str]:
    """For each kind of object, its DECORATE definition without the name."""
    return [
        _actor_body(look, script)
        for (_, look), script in zip(map.objects, pickup_numbers(map).values(), strict=True)
    ]


def _actor_body(look: Look, script: int) -> str:
    translations = list(look.recolour)
    if look.colour:
        # Maps brightness onto black to twice the colour. Most sprites would be too dark otherwise.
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


def behaviour(map: Map, actors: Sequence[str], count_pickups: bool = True) -> bytes:
    """The map's scripts. `actors` names the class to spawn for each kind of object."""
    pickups, spawners, player = [], [], _player(map)
    numbers = pickup_numbers(map).values()
    for (kind, _), actor, number in zip(map.objects, actors, numbers, strict=True):
        pickup = _earn(kind.reward)
        if count_pickups:
            pickup += [*push(1), Op.ADD_TO_GLOBAL, number]
            # Globals outlast the episode.
            player = [*push(0), Op.STORE_GLOBAL, number, *player]
        pickups.append((Trigger.CALLED, pickup))
        spawners.append((Trigger.MAP_OPENS, _spawner(kind, actor, map.maze)))
    return assemble([*pickups, *spawners, (Trigger.PLAYER_ENTERS, player)])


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
        *_one_tic(map.settings.turning),
        *_earn(map.settings.tic_reward),
        *(*push(0, BUTTONS_PRESSED), Op.GET_PLAYER_INPUT, *push(FORWARD_BUTTON), Op.EQUAL),
        *(Op.IF_NOT_GOTO, next_tic),
        *_earn(map.settings.forward_reward),
        *(Op.GOTO, next_tic),
    ]


def _one_tic(turning: float) -> Code:
    """Let a tic pass, and scale the turn that the player has made in it."""
    if turning == 1:
        return [Op.DELAY, 1]
    angle = [*push(ACTIVATOR), Op.GET_ACTOR_ANGLE]
    # A full circle is 1. This takes the short way round, from -0.5 to 0.5.
    turn = [*angle, Op.LOAD, ANGLE, Op.SUBTRACT, *push(fixed(1.5)), Op.ADD]
    turn += [*push(fixed(1)), Op.MODULO, *push(fixed(0.5)), Op.SUBTRACT]
    return [
        *(*angle, Op.STORE, ANGLE, Op.DELAY, 1),
        *(*push(ACTIVATOR), *turn, *push(fixed(turning)), Op.FIXED_MULTIPLY),
        *(Op.LOAD, ANGLE, Op.ADD, Op.SET_ACTOR_ANGLE),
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
