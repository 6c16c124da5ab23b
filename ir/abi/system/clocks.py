"""The clocks that compiled code reads, under the numbers that Linux gives them.

Saved graphs hold these numbers, so other systems translate them.
"""

import sys
import time

REALTIME, MONOTONIC, PROCESS_TIME, THREAD_TIME, COARSE_MONOTONIC = 0, 1, 2, 3, 6

# Until Python 3.13, `time.time` and `time.monotonic` on Windows advance only with the scheduler.
IS_COARSE = sys.platform == "win32" and sys.version_info < (3, 13)
OF_TIME_MONOTONIC = COARSE_MONOTONIC if IS_COARSE else MONOTONIC

IN_PYTHON = {
    REALTIME: time.time_ns,
    MONOTONIC: time.perf_counter_ns,
    PROCESS_TIME: time.process_time_ns,
    COARSE_MONOTONIC: time.monotonic_ns,
}
