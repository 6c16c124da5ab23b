"""Elementary functions on SIMD vectors, as LLVM text to append to a module."""

from collections.abc import Iterable

from anfjit.backends.native.target import Target

_LIBM = {
    name: name
    for name in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"]
}
_LIBM |= {name: name for name in ["sinh", "cosh", "tanh", "hypot", "cbrt", "fmod"]} | {
    "power": "pow"
}
_LIBM |= {
    f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]
}
FUNCTIONS = frozenset(_LIBM)


def symbol(name: str, dtype: str, lanes: int) -> str:
    """Return the name, without its `@`, under which `definitions` defines a function."""
    return f"anfjit.{name}.{dtype}x{lanes}"


def definitions(requests: Iterable[tuple[str, str, int]], target: Target) -> str:
    """Return the text that defines each requested (name, dtype, lanes)."""
    pieces = []
    for name, dtype, lanes in sorted(set(requests)):
        item, callee = ("float", _LIBM[name] + "f") if dtype == "f32" else ("double", _LIBM[name])
        names = "xy" if name in ("arctan2", "power", "hypot", "fmod") else "x"
        type = item if lanes == 1 else f"<{lanes} x {item}>"
        pieces.append(f"declare {item} @{callee}({', '.join(item for _ in names)})")
        lines, result = [], "poison"
        for lane in range(lanes):
            if lanes > 1:
                lines += [f"%{n}{lane} = extractelement {type} %{n}, i32 {lane}" for n in names]
            arguments = ", ".join(f"{item} %{n}{lane if lanes > 1 else ''}" for n in names)
            lines.append(f"%r{lane} = call {item} @{callee}({arguments})")
            if lanes > 1:
                lines.append(
                    f"%v{lane} = insertelement {type} {result}, {item} %r{lane}, i32 {lane}"
                )
            result = f"%v{lane}" if lanes > 1 else "%r0"
        parameters = ", ".join(f"{type} %{n}" for n in names)
        head = f"define internal {type} @{symbol(name, dtype, lanes)}({parameters}) alwaysinline {{"
        pieces.append("\n".join([head, *lines, f"ret {type} {result}", "}"]))
    return "\n".join(dict.fromkeys(pieces)) + "\n"
