"""What --score learned needs besides the graph. Importing this module does not load Numba."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from circlenet.engines.local.arrays import as_read_only
from circlenet.options import Score

# The age of each edge of the friend lists, as `ages` defines it. Empty if links have no times.
type Ages = NDArray[np.uint8]
# Which links the model was fitted to predict: the latest, or those that a hash chose.
type Holdout = Literal["latest", "hashed"]

NO_AGES: Ages = as_read_only(np.empty(0, np.uint8), np.uint8)


class Model(NamedTuple):
    # The score to rank by: "learned", or the path score that replaces it.
    score: Score
    # None if there were too few links to fit.
    holdout: Holdout | None = None
    # The intercept, then one number for each feature, then one for each feature's square.
    coefficients: tuple[float, ...] = ()

    def describe(self) -> str:
        if self.holdout is None:
            return f"There are too few links to fit a model, so learned uses {self.score}."
        links = "the latest links" if self.holdout == "latest" else "a hashed holdout of the links"
        if self.score == "learned":
            return f"The learned score is a model that was fitted on {links}."
        return f"{self.score} beat the model in validation on {links}, so learned uses it."
