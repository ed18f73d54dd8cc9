"""nbval compares progress bars too, so the notebooks' kernels run without them."""

import os

os.environ["TQDM_DISABLE"] = "1"
