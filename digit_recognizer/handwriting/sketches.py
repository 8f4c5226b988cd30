"""Made-up writing that MNIST lacks: regional digits, letters, doodles and digits that touch.

A sketch is strokes with spaces between them. A stroke is a curve through points on a grid of
10×10, each written as its column and its row: "0090 9039" is a 7. Commas part the sketches.
"""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from .filters import highest_near

DIGITS = (
    "40131749868340, 50231749868340 4062, 6033274977846020, 40131749868340 7128,"
    "402316497773502232, 50120649879350",
    "5059, 2360 6059, 1560 6069, 0770 7069, 0845 4570 7079, 163460 606469, 1850 5079, 3250 5059,"
    "2350 5059 2989, 1460 6059 2989, 06254370 7059, 0750 5059, 05336070727579, 1634505259,"
    "083660 60555879, 0470 7049, 2450 5039 1888, 0560 6089, 07264350 505669",
    "12407265 6519 1989, 2250735729 29172658 5889, 1240725519 19487998, 2160733819 19385988,"
    "33214062 62452829 2979",
    "11407244 44767839 3918, 1070 7034 34757749 4918, 21506234 34667739 3908, 2150 506143 43665829,"
    "0090 9044 44868849 4928",
    "3016 1686 6369, 5016 1686 5059, 201435 3574 7069, 4015 1575 7559, 4016 164685 6459,"
    "6006 0696 6069, 50231536 3675 6359, 40131646 4686 5459, 60331425 2565 6549, 301315 1574 7479,"
    "40241737 3787 6569",
    "8030 3024 2454765919, 3024 2464775918 3080, 3024 24556739 3918 3190, 9040 4034 34563908,"
    "0190 3134 34666849 4917, 1090 4044 44665819, 3080 3252646749",
    "6032172968655426, 7042162859775537, 50221749776427, 704023274978756426, 60332749 49585637,"
    "8150120749877425",
    "1080 8039, 1080 8049 2585, 1070 7059 2585, 1210 1080 8049 3575, 11305170 7049 1594,"
    "2070 7039 0585, 1310 1080 8059, 1170 706459 3484, 11406163 634729 1585, 2060 6039 3958 1575,"
    "12305153 5359 1695, 2160 6059 0595",
    "7140224467492744 4471, 4022446250 44274977 7744, 6130224467492754 5480,"
    "50314357 57391836 366390, 402123 2367584927 274462 6240",
    "7140123472 7169, 71401234 3472 7176593918, 714022345472 72765919, 6130123462 61674908,"
    "7140123472 717749 4927, 7140133572 71663909, 6130123362 6288 884819, 7040213373 737779 7919,"
    "6130213362 625639, 70301224 245471 7177 77492817",
)
# Not those that people write as they do a digit: O, I, l, Z, S, b, g, q.
LETTERS = (
    "0950 5099 2676, 1923406389 1686, 1910 1050 50725424 2475775919, 8150131759 5988,"
    "1019 1040837749 4919, 8010 1019 1989 1464, 8020 2029 2464, 1019 8089 1585, 1019 8015 1589,"
    "1019 7016 3479, 2029 2989, 0910 1046 4680 8099, 0920 2059 5970 7099, 1910 1089 8980,"
    "2029 2060826525, 1019 1060726414 2489, 0090 5059, 1016497680, 0049 4990, 0029 2953 5379 7990,"
    "1089 8019, 1055 9055 5559, 40131749868340 5699, 7230142866 717899, 21507279 7424174977,"
    "15657250221749 4988, 70514349 2474, 8160424749 2575, 61504249 2575, 2029 26547579,"
    "3039 36456669, 2029 6326 2679, 0009 03204249 43608289, 1019 13407279, 2029 2150725424,"
    "2029 245081, 101639 397670 7089, 0028 28494353 536988 8890, 303759 5978 1363,"
    "0119 13304249 43709299, 0945 45514033 3339 365576 7699, 01303659 597680, 19125082 8289,"
    "61300318 183762 617897, 00072947 4750 506897, 1444625021 21172959 5997,"
    "0120444719 8051455899, 0218 123032 3438 32506268 62809298, 0239 3980, 021218 145172 727798,"
    "0312 122747 5752 526797, 1029 134071 7189"
)
DOODLES = (
    "0999 9950 5009, 0090 9099 9909 0900, 5059 0595, 0595, 0393 0797, 0595 6295 9568,"
    "5029 2993 9303 0389 8950, 5914 14113053 5370919459, 5095 9559 5905 0550, 0539 3990,"
    "3029 7069 0393 0797, 0520 2049 4960 6089, 05224568 689592, 0450 5094 9499 9909 0904 0494,"
    "55645335577552 52230659 5995, 5059 1288 8218, 0824528498 2845556578, 5059 2350 5083"
)
_OUTLINE = "502105295989958150"
SIDE = 28
_FINE = 2  # lines are drawn at this many times the size, and averaged down


def sketched(sketches: str, count: int, rng: np.random.Generator) -> np.ndarray:
    """About `count` × SIDE × SIDE of uint8, light on black, each in another hand."""
    forms = [[_points(stroke) for stroke in form.split()] for form in sketches.split(",")]
    return np.concatenate([_in_hands(form, count // len(forms) + 1, rng) for form in forms])


def scribbled(count: int, rng: np.random.Generator) -> np.ndarray:
    """Random strokes, which seldom make a digit. Every third is inside a ring, as a face is."""
    images = []
    for i in range(count):
        strokes = [rng.integers(0, 10, (n, 2)) for n in rng.integers(2, 6, rng.integers(2, 5))]
        if i % 3 == 0:
            strokes = [_points(_OUTLINE), *(stroke[:2] * 2 // 3 + 2 for stroke in strokes)]
        images.append(_in_hands(strokes, 1, rng))
    return np.concatenate(images)


def touching(digits: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Two to four of `digits` at a time, pushed together until their ink meets, or nearly."""
    joined = np.zeros((count, SIDE, 4 * SIDE), np.uint8)
    for row in joined:
        for digit in digits[rng.integers(len(digits), size=rng.choice([2, 2, 2, 2, 3, 4]))]:
            ends = np.where(row > 99, np.arange(4 * SIDE), -SIDE).max(1)
            starts = np.where(digit > 99, np.arange(SIDE), SIDE).min(1)
            left = min(max((ends - starts).max() + rng.integers(-2, 6), 0), 3 * SIDE)
            row[:, left : left + SIDE] = np.maximum(row[:, left : left + SIDE], digit)
        # As a picture is, it is redrawn with a pen that suits its longer side.
        row[:] = highest_near(row, max(int(row.any(0).sum()) // 8 - 2, 1))
    return joined


def _points(stroke: str) -> np.ndarray:
    return np.array(list(stroke), int).reshape(-1, 2)


def _in_hands(strokes: list[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    # The grid is bent, and not each stroke, so that strokes which meet go on meeting.
    grid = np.indices((10, 10)).transpose(1, 2, 0) + rng.normal(0, 0.3, (count, 10, 10, 2))
    bend = _curve(3)[1:11]
    grid += np.einsum("xi,nijc,yj->nxyc", bend, rng.normal(0, 0.6, (count, 3, 3, 2)), bend)
    grid = grid @ (np.eye(2) + rng.normal(0, [[0.15, 0.1], [0.2, 0.1]], (count, 1, 2, 2)))
    curves = [_curve(len(points)) @ grid[:, *points.T] for points in strokes]
    together = np.concatenate(curves, 1)
    low, high = together.min(1, keepdims=True), together.max(1, keepdims=True)
    scale = 18 * _FINE / (high - low).max(2, keepdims=True)
    paths = [((c - (low + high) / 2) * scale + SIDE * _FINE / 2).reshape(count, -1) for c in curves]
    images = []
    for hand, pen in enumerate(rng.integers(3, 7, count).tolist()):
        draw = ImageDraw.Draw(image := Image.new("L", (SIDE * _FINE, SIDE * _FINE)))
        for path in paths:
            draw.line(path[hand].tolist(), 255, pen)
        images.append(np.asarray(image.reduce(_FINE)))
    return np.array(images)


@cache
def _curve(points: int) -> np.ndarray:
    """The weights that turn so many points into four times as many, on a smooth line."""
    identity = Image.fromarray(np.eye(points, dtype=np.float32))
    return np.asarray(identity.resize((points, 4 * points), Image.Resampling.BICUBIC))
