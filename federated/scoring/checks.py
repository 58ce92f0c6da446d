"""Making sure that a plug-in gave a usable number for each upload."""

from typing import Any

import numpy as np

from ..errors import require
from ..uploads import Uploads


def checked_scores(given: Any, uploads: Uploads, scorer: str) -> np.ndarray:
    """A plug-in's scores, checked. They are 0 with no upload, and where training has diverged."""
    scores, uploaded = np.asarray(given), uploads.share > 0
    require(scores.shape == uploaded.shape, f"{scorer} must score every device")
    if not np.isfinite(scores[uploaded]).all():
        diverged = not all(each.isfinite().all() for _, each in uploads.chunks())
        require(diverged, f"{scorer} gave a score of NaN or infinity")
    return np.where(uploaded & np.isfinite(scores), scores, 0)
