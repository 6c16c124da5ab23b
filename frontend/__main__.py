"""`python -m anfjit`."""

import sys

from anfjit._cli import main

sys.exit(main())
