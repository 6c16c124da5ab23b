"""The layout holds. Imports run one way: frontend -> pipeline -> passes, backends -> ir."""

import ast
import importlib.util
from pathlib import Path

import networkx
import pytest

ROOT = Path(__file__).resolve().parent.parent
LARGEST_CYCLE = 3
MAY_IMPORT = {
    "frontend": {"pipeline", "configs", "passes", "backends", "ir"},
    "pipeline": {"configs", "passes", "backends", "ir"},
    "passes": {"ir"},
    "backends": {"ir"},
    "ir": set(),
    "configs": set(),
}


def imported_names(source, package):
    """Every import in the source, also those inside functions, as absolute dotted names."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden_imports(layer, source, package):
    for name in imported_names(source, package):
        top, _, rest = name.partition(".")
        second = rest.partition(".")[0]
        if top in MAY_IMPORT:  # a folder's own name, which works only inside the checkout
            yield name
        elif top == "anfjit":
            target = second if second in MAY_IMPORT else "frontend"
            if target != layer and target not in MAY_IMPORT[layer]:
                yield name


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_layer_imports_only_layers_below(layer):
    files = sorted((ROOT / layer).rglob("*.py"))
    assert files
    found = []
    for file in files:
        folders = file.relative_to(ROOT).parent.parts
        package = ".".join(["anfjit", *folders[layer == "frontend" :]])
        names = forbidden_imports(layer, file.read_text(encoding="utf-8"), package)
        found += [f"{file.relative_to(ROOT)} imports {name}" for name in names]
    assert found == []


@pytest.mark.parametrize(
    ("layer", "source"),
    [
        ("passes", "from anfjit.backends import vm"),
        ("backends", "def f():\n    from anfjit import passes"),
        ("backends", "from ..passes.lower import lower"),
        ("ir", "import anfjit.pipeline"),
        ("pipeline", "from anfjit import jit"),
        ("passes", "import anfjit"),
        ("passes", "from ir import graph"),
    ],
)
def test_upward_and_sideways_imports_are_noticed(layer, source):
    assert list(forbidden_imports(layer, source, f"anfjit.{layer}"))


@pytest.mark.parametrize("folder", ["ir", "passes", "pipeline"])
def test_a_folder_has_at_most_ten_loose_files(folder):
    names = sorted(file.name for file in (ROOT / folder).glob("*.py"))
    assert "__init__.py" in names and len(names) <= 10, names


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_source_folders_cannot_be_imported_by_their_own_name(folder):
    spec = importlib.util.find_spec(folder)
    assert spec is None or spec.origin is None  # a folder of tests is an empty namespace


def module_files():
    for layer in MAY_IMPORT:
        for file in (ROOT / layer).rglob("*.py"):
            parts = file.relative_to(ROOT).with_suffix("").parts[layer == "frontend" :]
            yield ".".join(["anfjit", *parts]), file.read_text(encoding="utf-8")


def large_cycles(files):
    """`files` has the source of each module, with a package's under `package.__init__`."""
    modules = {name.removesuffix(".__init__") for name in files}
    graph = networkx.DiGraph()
    for name, source in files.items():
        for imported in imported_names(source, name.rpartition(".")[0]):
            target = imported if imported in modules else imported.rpartition(".")[0]
            if target in modules:
                graph.add_edge(name.removesuffix(".__init__"), target)
    cycles = networkx.strongly_connected_components(graph)
    return sorted(sorted(cycle) for cycle in cycles if len(cycle) > LARGEST_CYCLE)


def test_no_cycle_of_imports_is_large():
    files = dict(module_files())
    assert {"anfjit.__init__", "anfjit.ir.graph"} <= files.keys()
    assert large_cycles(files) == []


def test_a_cycle_is_noticed_wherever_its_imports_stand():
    files = {
        "p.__init__": "from p import a",
        "p.a": "def f():\n    import p.b",
        "p.b": "if TYPE_CHECKING:\n    from .c import C",
        "p.c": "from p import name",
    }
    assert large_cycles(files) == [["p", "p.a", "p.b", "p.c"]]
    assert large_cycles(files | {"p.c": "from p.a import f"}) == []
