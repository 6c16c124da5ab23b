import pytest

import anfjit
from anfjit.backends.native.runtime import get_num_threads


@pytest.fixture(params=[1, 3])
def threads(request):
    before = get_num_threads()
    anfjit.set_num_threads(request.param)
    yield
    anfjit.set_num_threads(before)
