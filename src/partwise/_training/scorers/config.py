"""The tuned values of the scorers' training."""

from dataclasses import dataclass, field

from partwise._search import config

# A backbone proposes more while its mistakes are mined.
MINING = config.BackboneConfig(proposals=10, gate=-9.0, gates=(-9.0,))


@dataclass(frozen=True)
class HeadConfig:
    """The linear head."""

    bins: int = 40  # in its grid; more see finer detail, tolerate less, and cost more
    context: float = 0.2  # the share of a box's sides that the grid takes in around it, if known
    samples: int = 300  # augmented samples of a class of drawings; more take longer
    photograph_samples: int = 900  # likewise of photographs, most of which are partly covered
    samples_per_pseudo_label: int = 5
    samples_per_wrong_mark: int = 20
    shift: float = 0.13  # the deviation expected of a proposal's centre, in sides
    stretch: float = 0.18  # and of the log of its sides
    regression_decay: float = 0.3  # more moves boxes less
    decay: float = 1e-4  # of the score's weights; more overfits less, and separates less
    # The weight of the wrong marks, beside 1 for the matches and 1 for the rest. More would
    # unlearn true instances, since a wrong mark is often a true instance with a bad box.
    wrong_marks: float = 0.05
    # Of what a photograph's worst third lacks. A drawing gets none: with a third missing it is
    # often another symbol.
    occlusion_compensation: float = 0.8
    # A head that was trained on this many examples or fewer gives way when it is trained again:
    few_examples: int = 3
    plenty_of_negatives: int = 1000  # in full, given this many negatives on real pages
    forgotten: float = 0.5  # the share of its old weights that it then loses
    distrusted: float = 0.6  # and the share of their weight that the proposal and box prior lose


@dataclass(frozen=True)
class SelfTrainingConfig:
    """Hard-negative mining, and pseudo-labels on pages where some instances have no box."""

    # A class keeps this many candidates, over the square of the count of classes. Each takes 5 kB.
    candidates: float = 1e6
    kept: tuple[int, int] = (1_000, 20_000)  # the fewest and the most
    # As `SteeringConfig.per_cell`: the peaks that are parsed where classes turn.
    steered: tuple[float, float] = (0.13, 0.28)
    rounds: int = 2  # of cross-validation; each spares better, and takes as long again
    # Instances are counted above the score that this share of the held-out samples reach. Higher
    # counts more of the odd ones, and more false ones with them.
    counted: float = 0.75
    # This many times that count are kept out of the negatives. Fewer teach that true instances
    # are wrong; more lose the hardest negatives.
    spared: float = 1.5
    spared_per_page: int = 8  # and this many more
    spared_of_detections: float = 2.5  # and no fewer than this many times what is detected already
    # The share of the count that gets pseudo-labels. More brings more variety, and more mistakes.
    pseudo_labelled: float = 0.5
    max_pseudo_labels: int = 80  # of a class
    # The count is at least this share of what is detected already. The samples of a few examples
    # outscore nearly all real instances, and would put it far too low.
    of_detections: float = 0.6
    sure: float = 1.5  # the log odds that they need, from a class that is calibrated already


@dataclass(frozen=True)
class CalibrationConfig:
    """In log odds. The allowances were fitted, for the best F1, to development splits."""

    # The weights that a deformable class starts from. The linear head's is under 1 since it counts
    # overlapping leaves as independent, which makes its odds too bold.
    proposal: float = 1.25
    linear: float = 0.5
    box_prior: float = 0.75
    # The nats that it costs a rigid class to double or halve that weight of its linear head.
    shrinkage: float = 0.5
    # And to lower all its log odds by one. It takes more likely mistakes than this to do so.
    falling: float = 3.0
    fewest_boxed: int = 5  # with fewer instances on pages, its samples stand in for them
    base: float = 0.5  # where the threshold starts
    of_mistakes: float = 0.25  # it rises by this share of the third strongest held-out mistake
    unseen: float = 2.25  # and by this if no real page was seen: those hold likelier mistakes
    of_samples: float = 0.25  # and then by this share of the held-out samples' lower quartile
    real_mistakes: int = 10  # this many mistakes on real pages halve those two rises
    # It falls by this over the square of the count of examples, since real instances differ more
    # from a few examples than their augmented samples do.
    few_examples: float = 2.5
    # A discovered class with a gap below its instances has no odd ones to leave room for. Its
    # threshold goes this share of the way to their lower quartile.
    into_the_gap: float = 0.3
    typical: float = 0.75  # any other has only typical instances as examples, and it falls by this
    mark_margin: float = 2.0  # each mark is put this far on its side of even odds


@dataclass(frozen=True)
class ThresholdConfig:
    """Where even odds end up, for a class with examples on pages. Fitted on development splits."""

    fewest: int = 4  # examples that it takes
    # The nats that a held-out example lacks, since only half of the examples taught its scorer.
    halved: float = 1.0
    # The nats by which mistakes on new pages outscore those that were trained on.
    unseen: float = 1.0
    # The nats by which instances fall below examples, and scatter, where nearly none has a box.
    odder: float = 2.0
    # The nats by which it is then moved: for print, whose new pages hold new look-alikes, and for
    # handwriting and photographs, whose new pages hold new hands and views.
    moves: tuple[float, float] = (0.5, -1.0)
    backbone: float = -0.7  # and further with a backbone, which finds views that no example has
    smoothing: float = 0.3  # of the held-out scores, as a share of their deviation
    least_width: float = 0.8  # of that, in nats
    counted: float = 0.5  # instances are counted at thresholds with this recall or more
    shrinkage: float = 0.15  # the F1 that a move of one nat must gain, times the count of examples


@dataclass(frozen=True)
class BackboneConfig:
    """The heads on a pretrained network. Each box that it sees takes 10 to 40 ms."""

    samples: int = 400  # the most augmented samples of a class,
    samples_per_example: int = 60  # of one example,
    all_samples: int = 4000  # and of all classes
    pages: int = 60  # that it sees
    mistakes: int = 1200  # the other scorers' likeliest objects on those
    random: int = 400  # boxes there
    mining: config.BackboneConfig = MINING
    spared: float = -1.5  # an unlabelled object with these log odds from the others is no mistake,
    liked: float = -0.5  # nor is one with these from a stiff fit
    stiff_decay: float = 3e-3
    decay: float = 1e-4  # of the score's weights; more overfits less, and separates less
    of_matches: float = 0.3  # their weight, beside 1 for the mistakes
    regression_decay: float = 1e-3  # more moves boxes less


@dataclass(frozen=True)
class CnnConfig:
    """The CNN rescorer."""

    from_scratch: bool = True  # whether a class that has none may get one
    min_matches: int = 30  # that it needs; with fewer it learns them by heart
    min_photograph_matches: int = 5
    # On real pages. Synthetic clutter alone would teach it to tell synthetic from real.
    min_mistakes: int = 100
    steps_per_case: float = 0.4  # more still help a little, and take longer
    steps: tuple[int, int] = (600, 2400)  # the fewest and the most
    rate: float = 7e-3
    channels: tuple[int, ...] = (32, 64, 96)  # of each layer
    many_examples: int = 400  # from this many it is wide, and is trained by the example
    wide_channels: tuple[int, ...] = (32, 96, 192)
    steps_per_example: int = 6
    max_wide_steps: int = 8000
    # The share of the unlabelled instances that count as matches, round by round. More brings in
    # look-alikes, which then bring in others.
    pseudo_labelled: tuple[float, ...] = (0.35, 0.45, 0.5, 0.55)
    # Fine-tuning, for a class that has a CNN already. More forgets more of the first training.
    tuning_steps_per_case: float = 0.4
    tuning_steps: tuple[int, int] = (40, 1600)
    tuning_rate: float = 2.5e-3
    tuning_pseudo_labelled: tuple[float, ...] = (0.35, 0.45, 0.55, 0.6)
    # The nats that the longest fine-tuning takes off its log odds, which it leaves too bold.
    tuning_boldness: float = 3.0
    rehearsed: int = 10  # the examples of each class that are kept for that, at 3 kB each
    half_share: int = 25  # with this many matches it has half the weight, against the other scorers
    photograph_half_share: int = 60
    min_photograph_share: float = 0.35
    # Of cropped photographs, whose linear head has seen no real surroundings.
    min_cropped_share: float = 0.5
    max_share: float = 0.7
    # The sum of the weights on the CNN's log odds and on the other scorers'. It is over 1 since
    # their evidence is partly independent. Higher makes confidences more extreme.
    total_weight: float = 1.4


@dataclass(frozen=True)
class ScorerConfig:
    head: HeadConfig = field(default_factory=HeadConfig)
    self_training: SelfTrainingConfig = field(default_factory=SelfTrainingConfig)
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    thresholds: ThresholdConfig = field(default_factory=ThresholdConfig)
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    cnn: CnnConfig = field(default_factory=CnnConfig)
