"""The tuned values of augmentation and of the training set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AugmentConfig:
    """How samples differ from their example. More of each gives tolerance, and costs precision."""

    rotation: float = 0.07  # standard deviation, in radians
    shear: float = 0.1  # standard deviation
    aspect: float = 0.1  # standard deviation of the log stretch along each axis
    scale: float = 0.12  # standard deviation of the log size
    bend: float = 0.035  # standard deviation of the elastic distortion, as a share of the size
    rigid: float = 0.3  # the share of those deviations that a rigid class's scorers are shown
    degraded_share: float = 0.3  # of all samples: blurred, faded and noisy
    stroke_width_share: float = 0.5  # of drawings' samples: thicker or thinner strokes
    crowded_share: float = 0.6  # of cropped drawings' samples: clutter all around
    crossed_share: float = 0.25  # of cropped drawings' samples: a line through them
    binarised_share: float = 0.15  # of cropped drawings' samples: thresholded, as in a 1-bit scan
    # Of photographs' samples: partly hidden. A drawing with a piece missing is often another class.
    covered_share: float = 0.65
    covered_area: tuple[float, float] = (0.27, 0.42)  # the range of the box's share that is hidden


@dataclass(frozen=True)
class DataConfig:
    """How much data training uses. More of each gives steadier estimates, and takes longer."""

    max_examples: int = 400  # of each class
    max_pages: int = 200  # of the labelled pages, that are searched for hard negatives
    drawn_sheets: int = 16  # of synthetic clutter
    scrambled_sheets: int = 6  # of clutter made from the examples' own strokes
    background_windows: int = 24  # cut from real scenes, for the background's statistics
    background_area: float = 4e6  # pixels; small backgrounds are repeated, flipped, up to this
    validation_per_example: int = 16  # the most validation samples of one example
    validation_per_class: int = 60  # the most validation samples of one class
    validation_area: float = 12e6  # pixels in the validation samples of all classes together
    other_exemplars: int = 10  # of each class of the model that is not being trained, as negatives
