"""DVC-SH as Rafailidis's paper states it, and its two variants.

The code keeps a sample in a row, so its X and B are the paper's transposed.

    Section III     S_label                       label_similarity.py
    Eq. 2           DVC and the weights w         ../dvc.py
    Eq. 3           S_DVC                         dvc_similarity.py
    Eq. 4 to 7      the consensus S, and L        consensus.py
    Eq. 8 to 12     the objective and its steps   alternation.py, lbfgs.py
    Section IV-C    thresholds, and new rows      estimators.py, projection.py

Where we depart from the text, and why:

- Eq. 2: with q = N every weight is 0, so w = u / max u. `weighting="idf"` reads q as the non-zero rows instead.
  Nearly every real value is distinct, so reals are rounded to three digits of their range.
- Eq. 7: K depends on S, so we solve for S. That is asymmetric, and Eq. 10 would not be the gradient, so S is
  averaged with its transpose.
- Eq. 8: the −1 entries make L indefinite and leave no minimum, so B is kept in [0, 1]. The unit of X sets the balance
  of the terms, and pixels would drown the labels, so X is divided by its root mean square row length (`rescale`).
- S_label and S_DVC would take 290 GB each at the paper's size. The first is applied exactly through the distinct
  label sets, and the second through a Nyström factor (`n_anchors`).
- b = xP: P decodes, and encodes badly, so new rows go through a ridge regression onto the codes (`projection`).

What the text leaves open:

- The bandwidth makes S_DVC at the mean distance cancel the −1 entries of S_label. With a narrower kernel nearly every
  corner of the box is a local minimum, and the labels hardly count.
- The first B is ½ and a little noise. SHL has no kernel to cancel its −1 entries, and starts from noise times S.
- Rows with neither a label nor a pair are left out, and a pair overrides the labels of its rows. When less than half
  of S_label is known the kernel is made very narrow, since it would drown the pairs.
"""

from .estimators import PaperDVCSH, PaperSH, PaperSHL

__all__ = ["PaperDVCSH", "PaperSH", "PaperSHL"]
