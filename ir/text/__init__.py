"""The text form of graphs, which parses back.

    graph f(%x: f64[n], %flip: bool) ordered {
      %0: f64[n] = branch(%flip, region then() {  # model.py:3: if flip:
        %1: f64[n] = negative(%x) in 'inline'
        return %1
      }, region else() {
        return %x
      })
      %2: f64 = @total(%0, $numpy.sum) after(%0)
      return %2
    }

The first graph is the top one, and its callees follow. `%` marks a node, `@` a graph, and `$` a
constant that has no literal form. `after` lists effect edges and `in` gives a placement. Types
are optional. Line breaks mean nothing, and `;` may end a statement.
"""

from anfjit.ir.text.parser import from_text
from anfjit.ir.text.printer import to_text
from anfjit.ir.text.tokens import TextError

__all__ = ["TextError", "from_text", "to_text"]
