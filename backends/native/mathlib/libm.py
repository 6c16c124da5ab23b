"""The two uses of the C library: the rare lanes of a function, and `fmod`."""

from anfjit.backends.native.mathlib.vectors import F32, Float, Mask


def fmod(x: Float, y: Float) -> Float:
    """Return the exact remainder, for which LLVM calls the C library lane by lane."""
    return x.apply("frem", y)


def patch(result: Float, condition: Mask, name: str, x: Float) -> Float:
    """Replace the lanes where `condition` holds by libm's `name(x)`, on a cold path."""
    body = x.body
    helper, slot = _define_in_place(name, x), body.alloca(x.type)

    def from_libm() -> Float:
        body.line(f"store {x}, ptr {slot}")
        body.line(f"call void @{helper}(ptr {slot}, i64 {body.lanes})")
        return x.derive(f"load {x.type}, ptr {slot}")

    return result.unless_lazily(condition, from_libm)


def _define_in_place(name: str, x: Float) -> str:
    """Define a function that applies libm's `name` to an array, and return its symbol."""
    item = x.format.llvm
    callee = f"{name}f" if x.format is F32 else name
    helper = f"anfjit.libm.{callee}"
    lines = [
        f"declare {item} @{callee}({item}) nounwind",
        f"define internal void @{helper}(ptr %items, i64 %count) cold noinline optsize nounwind {{",
        "entry:",
        "  br label %loop",
        "loop:",
        "  %index = phi i64 [0, %entry], [%next, %loop]",
        f"  %at = getelementptr {item}, ptr %items, i64 %index",
        f"  %x = load {item}, ptr %at",
        f"  %y = call {item} @{callee}({item} %x)",
        f"  store {item} %y, ptr %at",
        "  %next = add i64 %index, 1",
        "  %more = icmp ult i64 %next, %count",
        "  br i1 %more, label %loop, label %done",
        "done:",
        "  ret void",
        "}",
    ]
    x.body.support.append("\n".join(lines))
    return helper
