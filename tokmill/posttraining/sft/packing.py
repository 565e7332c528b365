"""Best-fit-decreasing packing."""

import bisect

import numpy as np

from tokmill.core.base.kernel import Array


def pack(lengths: Array, width: int) -> tuple[Array, Array]:
    """Each record's row and its start there: longest first, each into the fullest row that has room for it.

    Lengths [2, 5, 3] in rows of 7 -> rows [0, 0, 1], starts [5, 0, 0].
    """
    rows, starts = np.empty(len(lengths), np.int32), np.empty(len(lengths), np.int32)
    rooms: list[int] = []  # the distinct sizes of room that are left, rising
    having: dict[int, list[int]] = {}  # the rows with each
    opened = 0
    for record in np.argsort(-lengths, kind="stable"):
        length = int(lengths[record])
        at = bisect.bisect_left(rooms, length)
        if at == len(rooms):
            row, room = opened, width
            opened += 1
        else:
            room = rooms[at]
            row = having[room].pop()
            if not having[room]:
                del having[room], rooms[at]
        rows[record], starts[record] = row, width - room
        if left := room - length:
            if left not in having:
                bisect.insort(rooms, left)
            having.setdefault(left, []).append(row)
    return rows, starts
