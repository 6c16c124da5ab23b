"""The state that the actions of a pipeline share while they compile one function."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anfjit.backends import MachineFunction
from anfjit.ir.errors import CompileError, PipelineError

if TYPE_CHECKING:
    from rich.table import Table

    from anfjit.backends.timers import Timers
    from anfjit.ir import FuncGraph
    from anfjit.ir.manager import Manager
    from anfjit.ir.source import Span
    from anfjit.passes.resolve.bindings import Bindings
    from anfjit.passes.resolve.guards import Guards


class Resource:
    """One function at one signature, on its way through a pipeline.

    `timings`, `snapshots` and `node_counts` are keyed by action, in the order run. The second
    run of an action is `optimize#2`. The last two are filled only with `keep_snapshots` or `dump`.
    """

    def __init__(
        self,
        source: Any,
        abstracts: tuple[Any, ...],
        *,
        strict: bool = False,
        fastmath: bool = False,
        dump: str | os.PathLike[str] | None = None,
        bindings: Bindings | None = None,
        keep_snapshots: bool = False,
        whole: bool = False,
        undoes: bool = False,
    ) -> None:
        self.source = source
        self.abstracts = tuple(abstracts)
        self.strict = strict
        self.whole = whole  # refuse rather than call Python
        self.undoes = undoes  # a call that cannot go on leaves no trace, so that Python can redo it
        self.fastmath = fastmath
        self.dump = None if dump is None else Path(dump)
        self.keep_snapshots = keep_snapshots or dump is not None
        self.timers: Timers | None = None  # if the code is for a profile
        # Compiles the same call under the pipeline less one action, and gives what to call.
        self.compile_without: Callable[[str], Callable[..., Any]] | None = None
        self.start_over(bindings)

    def start_over(self, bindings: Bindings | None) -> None:
        """Forget all that actions have made."""
        self.backend = "native"
        self.results: dict[str, Any] = {}
        self.wrappers: list[Callable[[Any], Any]] = []  # what `execute` puts around the code
        self.fallbacks: list[CompileError] = []
        self.timings: dict[str, float] = {}
        self.snapshots: dict[str, str] = {}
        self.node_counts: dict[str, int] = {}
        self.span: Span | None = None  # of the function, for messages
        self.after_pass: Callable[[str, float], None] | None = None  # takes its name and time
        self._bindings: Any = bindings
        self._graph: FuncGraph | None = None

    @property
    def has_graph(self) -> bool:
        return self._graph is not None

    @property
    def graph(self) -> FuncGraph:
        """The top graph. An action may edit it or assign another."""
        if self._graph is None:
            raise PipelineError("there is no graph before the action `parse` has run")
        return self._graph

    @graph.setter
    def graph(self, graph: FuncGraph) -> None:
        self._graph, self.span = graph, graph.span

    @property
    def manager(self) -> Manager:
        from anfjit.ir import manage

        return manage(self.graph)

    @property
    def bindings(self) -> Bindings:
        """The globals and closure cells that the compiled code depends on."""
        if self._bindings is None:
            from anfjit.passes.resolve.bindings import Bindings

            self._bindings = Bindings()
        return self._bindings

    @bindings.setter
    def bindings(self, guards: Guards) -> None:
        self._bindings = guards

    @property
    def is_native(self) -> bool:
        """Whether the output is machine code, which no action has wrapped."""
        return isinstance(self.results.get("output"), MachineFunction)

    @property
    def takes_tables(self) -> bool:
        return self.is_native and self.results["output"].takes_tables

    @property
    def name(self) -> str:
        """What to call the function in messages."""
        for attribute in ("__qualname__", "name"):
            if isinstance(name := getattr(self.source, attribute, None), str):
                return name
        return type(self.source).__qualname__

    @property
    def signature(self) -> str:
        return ", ".join(map(str, self.abstracts))

    def __repr__(self) -> str:
        return f"<Resource of {self.name}({self.signature})>"

    def __str__(self) -> str:
        from rich.console import Console

        # It is drawn for the standard output, whose encoding may have no boxes: a pipe on Windows.
        console = Console(width=100, color_system=None, force_jupyter=False, legacy_windows=False)
        with console.capture() as captured:
            console.print(self)
        return "\n".join(line.rstrip() for line in captured.get().splitlines())

    def __rich__(self) -> Table:
        from rich.table import Table
        from rich.text import Text

        # Text, because rich would read the brackets of `f64[3]` or of a user's name as markup.
        title = Text(f"{self.name}({self.signature})")
        table = Table(title=title, title_justify="left", show_footer=True)
        table.add_column("action", "total")
        table.add_column("time", f"{sum(self.timings.values()) * 1e3:.1f} ms", justify="right")
        table.add_column("nodes", justify="right")
        for action, seconds in self.timings.items():
            nodes = str(self.node_counts.get(action, ""))
            table.add_row(Text(action), f"{seconds * 1e3:.1f} ms", nodes)
        return table
