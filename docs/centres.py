"""A method of one's own: draw the two domains' mean features together, beside the entropy loss.

c2dan adapt --source labelled/ --target unlabelled/ --out run --method docs/centres.py
"""

from typing import Any

import caffe
from c2dan.prototxt.terms import ENTROPY, Head, Term, trade_off


class CentreLoss(caffe.Layer):  # type: ignore[misc]
    def reshape(self, bottom: Any, top: Any) -> None:
        top[0].reshape()

    def forward(self, bottom: Any, top: Any) -> None:
        self.gap = bottom[0].data.mean(axis=0) - bottom[1].data.mean(axis=0)
        top[0].data[...] = (self.gap**2).mean()

    def backward(self, top: Any, propagate_down: Any, bottom: Any) -> None:
        for blob, sign in zip(bottom, (1, -1), strict=True):
            blob.diff[...] = top[0].diff * sign * 2 * self.gap / blob.count


def centres(head: Head, weight: float) -> None:
    rows = head.by_domain("fc7")  # the source's and the target's
    loss = caffe.layers.Python(*rows, module=__name__, layer="CentreLoss", loss_weight=weight)
    head.net.add("centre_loss", loss)


TERMS = [Term(centres, trade_off(0.5)), ENTROPY]
