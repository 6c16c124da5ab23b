"""The steps of a wavefront. What one stores for the next few reaches them in registers."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from anfjit.ir.kernels.kernel import element_of, elements_in
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, Substitution, leaves
from anfjit.passes.schedule.copying import Copier
from anfjit.passes.schedule.kernels.distances import IllegalSchedule, Reference, coincide, gaps
from anfjit.passes.schedule.ranges import Ranges
from anfjit.passes.schedule.registers import always_runs

MAX_AGE = 4  # steps for which a value is kept


class Source(NamedTuple):
    """The store that a load sees: that to `stored`, `rows` lanes and `age` steps back."""

    stored: Expr
    rows: int
    age: int


class Forwarding:
    """Each step makes all its loads, computes, and then makes all its stores."""

    def __init__(self, outer: st.For, inner: st.For, skew: int) -> None:
        self.outer, self.inner, self.skew, self._ranges = outer, inner, skew, Ranges(outer)
        statements = list(st.walk(inner.body))
        accesses = (s for s in statements if isinstance(s, st.Load | st.Store))
        self.scopes = {s.address: s.alias_scope for s in accesses}
        self.stored = elements_in(inner.body, st.Store)
        if any(isinstance(s, st.Store) and element_of(s) is None for s in statements):
            raise IllegalSchedule("its iterations have scratch memory")
        computed = st.defined_in(inner.body)
        loaded = elements_in(inner.body, st.Load)
        written = {element.value for element in self.stored}
        self.loaded = [x for x in loaded if computed.isdisjoint(leaves([x]))]
        if any(
            x.value in written and not computed.isdisjoint(leaves([x]))
            for x in [*loaded, *self.stored]
        ):
            raise IllegalSchedule("a subscript depends on data")
        self.sources: dict[Expr, Source] = {}
        self.same: dict[Expr, Expr] = {}  # each name of an element that the step stores
        self.periods: dict[Expr, int] = {}  # the rows after which one is stored again
        for element in self.stored:
            self._trace(element)
        self.depth = max((source.age for source in self.sources.values()), default=0)

    def _gaps(self, a: Expr, b: Expr) -> tuple[set[int], int] | None:
        """The nearest rows, and the steps, from an access to one to an access to the other."""
        point = self.outer.index, self.inner.index
        first, second = (Reference(x.value, x.args, True, point) for x in (a, b))
        if a.value != b.value or (found := gaps(first, second, self._ranges)) is None:
            return None
        rows, steps = found[0] or {0, 1}, found[1] or ()
        if len(steps) != 1 or not all(self._meets(a, b, own, *steps) for own in rows):
            raise IllegalSchedule("two subscripts may or may not be equal")
        return set(rows), min(steps)

    def _meets(self, a: Expr, b: Expr, rows: int, steps: int) -> bool:
        row, step = self.outer.index, self.inner.index
        later = Substitution({row: row + rows, step: step + steps})
        return all(coincide(x, later(y)) for x, y in zip(a.args, b.args, strict=True))

    def _trace(self, stored: Expr) -> None:
        if any(self._gaps(stored, other) for other in self.stored if other is not stored):
            raise IllegalSchedule("it stores to one array in several places")
        own = self._gaps(stored, stored)
        assert own is not None
        if later := [rows for rows in own[0] if rows > 0]:
            self.periods[stored] = min(later)
        stores = [
            s for s in st.walk(self.inner.body) if isinstance(s, st.Store) and s.address is stored
        ]
        if stored not in self.loaded and not always_runs(self.inner.body, stores):
            self.loaded.append(stored)  # a step that does not store puts back what was there
        self.same[stored] = stored
        for element in self.loaded:
            if (found := self._gaps(stored, element)) is None:
                continue
            rows, steps = found
            if 0 in rows and steps == 0:
                self.same[element] = stored
            back = min((own for own in rows if (own, steps) > (0, 0)), default=None)
            if back in (0, 1) and (age := steps + back * self.skew) <= MAX_AGE:
                self.sources[element] = Source(stored, back, age)
            else:
                self.periods.pop(stored, None)  # the load needs the stores of all the lanes

    def write(
        self, b: Builder, copier: Copier, top: Expr, lane: Expr, start: Expr, stop: Expr
    ) -> None:
        """The steps from `start` to `stop` of the first lane, whose row is `top`."""
        held = dict(copier.expr.done)

        def at(element: Expr, step: Expr, own: Expr = lane) -> Expr:
            point = {self.outer.index: top + own, self.inner.index: step - own * self.skew}
            return Substitution(held | point)(element)

        def load(element: Expr, step: Expr, own: Expr = lane) -> Expr:
            return b.load(element.value.type, at(element, step, own), self.scopes[element])

        history = {
            stored: [b.variable_of(load(stored, start - age)) for age in self._ages(stored)]
            for stored in self.stored
        }
        with b.count(start, stop) as step:
            past = {stored: list(map(b.get, own)) for stored, own in history.items()}
            values = {}
            for element in self.loaded:
                if (source := self.sources.get(element)) is None:
                    values[element] = load(element, step)
                    continue
                values[element] = past[source.stored][source.age - 1]
                if source.rows:
                    values[element] = ops.previous(load(element, step, ops.ZERO), values[element])
            places = {x: b.variable_of(value) for x, value in values.items() if x not in self.same}
            for stored in self.stored:
                known = (value for x, value in values.items() if self.same.get(x) is stored)
                places[stored] = b.variable_of(next(known, ops.const(0, stored.value.type)))
            places |= {name: places[stored] for name, stored in self.same.items()}
            copier.expr.done[self.inner.index] = step - lane * self.skew
            b.bodies[-1] += copier.copy(_on_variables(self.inner.body, places))
            for stored in self.stored:
                b.store(at(stored, step), new := b.get(places[stored]), self.scopes[stored])
                for variable, value in zip(history[stored], [new, *past[stored]]):
                    b.set(variable, value)

    def _ages(self, stored: Expr) -> range:
        ages = (source.age for source in self.sources.values() if source.stored is stored)
        return range(1, max(ages, default=0) + 1)

    def drop_dead_stores(self, body: st.Body, lane: Expr, lanes: int) -> None:
        """Where rows share memory, a later lane stores over all that an earlier one does, except
        in the last few steps."""
        steps = next(s for s in st.walk(body) if isinstance(s, st.For))
        stores = [s for s in steps.body if isinstance(s, st.Store)]
        for stored, store in zip(self.stored, stores, strict=True):
            if (period := self.periods.get(stored)) is not None:
                is_late = steps.index >= steps.stop - period * self.skew
                last = replace(store, mask=lane >= lanes - period)
                steps.body[steps.body.index(store)] = st.If(is_late, [store], [last], rare=True)


def _on_variables(body: st.Body, places: dict[Expr, st.Variable]) -> st.Body:
    """A shallow copy, in which variables stand for the elements that are `places`."""
    found: st.Body = []
    for statement in body:
        if (element := element_of(statement)) is not None and element in places:
            found.append(st.on_variable(statement, places[element]))
        else:
            inner = {
                name: _on_variables(getattr(statement, name), places) for name in statement.BODIES
            }
            found.append(statement.replaced(**inner) if inner else statement)
    return found
