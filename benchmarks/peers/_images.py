"""Resampling that the peers share."""

import cv2
import numpy as np

from ._protocol import Example


def resample(image: np.ndarray, scale: float, blur: float = 0.0) -> np.ndarray:
    """Resize by `scale`, then smooth with a Gaussian of `blur` output pixels."""
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=method)
    return cv2.GaussianBlur(resized, (0, 0), blur) if blur else resized


def cut(example: Example, scale: float, blur: float, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the resampled example with `margin` output pixels around it, and its box in there.

    The margin stops at the edge of the image, so a crop gets none.
    """
    reach = margin / scale
    left, top = np.maximum(example.box[:2] - reach, 0).round().astype(int)
    right, bottom = (example.box[2:] + reach).round().astype(int)
    patch = resample(example.image[top:bottom, left:right], scale, blur)
    return patch, (example.box - [left, top, left, top]) * scale


def pad(image: np.ndarray, margin: int, multiple: int = 1) -> np.ndarray:
    """Repeat the edges by `margin`, and further at the far sides up to a `multiple` of pixels."""
    extra = [-(side + 2 * margin) % multiple for side in image.shape]
    return np.pad(image, [(margin, margin + more) for more in extra], mode="edge")
