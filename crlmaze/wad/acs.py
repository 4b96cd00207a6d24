"""An assembler for ACS0, the engine's plain script bytecode."""

import struct
from dataclasses import dataclass
from enum import IntEnum


class Op(IntEnum):
    TERMINATE = 1
    PUSH = 3
    ADD = 14
    SUBTRACT = 15
    MODULO = 18
    EQUAL = 19
    LESS = 21
    STORE = 25
    LOAD = 28
    DECREMENT = 49
    GOTO = 52
    IF_GOTO = 53
    DROP = 54
    DELAY = 56
    RANDOM = 58
    IF_NOT_GOTO = 79
    FIXED_MULTIPLY = 136
    SPAWN = 149
    STORE_GLOBAL = 181
    ADD_TO_GLOBAL = 183
    GET_ACTOR_ANGLE = 260
    SET_ACTOR_ANGLE = 276
    SET_ACTOR_POSITION = 283
    GET_PLAYER_INPUT = 347


class Trigger(IntEnum):
    CALLED = 0
    MAP_OPENS = 1
    PLAYER_ENTERS = 4


class Label:
    """A position in the code, to jump to."""


@dataclass(frozen=True)
class Here:
    label: Label


# Opcodes and their operands are all 32-bit words. A string stands for its index in the table.
Code = list[int | str | Label | Here]


def fixed(value: float) -> int:
    """16.16 fixed point."""
    return round(value * 65536)


def push(*values: int | str) -> Code:
    return [word for value in values for word in (Op.PUSH, value)]


def assemble(scripts: list[tuple[Trigger, Code]]) -> bytes:
    """A BEHAVIOR lump whose scripts are numbered from 1."""
    header_size = 8
    words: list[int | str | Label] = []
    address: dict[Label, int] = {}
    directory = [len(scripts)]
    for number, (trigger, code) in enumerate(scripts, 1):
        directory += [1000 * trigger + number, header_size + 4 * len(words), 0]
        for word in (*code, Op.TERMINATE):
            if isinstance(word, Here):
                address[word.label] = header_size + 4 * len(words)
            else:
                words.append(word)

    strings = sorted({word for word in words if isinstance(word, str)})
    body = [
        address[w] if isinstance(w, Label) else strings.index(w) if isinstance(w, str) else w
        for w in words
    ]
    directory_address = header_size + 4 * len(body)
    texts_address = directory_address + 4 * (len(directory) + 1 + len(strings))
    directory.append(len(strings))
    texts = b""
    for string in strings:
        directory.append(texts_address + len(texts))
        texts += string.encode() + b"\0"
    numbers = [directory_address, *body, *directory]
    return b"ACS\0" + struct.pack(f"<{len(numbers)}i", *numbers) + texts
