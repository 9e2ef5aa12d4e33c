"""Matches the computations and instructions of two modules: by name, then by structure.

XLA never reuses a name within a module, so namesakes normally hold the same value. But a pass that
rebuilds the module, or another compile, gives the old names to other things. Where there are signs
of that, the modules are matched a second time without names, and the better matching wins.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Set

from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.walk import reached
from hloviz_core.match.callers import NESTING, Caller, similar_callers
from hloviz_core.match.fuzzy_match import guess
from hloviz_core.match.pair import ComputationPair, Matching, by_metadata, same_signature
from hloviz_core.match.renamed import match_renamed
from hloviz_core.match.values import Numbering, Numbers, ValueTable
from hloviz_core.progress import Progress, no_progress

_FEW = 4  # where one instruction in so many changes, all are numbered


def match(
    before: Module,
    after: Module,
    fuzzy: bool = False,
    table: ValueTable | None = None,
    progress: Progress = no_progress,
    known: Mapping[str, str] | None = None,
) -> Matching:
    """Pairs what holds the same value in both modules, and with `fuzzy` what is only alike too.

    `known` leads from new callees to old ones that do the same job for their one caller.
    """
    if not (fuzzy or known) and (renamed := match_renamed(before, after)):
        return renamed
    old = Numbering(before, table := table or ValueTable())
    named = _ModuleMatcher(old, after, fuzzy, progress, known or {}, by_name=True)
    pairs = named.run().pairs.values()
    if not (named.doubts_names or (pairs and (fuzzy or _may_be_renaming(pairs, table)))):
        return named.matching
    nameless = _ModuleMatcher(old, after, fuzzy, progress, known or {}, by_name=False)
    nameless.run()
    winner_of_ties_first = (nameless, named) if named.doubts_names else (named, nameless)
    return max(winner_of_ties_first, key=_ModuleMatcher.score).matching


def _may_be_renaming(pairs: Collection[ComputationPair], table: ValueTable) -> bool:
    """Whether both sides have the same instructions, and yet the names connect them otherwise."""
    shrinkage = sum(len(pair.before) - len(pair.after) for pair in pairs)
    if shrinkage or all(map(_is_wired_alike, pairs)):
        return False
    olds = (each for pair in pairs for each in pair.before.instructions.values())
    news = (each for pair in pairs for each in pair.after.instructions.values())
    return Counter(map(table.form, olds)) == Counter(map(table.form, news))


def _is_wired_alike(pair: ComputationPair) -> bool:
    """Whether only shapes and attributes change, or instructions go."""
    before = pair.before.instructions
    for new in pair.changed():
        if (
            (old := before.get(new.name)) is None
            or (old.opcode, old.operands, old.literal) != (new.opcode, new.operands, new.literal)
            or old.callees != new.callees
            or old.attributes.get("index") != new.attributes.get("index")
        ):
            return False
    return True


class _ModuleMatcher:
    def __init__(
        self,
        old: Numbering,
        after: Module,
        fuzzy: bool,
        progress: Progress,
        known: Mapping[str, str],
        by_name: bool,
    ) -> None:
        self._old, self._new = old, Numbering(after, old.table, old if by_name else None)
        self._before, self._after, self._table = old.module, after, old.table
        self._fuzzy, self._progress, self._by_name = fuzzy, progress, by_name
        self._known = known
        self._taken: set[str] = set()
        self._waiting: deque[tuple[Computation, Computation]] = deque()
        self.matching = Matching()
        self.doubts_names = old.module.header.entry != after.header.entry

    def run(self) -> Matching:
        self._pair_computations(self._before.header.entry, self._after.header.entry)
        if self._by_name:
            for name in self._after.computations:
                self._pair_computations(name, name)
        self._match_waiting()
        if not self._by_name:
            self._pair_uncalled()
        return self.matching

    def score(self) -> int:
        """How many instructions are found unchanged."""
        matching, form = self.matching, self._table.form
        identical = matching.computations.keys() - matching.pairs.keys()
        return sum(len(self._after.computations[name]) for name in identical) + sum(
            form(old := pair.before[origin]) == form(new := pair.after[name])
            and pair.same_operands(old, new)
            and old.callees == tuple(map(matching.computations.get, new.callees))
            for pair in matching.pairs.values()
            if pair.after.name not in matching.merely_alike
            for name, origin in pair.origins.items()
        )

    def _pair_computations(self, old: str, new: str) -> None:
        before = self._before.computations.get(old)
        after = self._after.computations.get(new)
        is_free = old not in self._taken and new not in self.matching.computations
        if is_free and before is not None and after is not None:
            self._taken.add(old)
            self.matching.computations[new] = old
            self._waiting.append((before, after))

    def _pair_uncalled(self) -> None:
        """Pairs the computations that no matched instruction calls, where they are equal."""
        twins = defaultdict(list)
        for computation in self._before.ordered():
            if computation.name not in self._taken:
                twins[self._old.callee(computation.name)].append(computation)
        for computation in reversed(self._after.ordered()):
            while computation.name not in self.matching.computations and (
                equals := twins[self._new.callee(computation.name)]
            ):
                if same_signature(twin := equals.pop(), computation):
                    self._pair_computations(twin.name, computation.name)
                    self._match_waiting()

    def _match_waiting(self) -> None:
        while self._waiting:
            before, after = self._waiting.popleft()
            is_identical = (
                self._by_name
                and before.name == after.name
                and before.header.root == after.header.root
                and before.instructions == after.instructions
            )
            if not is_identical:
                self._progress("")
                pair = self.matching.pairs[after.name] = self._match_instructions(before, after)
                self._pair_callees(pair)

    def _match_instructions(self, before: Computation, after: Computation) -> ComputationPair:
        # A clone shares no names with its original.
        by_name = self._by_name and (before.name == after.name or after is self._after.entry)
        pair = ComputationPair.by_name(before, after) if by_name else ComputationPair(before, after)
        if by_name and not self._fuzzy and _is_wired_alike(pair):
            return pair
        if not by_name:
            pair.origins = by_metadata(before, after)
        if callers := self._known_callers(pair):
            _set_origins(pair, callers)
        unsettled = pair.unsettled() if by_name else list(after)
        self._number(pair, unsettled, by_name)
        if by_name:
            self._drop_false_namesakes(pair, unsettled)
        else:  # metadata only bridges a place where the structure differs
            twins = Counter(pair.old_values.values())
            pair.origins = {
                new: old
                for new, old in pair.origins.items()
                if pair.equal_values(old, new) and twins[pair.old_values[old]] == 1
            }
        is_fuzzy = self._fuzzy or after.name in self.matching.merely_alike
        if is_fuzzy or same_signature(before, after):
            if _match_parameters(pair) and by_name:
                self.doubts_names = True
            self._match_equal_values(pair, by_name)
        if is_fuzzy:
            guess(pair, self._table)
        return pair

    def _known_callers(self, pair: ComputationPair) -> dict[str, str]:
        """Pairs the loops and conditionals whose callees are known to do the same job."""
        found = {}
        for new in pair.after.instructions.values() if self._known else ():
            if new.attributes.callees and (callee := self._known.get(new.callees[0])):
                for home, old in self._before.callers(callee):
                    if home is pair.before:
                        found[new.name] = old.name
        return found

    def _number(self, pair: ComputationPair, unsettled: list[Instruction], by_name: bool) -> None:
        """Numbers both sides. What structure cannot place is taken to equal its origin."""
        changed = {each.name for each in unsettled}
        if by_name and _FEW * len(changed) < len(pair.after):
            olds = self._comparable(pair, unsettled)
            old_values = self._old.assuming(pair.before, self._old.structural, olds)
            news = changed | olds
        else:
            old_values, news = self._old.of(pair.before), None
        pair.old_values = old_values
        known, structural = set(old_values.values()), self._new.structural
        before, origins = pair.before.instructions, pair.origins

        def number(home: Computation, new: Instruction, numbers: Numbers) -> int:
            if new.name not in changed:
                return old_values[new.name]
            old = before.get(origins.get(new.name, ""))
            value = structural(home, new, numbers)
            if value in known or old is None or not old.shape.compatible(new.shape):
                return value
            if new.shape.is_tuple and not by_name:  # a loop's state may have been reordered
                operands = [old_values[name] for name in old.operands]
                if operands != [numbers.get(name) for name in new.operands]:
                    return value
            return old_values[old.name]

        pair.new_values = self._new.assuming(pair.after, number, news)

    def _comparable(self, pair: ComputationPair, unsettled: list[Instruction]) -> set[str]:
        """Names the old instructions that change or go, and all that a new one may equal."""
        before, origins = pair.before, pair.origins
        names = pair.unmatched() | {origins[x.name] for x in unsettled if x.name in origins}
        sides = (self._before, [before[name] for name in names]), (self._after, unsettled)
        forms = {self._table.form(x) for side in sides for x in _with_inlined(*side)}
        read = {name for each in unsettled for name in each.operands}
        names |= {before.header.root, pair.after.header.root, *read} & before.instructions.keys()
        return self._old.comparable(before, names, forms)

    def _drop_false_namesakes(self, pair: ComputationPair, unsettled: list[Instruction]) -> None:
        """Unpairs namesakes where the old one's value is now found under another name."""
        namesakes = [x.name for x in unsettled if pair.origins.get(x.name) == x.name]
        moved = [name for name in namesakes if not pair.equal_values(name, name)]
        values = ((x.name, pair.new_values[x.name]) for x in unsettled)
        arrivals = {value for name, value in values if pair.old_values.get(name) != value}
        for name in moved:
            if pair.old_values[name] in arrivals:
                del pair.origins[name]
                self.doubts_names = True
        matched = (each for each in unsettled if each.name in pair.origins)
        if any(pair.before[pair.origins[each.name]].opcode != each.opcode for each in matched):
            self.doubts_names = True

    def _match_equal_values(self, pair: ComputationPair, by_name: bool) -> None:
        """Pairs equal values from the root up, so that users pick among equal operands."""
        before, after, origins, form = pair.before, pair.after, pair.origins, self._table.form
        if len(origins) in (len(before), len(after)):
            return
        free: dict[Hashable, dict[str, None]] = defaultdict(dict)
        for old in before.among(pair.unmatched()):
            free[pair.old_values[old.name], form(old)][old.name] = None
        hints = {after.header.root: before.header.root}
        news = after.among({x.name for x in pair.unsettled()}) if by_name else after.ordered()
        reads = (new for new in news if new.opcode == "get-tuple-element")
        direct = {_read_of(new, pair.new_values) for new in reads if new.name not in origins}
        for new in reversed(news):
            if new.name not in origins:
                if not (equals := free.get((pair.new_values[new.name], form(new)))):
                    continue
                origin = hints.get(new.name, "")
                if origin not in equals:
                    if by_name and _is_commonplace(after, new):
                        continue
                    origin = new.name if new.name in equals else _last(equals)
                read = _read_of(before[origin], pair.old_values)
                if read and read in direct and read != _read_of(new, pair.new_values):
                    continue  # this one only reads it from a tuple that it is packed into again
                del equals[origin]
                origins[new.name] = origin
            old = before[origins[new.name]]
            hints.update(zip(new.predecessors, old.predecessors, strict=False))

    def _pair_callees(self, pair: ComputationPair) -> None:
        # By name, the callees of what is settled are paired already.
        news = pair.unsettled() if self._by_name else pair.after.instructions.values()
        for new in news:
            if new.attributes.callees and new.name in pair.origins:
                old = pair.before[pair.origins[new.name]]
                for was, now in zip(old.callees, new.callees, strict=False):
                    is_free = was not in self._taken and now not in self.matching.computations
                    if is_free and (self._fuzzy or self._same_job(pair, old, new, was, now)):
                        self._pair_computations(was, now)
        if any(new.opcode in NESTING for new in news):
            self._pair_rebuilt_loops(pair)

    def _pair_rebuilt_loops(self, pair: ComputationPair) -> None:
        """Pairs bodies that are not known to be equal, so that only their difference is edited."""
        matching = self.matching
        olds = _unpaired_loops(self._before, pair.before, self._taken)
        news = _unpaired_loops(self._after, pair.after, matching.computations.keys())
        for name, old in similar_callers(olds, news).items():
            for was, now in zip(old.callees, pair.after[name].callees, strict=True):
                self._pair_computations(was, now)
                if matching.computations.get(now) == was:
                    matching.merely_alike.add(now)

    def _same_job(
        self, pair: ComputationPair, old: Instruction, new: Instruction, was: str, now: str
    ) -> bool:
        """Whether two callees can be taken to compute the same."""
        before = self._before.computations.get(was)
        after = self._after.computations.get(now)
        if before is None or after is None or not same_signature(before, after):
            return False
        if self._known.get(now) == was:
            return True
        same_operands = all(map(pair.equal_values, old.operands, new.operands))
        return self._old.callee(was) == self._new.callee(now) or (
            same_operands and not self._by_name
        )


def _with_inlined(module: Module, instructions: list[Instruction]) -> Iterator[Instruction]:
    """Yields the instructions, and all in the computations that they call."""
    present = module.computations

    def callees(body: Iterable[Instruction]) -> list[str]:
        return [name for each in body for name in each.attributes.callees if name in present]

    yield from instructions
    for name in reached(callees(instructions), lambda x: callees(present[x].instructions.values())):
        yield from present[name].instructions.values()


def _match_parameters(pair: ComputationPair) -> bool:
    """Pairs the parameters by their numbers. Returns whether any was not paired so already."""
    numbered = {old.literal: old.name for old in pair.before.parameters}
    wanted = {n.name: numbered[n.literal] for n in pair.after.parameters if n.literal in numbered}
    if wanted.items() <= pair.origins.items():
        return False
    _set_origins(pair, wanted)
    return True


def _set_origins(pair: ComputationPair, wanted: dict[str, str]) -> None:
    taken = set(wanted.values())
    pair.origins = {new: old for new, old in pair.origins.items() if old not in taken} | wanted


def _unpaired_loops(module: Module, home: Computation, paired: Set[str]) -> list[Caller]:
    loops = (each for each in home.instructions.values() if each.opcode in NESTING)
    names = sorted((each.name for each in loops if paired.isdisjoint(each.callees)), key=home.place)
    return [Caller(module, home, home[name]) for name in names]


def _last(names: dict[str, None]) -> str:
    """The last key. `reversed` would pass over all that were deleted after it, each time anew."""
    name, _ = names.popitem()
    names[name] = None
    return name


def _read_of(each: Instruction, values: Numbers) -> tuple[int, int] | None:
    """The value of an element that is read, and that of its tuple. None for another opcode."""
    is_read = each.opcode == "get-tuple-element" and each.operands
    return (values[each.name], values[each.operands[0]]) if is_read else None


def _is_commonplace(home: Computation, instruction: Instruction) -> bool:
    """Whether it reads only constants. Passes make and drop those, which is no renaming."""
    return all(home[name].opcode == "constant" for name in instruction.operands)
