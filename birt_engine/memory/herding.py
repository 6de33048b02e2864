"""iCaRL's herding (Algorithm 2), as one matrix-vector product for each pick."""

import torch
from torch import Tensor


def herd(features: Tensor, count: int) -> Tensor:
    """Rank `count` of the rows, none twice, so that each front's mean is nearest to all rows' mean.

    With the rows c centred on that mean, and s the sum of those chosen, Algorithm 2 minimises
    ‖c + s‖², which is ‖c‖² + 2 c·s and a constant.
    """
    centred = features - features.mean(dim=0)
    norms = centred.square().sum(dim=1)
    chosen_sum = torch.zeros_like(centred[0])
    picks = []
    for _ in range(min(count, len(features))):
        pick = torch.addmv(norms, centred, chosen_sum, alpha=2).argmin(dim=0, keepdim=True)
        norms.index_fill_(0, pick, torch.inf)
        chosen_sum += centred[pick][0]
        picks.append(pick)
    return torch.cat(picks)
