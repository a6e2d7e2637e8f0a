"""The tuned values of detection. Those of a class's scores are in its `Calibration` instead."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SuppressionConfig:
    # Two boxes of one class are one object above this IoU. Lower loses objects that overlap.
    same_object: float = 0.3
    # Above this IoU, two boxes of different classes claim the same ink. Where both matches
    # have footprints, these shares are of their ink, and not of their boxes.
    same_ink: float = 0.45
    # A box is inside another when this share of its area is.
    inside: float = 0.75
    # Of two copies, the whole is the one of which this much less is shared.
    more_ink: float = 0.08
    # A whole beats its piece, unless its log odds are under `doubtful` and the piece's over `sure`.
    doubtful: float = 1.5
    sure: float = 6.0
    # Candidates within this many nats of an object's best vote on its box,
    voting_range: float = 2.0
    # if they are within this many degrees of it.
    voting_angle: float = 10.0


@dataclass(frozen=True)
class InkConfig:
    """In log odds, unless they are shares. Lower finds a few more instances, and takes longer."""

    # A class is taken for print from this `freehand`.
    printed: float = 5.0
    # Ink is compared where this share of the outline is found: for print, and for handwriting.
    gates: tuple[float, float] = (0.18, 0.6)
    # It is not compared under a drawing by another hand that has these log odds, and fits better.
    redrawn: float = 3.5
    # Nor is that drawing itself, unless its outline fits as well as a copy's does.
    copied: float = 6.4
    # A class's other styles are tried where the first leaves a candidate between these.
    doubtful: tuple[float, float] = (-25.0, 6.0)
    # Above this, a copy is suppressed by its footprint, and not by its box.
    placing: float = -4.0
    # Above this, it is tried at its shape's symmetries, and copies are sought beside it.
    promising: float = -10.0
    # So is an outline of print that has these log odds.
    turned: float = 4.5
    # Copies are also sought beside an outline of print that has these log odds: in a
    # crowd, an outline may settle between two instances.
    crowded: float = -6.0
    # They are sought beside those copies, in turn, for this many rounds.
    rounds: int = 8


@dataclass(frozen=True)
class SteeringConfig:
    """A matched filter scores 0 on clutter and 1 on an example. Lower finds more, in more time."""

    # Filters are tried where there is this share of the varied ink that the faintest example has.
    least_ink: float = 0.4
    # Coarse ones are tried at half of those places, and fine ones about this best share.
    refined: float = 0.05
    least: float = 0.3  # of a peak
    # Peaks compete in tiles of about this side, in pixels, or of that many of the finest cells.
    tile: tuple[int, int] = (1100, 64)
    # A class's best of a tile are parsed, so many at a time for each cell of the tile's side at
    # each of the class's levels: for drawings, and for photographs.
    per_cell: tuple[float, float] = (0.06, 0.05)
    fewest: int = 12
    # That goes on while some of the last have these log odds, for up to this many rounds.
    promising: float = 0.0
    rounds: int = 64
    # An object between these log odds is parsed again, at the poses that its shape looks alike in.
    doubtful: tuple[float, float] = (-5.0, 2.0)
    # Up to this many angles are not steered: each is searched in full, as an upright image is.
    dense_turns: int = 4


@dataclass(frozen=True)
class ScreeningConfig:
    """A stencil scores 0 on clutter and 1 on its example. Lower finds more, in more time."""

    # Print is screened if a search has up to this many rigid classes, and poses of stencils. More
    # gain by sharing their leaves.
    most: tuple[int, int] = (50, 6000)
    least: tuple[float, float, float] = (0.36, 0.45, 0.5)  # after each lot of taps
    # Peaks compete in tiles of about this side, in the image's pixels or in the screened ones.
    tile: tuple[int, int] = (2048, 512)
    # A style's best of a tile are scored: all from this score,
    sure: float = 0.72
    # up to this many in a square of the shape's length, since a bar has peaks all along a line;
    densest: int = 3
    # and then this many, and so many more for each of its stencils.
    further: tuple[int, int] = (8, 4)
    # Twice as many follow each time, while some of the weaker half of the last have these log odds.
    promising: float = -2.0
    # From this score a peak is tried at its shape's symmetries. A copy under it may be in a crowd,
    # which hides edges, so others are sought beside it.
    whole: float = 0.86


@dataclass(frozen=True)
class BackboneConfig:
    """Gates are in log odds. Each box that the backbone sees takes 10 to 40 ms."""

    # It sees the other scorers' objects above this: as many as they are sure of, and so many more.
    gate: float = -6.0
    sure: float = 0.0
    looks: int = 4
    looks_per_megapixel: float = 8.0
    # The share of its regression that those boxes take.
    move: float = 0.7
    # Its own proposals above the gate, for each megapixel.
    proposals: int = 6
    # They are regressed and seen again while they pass these.
    gates: tuple[float, ...] = (-4.0, -2.0)
    # A box above this for a class becomes a match, if it is this much better than the class's own.
    least: float = -3.0
    better: float = 0.5


@dataclass(frozen=True)
class DetectConfig:
    """Gates are in log odds. A lower gate finds a few more instances, and takes longer."""

    # Screen nothing, and rank posed templates by their evidence and not by its bound.
    exact: bool = False
    # The posed templates that a root keeps: this many, times the fourth root of the count sought.
    top_k: float = 14.0
    # Those that 3 x 3 roots send on to the scorers, and the most of one class among them. More miss
    # less, and take longer.
    shortlisted: tuple[int, int] = (5, 2)
    # A patch of fine texture hardly stands out until its pixels are compared.
    patch_shortlisted: tuple[int, int] = (48, 48)
    # A template needs this share of its own example's direct evidence; and such a patch this.
    # Higher loses faint instances.
    least_direct: float = 0.25
    patch_least_direct: float = 0.1
    # A fit with these log odds explains away the clearly weaker proposals inside its box.
    explaining: float = 1.5
    # A deformable class takes its angle from an outline that fits with these log odds.
    angle_gate: float = -2.0
    # A rigid class's linear head scores the candidates whose outline fits this well.
    linear_gate: float = -10.0
    # The CNN scores the candidates that the other scorers leave above this. Where only surroundings
    # tell shapes apart, it makes matches of some from under -5.
    cnn_gate: float = -6.0
    # It scores the regressed box too, if its first score leaves a candidate above this.
    second_look_gate: float = -4.0
    # Colour is compared for the candidates that the other scorers leave above this.
    color_gate: float = -6.0
    steering: SteeringConfig = SteeringConfig()
    screening: ScreeningConfig = ScreeningConfig()
    backbone: BackboneConfig = BackboneConfig()
    ink: InkConfig = InkConfig()
    suppression: SuppressionConfig = SuppressionConfig()


DEFAULT = DetectConfig()
# Every rigid class is proposed by the shared passes.
UNSCREENED = DetectConfig(screening=ScreeningConfig(most=(0, 0)))
