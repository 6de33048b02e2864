"""The queue of runs on this machine, which the app and the commands share. Imports without torch.

It is one file, which any process changes under a lock (`state`, `api`). While runs wait, a
dispatcher process gives each to a worker process as a device becomes free (`dispatcher`). Whoever
trains a run, a worker or the app's thread, does so through `train_taken` (`turns`).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
