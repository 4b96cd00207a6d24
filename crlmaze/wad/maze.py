"""Floor plans: drawn or generated, checked, and cut up for the engine."""

import random
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

import shapely
from pydantic import Field, model_validator
from shapely.geometry.base import BaseGeometry

from crlmaze.inputs import BadKey, Integer, Model

MAX_SIDE = 16_000
MAX_CORNERS = 10_000
MAX_SPAWN_POINTS = 500
PLAYER_RADIUS = 16
OBJECT_RADIUS = 20

Coordinate = Annotated[Integer, Field(ge=-MAX_SIDE, le=MAX_SIDE)]
Corner = tuple[Coordinate, Coordinate]
Polygon = Annotated[list[Corner], Field(min_length=3, max_length=MAX_CORNERS)]

Point = tuple[float, float]
Edge = tuple[Point, Point]
Triangle = tuple[Point, Point, Point]


class Maze(Model):
    outline: Polygon
    walls: list[Polygon] = Field(default=[])
    spawn_points: Annotated[list[Corner], Field(min_length=1, max_length=MAX_SPAWN_POINTS)]

    @model_validator(mode="after")
    def _playable(self) -> Self:
        if sum(map(len, [self.outline, *self.walls])) > MAX_CORNERS:
            raise BadKey(("walls",), f"more than the limit of {MAX_CORNERS:,} corners")
        walls = {("walls", index): wall for index, wall in enumerate(self.walls)}
        for key, corners in [(("outline",), self.outline), *walls.items()]:
            if not shapely.Polygon(corners).is_valid:
                raise BadKey(key, "must enclose an area, with no side crossing another")
        left, bottom, right, top = shapely.Polygon(self.outline).bounds
        if max(right - left, top - bottom) > MAX_SIDE:
            raise BadKey(("outline",), f"wider than the limit of {MAX_SIDE:,} units")
        for index, (x, y) in enumerate(self.spawn_points):
            if not self.floor.contains(
                shapely.Point(x, y).buffer(PLAYER_RADIUS, cap_style="square")
            ):
                raise BadKey(
                    ("spawn_points", index),
                    f"[{x}, {y}] is in a wall or outside the outline; "
                    f"allowed: a point on the floor, {PLAYER_RADIUS} units clear of every wall",
                )
        # The spawning script retries until an object fits, and would fail if few spots did.
        if self.floor.buffer(-OBJECT_RADIUS, join_style="mitre").area < self.floor.area / 20:
            raise ValueError(f"too narrow: objects need {2 * OBJECT_RADIUS} units between walls")
        return self

    @cached_property
    def floor(self) -> BaseGeometry:
        solid = shapely.union_all([shapely.Polygon(wall) for wall in self.walls])
        return shapely.Polygon(self.outline).difference(solid).simplify(0)

    @cached_property
    def edges(self) -> list[Edge]:
        """Wall faces with the floor on their right. Sorted, or shapely could change the WAD."""
        rooms = shapely.get_parts(shapely.orient_polygons(self.floor, exterior_cw=True))
        return sorted(edge for ring in shapely.get_rings(rooms) for edge in pairwise(ring.coords))

    @cached_property
    def triangles(self) -> list[Triangle]:
        """Triangles that tile the floor."""
        corners = [
            [(_x_at(left, y), y), (_x_at(right, y), y)]
            for left, right, *heights in self._trapezoids()
            for y in heights
        ]
        halves = []
        for (a, b), (d, c) in zip(corners[::2], corners[1::2], strict=True):
            halves += [(a, b, c), (a, c, d)]
        return [triangle for triangle in halves if area(triangle) > 0]

    def _trapezoids(self) -> Iterator[tuple[Edge, Edge, float, float]]:
        """Sweep up the floor, and give each piece's left and right edge, its bottom and its top."""
        starting: dict[float, list[Edge]] = {}
        for edge in self.edges:
            starting.setdefault(min(edge[0][1], edge[1][1]), []).append(edge)
        heights = sorted({start[1] for start, _ in self.edges})
        crossing: list[Edge] = []
        open_since: dict[tuple[Edge, Edge], float] = {}
        for low, high in pairwise([*heights, heights[-1] + 1]):
            crossing += starting.get(low, [])
            crossing = [edge for edge in crossing if max(edge[0][1], edge[1][1]) > low]
            crossing.sort(key=lambda edge: _x_at(edge, (low + high) / 2))
            pairs = zip(crossing[::2], crossing[1::2], strict=True)
            still_open = {pair: open_since.pop(pair, low) for pair in pairs}
            yield from ((*pair, since, low) for pair, since in open_since.items())
            open_since = still_open


def _x_at(edge: Edge, y: float) -> float:
    (x0, y0), (x1, y1) = edge
    return x0 + (x1 - x0) * (y - y0) / (y1 - y0)


def area(triangle: Triangle) -> float:
    (ax, ay), (bx, by), (cx, cy) = triangle
    return abs((bx - ax) * (cy - ay) - (cx - ax) * (by - ay)) / 2


class MazeRecipe(Model):
    """A square grid of cells, all connected, with a share of the walls between them left out."""

    size: Annotated[Integer, Field(ge=256, le=MAX_SIDE)]
    seed: Annotated[Integer, Field(ge=0)] = 0

    def generate(self) -> Maze:
        # These give about the wall length per area of the paper's maze.
        cell_size, half_thickness, share_kept = 310, 16, 0.8
        cells = max(1, round(self.size / cell_size))
        line = [round(self.size * index / cells) for index in range(cells + 1)]
        # shuffle() and choice() may change with Python's version, and the maze with them.
        draw = random.Random(self.seed).random
        grid = [(x, y) for x in range(cells) for y in range(cells)]
        neighbours = [((x - 1, y), (x, y)) for x, y in grid if x]
        neighbours += [((x, y - 1), (x, y)) for x, y in grid if y]

        # Kruskal's algorithm: a wall may stay only if there is already another way round it.
        region = {cell: {cell} for cell in grid}
        walls = []
        for before, (x, y) in sorted(neighbours, key=lambda _: draw()):
            smaller, larger = sorted((region[before], region[x, y]), key=len)
            if smaller is not larger:
                larger |= smaller
                region.update(dict.fromkeys(smaller, larger))
            elif draw() < share_kept:
                far_x, far_y = (x, y + 1) if before[0] < x else (x + 1, y)
                low = (line[x] - half_thickness, line[y] - half_thickness)
                high = (line[far_x] + half_thickness, line[far_y] + half_thickness)
                walls.append([low, (high[0], low[1]), high, (low[0], high[1])])

        starts = sorted(grid, key=lambda _: draw())[:12]
        return Maze(
            outline=[(0, 0), (self.size, 0), (self.size, self.size), (0, self.size)],
            walls=[[_clamp(corner, self.size) for corner in wall] for wall in walls],
            spawn_points=[
                ((line[x] + line[x + 1]) // 2, (line[y] + line[y + 1]) // 2) for x, y in starts
            ],
        )


def _clamp(corner: tuple[int, int], size: int) -> tuple[int, int]:
    return min(max(corner[0], 0), size), min(max(corner[1], 0), size)
