"""What the server of forking.py imports once, for all its children."""

import gc

gc.set_threshold(50_000)

import torch  # noqa: E402

import tests.driver  # noqa: E402, F401
from birt_engine.models import setup  # noqa: E402, F401
from birt_engine.studies.queue import api, turns  # noqa: E402, F401
from birt_engine.training import session  # noqa: E402, F401

torch.optim.Adam([torch.zeros(1)]).zero_grad()  # the first optimiser imports for seconds
gc.freeze()
