"""Lets a card that only the later side has stand where one that only the earlier side has stood.

Otherwise each side of a step would be blank wherever the other has cards of its own. This only
saves room: two cards in one place need not be the same instruction.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from hloviz.render.figure import Card, Key
from hloviz.render.parts import SIDES, SceneSide
from hloviz_core.ir.walk import dependencies_first

_NO_USER = ("", "")

Links = Collection[tuple[Key, Key]]


def share_slots(
    cards: Sequence[Card], links: Links, origins: Mapping[Key, Key]
) -> tuple[dict[Key, Key], dict[str, str]]:
    """Returns the cards that stand in another card's place, and the frames in another frame's.

    `origins` leads from a new card to the old one that it stems from.
    """
    sides: dict[str, set[SceneSide]] = defaultdict(set)
    for card in cards:
        sides[card.key[0]].update(card.faces)
    frames = _shared_frames(sides, origins)
    for name, host in frames.items():
        sides[name] = sides[host] = set(SceneSide)
    old, new = ({c.key: None for c in cards if list(c.faces) == [side]} for side in SIDES)
    slots: dict[Key, Key] = {}

    def share(earlier: Key, later: Key) -> None:
        # A frame that one side lacks may take in that side's card: it is not drawn around it.
        if frames.get(earlier[0], earlier[0]) == frames.get(later[0], later[0]):
            slots[later] = earlier
        elif len(sides[later[0]]) == 1 and later[0] != cards[0].key[0]:
            slots[earlier] = later
        elif len(sides[earlier[0]]) == 1 and earlier[0] != cards[0].key[0]:
            slots[later] = earlier
        else:
            return
        del old[earlier], new[later]

    for card in reversed(cards):  # of several that stem from one, the last takes over its users
        if card.key in new and (origin := origins.get(card.key)) and origin in old:
            share(origin, card.key)
    if not (old and new):
        return slots, frames
    users = _users(cards, links, slots)
    heights = _heights(users)

    def users_of(key: Key) -> list[Key]:
        return [slots.get(each, each) for each in users[key]] or [_NO_USER]

    rows: dict[tuple[int, str], tuple[list[Key], list[Key]]] = defaultdict(lambda: ([], []))
    for key in (*old, *new):
        rows[heights[key], frames.get(key[0], key[0])][key in new].append(key)
    for _, (earlier, later) in sorted(rows.items()):  # cards of one row have no path between them
        by_user: dict[Key, list[Key]] = defaultdict(list)
        for key in earlier:
            for user in users_of(key):
                by_user[user].append(key)
        for key in later:
            if found := next(
                (x for user in users_of(key) for x in by_user[user] if x in old), None
            ):
                share(found, key)
    return slots, frames


def _shared_frames(
    sides: Mapping[str, set[SceneSide]], origins: Mapping[Key, Key]
) -> dict[str, str]:
    """Pairs the frames that only one side has. Of each pair, the one listed first is the host."""
    old, new = ({name: None for name in sides if sides[name] == {side}} for side in SIDES)
    order = {name: place for place, name in enumerate(sides)}
    frames = {}

    def share(earlier: str, later: str) -> None:
        if earlier in old and later in new:
            del old[earlier], new[later]
            host, guest = sorted((earlier, later), key=order.__getitem__)
            frames[guest] = host

    for key, origin in origins.items():
        share(origin[0], key[0])
    for earlier, later in zip(list(old), list(new), strict=False):
        share(earlier, later)
    return frames


def _users(cards: Sequence[Card], links: Links, slots: Mapping[Key, Key]) -> dict[Key, list[Key]]:
    users: dict[Key, list[Key]] = {card.key: [] for card in cards}
    for source, target in links:
        users[slots.get(source, source)].append(slots.get(target, target))
    return users


def _heights(users: Mapping[Key, list[Key]]) -> dict[Key, int]:
    """The longest path from each card to one without users."""
    heights: dict[Key, int] = {}
    for key in dependencies_first(list(users), users.__getitem__):
        heights[key] = max((heights.get(user, 0) + 1 for user in users[key]), default=0)
    return heights
