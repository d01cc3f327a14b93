"""The operators on a detector's boxes, compiled from scripts, against NumPy."""

from math import nan

import numpy as np
import pytest

from operators.calling import compare, drawing, given

t = drawing()
CASES = []


def case(call, reference, *params):
    CASES.append(pytest.param(call, reference, params, id=call))


def filled(rows, shape, fill=-1):
    result = np.full(shape, fill, float)
    result[: len(rows)] = np.reshape(rows, (-1, *shape[1:]))
    return result


def stacked(batches):
    return tuple(map(np.array, zip(*batches, strict=True)))


def valid(data, keeps):
    kept = [np.flatnonzero(keeps(boxes)) for boxes in data]
    return stacked(
        (len(k), filled(boxes[k], boxes.shape), filled(k, (len(boxes),)))
        for boxes, k in zip(data, kept, strict=True)
    )


case(
    "vision.get_valid_counts(x, 0.5)",
    lambda x: valid(x, lambda boxes: (boxes[:, 0] >= 0) & (boxes[:, 1] > 0.5)),
    t(3, "n", 6),
)
case(
    "vision.get_valid_counts(x, -1, -1, 0)",
    lambda x: valid(x, lambda boxes: boxes[:, 0] > -1),
    t(2, 9, 5, dtype="float16"),
)


def decoded(offsets, anchors, variances):
    low, high = anchors[..., :2], anchors[..., 2:]
    offsets = offsets.reshape(len(offsets), -1, 4) * variances
    centre = (low + high) / 2 + offsets[..., :2] * (high - low)
    half = np.exp(offsets[..., 2:]) * (high - low) / 2
    return np.concatenate([(centre - half)[..., ::-1], (centre + half)[..., ::-1]], -1)


case(
    "vision.multibox_transform_loc(x, y, z, variances=[0.1, 0.2, 0.3, 0.4])",
    lambda x, y, z: (decoded(y, z, [0.1, 0.2, 0.3, 0.4]), np.exp(x) / np.exp(x).sum(1)[:, None]),
    *(t("n", 3, 5), t("n", 20), t(1, 5, 4)),
)
case(
    "vision.multibox_transform_loc(x, y, z, True, 0.5, keep_background=False, apply_softmax=False)",
    lambda x, y, z: (decoded(y, z, 1).clip(0, 1), x * (x >= 0.5) * [[0], [1], [1]]),
    *(t(2, 3, 5), t(2, 20, low=-1, high=1), t(1, 5, 4, low=0, high=1)),
)


def overlap(a, b):
    a, b = (np.sort(box.reshape(2, 2), 0) for box in (a, b))
    shared = np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0).prod()
    return shared / (np.diff(a, axis=0).prod() + np.diff(b, axis=0).prod() - shared)


def winners(corners, scores, classes, limit=0.5, least=0, sigma=np.inf):
    """The score of each box that is kept, best first."""
    left, kept = dict(enumerate(scores)), {}
    while left := {box: score for box, score in left.items() if score > least}:
        best = max(left, key=left.get)
        kept[best] = left.pop(best)
        for box in left:
            if classes[box] == classes[best]:
                share = overlap(corners[box], corners[best])
                left[box] *= nan if share >= limit else np.exp(-share * share / 2 / sigma)
    return kept


def suppressed(data, counts, indices, most=None, top=None, by_class=True, **rules):
    """The boxes that are kept, their indices, their count, and the boxes where they were sorted."""
    batches = []
    for boxes, count, names in zip(data, counts, indices, strict=True):
        order = np.argsort(-boxes[: max(count, 0), 1], kind="stable")[:top]
        ranked = boxes[order]
        scores = winners(ranked[:, 2:], ranked[:, 1], ranked[:, 0] * by_class, **rules)
        kept = list(scores)[:most]
        ranked[kept, 1] = [scores[box] for box in kept]
        in_place = np.full(boxes.shape, -1.0)
        in_place[kept] = ranked[kept]
        listed = filled(names[order[kept]], names.shape)
        batches.append((filled(ranked[kept], boxes.shape), listed, [len(kept)], in_place))
    return stacked(batches)


DATA = t(4, 30, 6, low=-0.2, high=1)
DATA[1][..., 0] = DATA[1][..., 0].round()
DATA[1][0, 3, 1] = nan
DETECTIONS = DATA, given([30, 17, -5, 2**31 - 1], "int32"), t(4, 30, dtype="int32", high=99)
for arguments, parts, rules in [
    ("iou_threshold=0.2", slice(1, 3), {"limit": 0.2}),
    ("5, 0.1, True, 12", slice(1, 3), {"most": 5, "limit": 0.1, "by_class": False, "top": 12}),
    ("-1, 0.2, id_index=-1, return_indices=False", 3, {"limit": 0.2, "by_class": False}),
    ("-1, 0.2, return_indices=False, invalid_to_bottom=True", 0, {"limit": 0.2}),
    ("soft_nms_sigma=0.1, score_threshold=0.2", slice(3), {"sigma": 0.1, "least": 0.2}),
]:
    case(
        f"vision.non_max_suppression(x, y, z, {arguments})",
        lambda *operands, parts=parts, rules=rules: suppressed(*operands, **rules)[parts],
        *DETECTIONS,
    )


def all_classes(boxes, scores, most, limit, least):
    """A row of batch, class, box and score for each box that is kept."""
    rows = []
    for batch, kind in np.ndindex(scores.shape[:2]):
        row = scores[batch, kind]
        kept = winners(boxes[batch], row, np.zeros(len(row)), limit, least)
        rows += [(batch, kind, *each) for each in kept.items()][: most.item()]
    return np.reshape(rows, (-1, 4))


def as_onnx(boxes, scores, *limits):
    rows = all_classes(boxes, scores, *limits)
    return filled(rows[:, :3], (scores.size, 3), 0), [len(rows)]


def as_tensorflow(boxes, scores, *limits):
    rows, slots = all_classes(boxes, scores, *limits), scores[0].size
    batches = (rows[rows[:, 0] == batch] for batch in range(len(scores)))
    return stacked(
        (filled(each[:, 1:3], (slots, 2), 0), filled(each[:, 3], (slots,), 0), len(each))
        for each in batches
    )


for name, reference, count, most in [
    ("onnx", as_onnx, "n", 3),
    ("onnx", as_onnx, "empty", [3]),
    ("tensorflow", as_tensorflow, 20, [99]),
]:
    case(
        f"vision.all_class_non_max_suppression(x, y, z, u, v, {name!r})",
        reference,
        *(t(2, count, 4), t(2, 3, count), given(most, "int64"), given(0.1), given(-1.5)),
    )


@pytest.mark.parametrize(("call", "reference", "params"), CASES)
def test_agrees_with_numpy(call, reference, params):
    compare(call, reference, params)
