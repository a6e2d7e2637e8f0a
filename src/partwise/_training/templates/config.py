"""The tuned values of learning leaves, parts and templates."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class LeafConfig:
    """The leaf dictionary: whitened patches, clustered by spherical k-means."""

    count: int = 128  # a multiple of LEAF_BLOCK; more describe finer shapes, and search slower
    depth: int = 48  # principal components kept; the evidence costs time in proportion
    shrinkage: float = 0.3  # of the mean variance, added to each; less amplifies noise
    softening: float = 0.3  # of the median patch's length; more silences faint patches
    chance: int = 24  # taken off each leaf's evidence; more penalises poor matches
    iterations: int = 12  # of k-means; more fit closer, and take longer
    samples: int = 240  # augmented samples whose patches are clustered; more take longer
    patches_per_window: int = 3000  # of background, for the whitening; more take longer


@dataclass(frozen=True)
class PosedConfig:
    """Posed templates: one example at one angle and size, with no training."""

    sharing_loss: tuple[float, float] = (45.0, 10.0)  # as TemplateConfig's, for a single template
    # Added to that for each doubling of the templates' count. More keeps the dictionaries smaller.
    sharing_loss_growth: tuple[float, float] = (6.0, 10.0)
    first_batch: int = 2500  # templates that may add parts; the rest reuse them, which is quicker
    spread: float = 0.5  # of new parts, in lattice steps; more tolerates distortion, and clutter
    min_visible: tuple[float, float, float] = (1.0, 1.0, 0.6)  # as TemplateConfig's
    miss_cost: float = 1.0  # nats for each hidden leaf; less loosens the index's bound
    threshold: float = 0.5  # from blank paper's evidence (0) to the example's (1); less finds more
    # Likewise where ink is compared, by the class's `freehand`: print rejects clutter more surely.
    ink_thresholds: tuple[tuple[float, float], tuple[float, float]] = ((0, 10), (0.35, 0.1))
    baseline_share: float = 0.03  # the top share of clutter positions averaged; less is noisier


@dataclass(frozen=True)
class JointConfig:
    """Joint training by gradient descent. `steps_per_example=0` turns it off."""

    steps_per_example: float = 2.0  # more fit closer, and take longer
    max_steps: int = 110  # for one mosaic's worth of classes; grows with the root of their count
    uncounted_examples: int = 3  # of each class, earn no steps: training on so few overfits
    classes_per_mosaic: int = 8  # more compete with each other, and make a step slower
    samples_per_class: int = 8  # in a mosaic; more steady the gradient, and make a step slower
    backgrounds_per_mosaic: int = 5  # more give harder negatives, and make a step slower
    reuse: int = 6  # mosaics that a tile appears in; more saves rendering, and overfits
    calibration_mosaics: int = 6  # that scores are measured on; more steady the thresholds
    generative_weight: float = 0.3  # for a nat a leaf; more keeps the parts nearer the examples
    temperature: float = 0.4  # in standard deviations of a class's scores; more softens the ranks
    rank_offset: float = 3.0  # negatives above a sample that cost little; more favours hard samples
    localisation_weight: float = 1.0  # more favours good boxes over good ranks
    hard_negatives: int = 48  # peaks parsed for each class in a mosaic; more take longer
    # A peak above this quantile of the samples may be an unlabelled instance, and is no negative.
    unlabelled_quantile: float = 0.25
    # This quantile of the samples keeps its margin over the threshold. Lower proposes more.
    weak_quantile: float = 0.1
    max_components: int = 3  # by aspect ratio, for a class; more give better boxes, more proposals
    component_variance: float = 0.045  # of the log sides, above which a class is split into them
    # Adam's first learning rates. More learns faster and less steadily; zero freezes a parameter.
    filter_rate: float = 0.1
    spread_rate: float = 0.02
    offset_rate: float = 0.02
    miss_rate: float = 0.03
    bias_rate: float = 0.02
    gain_rate: float = 0.005


@dataclass(frozen=True)
class TemplateConfig:
    """Trained templates. `min_visible=(1, 1, 1)` turns off the rule for misses."""

    per_class: int = 10  # examples that become templates; more cover more shapes, and search slower
    own_weight: float = 0.3  # of an example against its class's mean; more is more specific
    mean_examples: int = 20  # that the class's mean is taken over; more take longer
    # Evidence that a site may lose to a shared part, at levels 1 and 2. More makes fewer parts.
    sharing_loss: tuple[float, float] = (45.0, 100.0)
    # The share of its children that a part needs, by level. Less finds covered objects and clutter.
    min_visible: tuple[float, float, float] = (1.0, 0.75, 0.6)
    miss_cost_drawings: float = 0.1  # nats for each hidden leaf; over 0.4, little is ever hidden
    miss_cost_photographs: float = 0.7  # higher, since their clutter gains most from cheap misses
    trials: int = 3  # augmented samples that each template is parsed on; more take longer
    spreads: tuple[float, ...] = (0.35, 0.5, 0.7)  # in lattice steps; wider ones let clutter match
    spread_prior: int = 30  # pseudo-counts; more pulls a part's spread towards its level's
    proposed_drawings: float = 0.012  # share of background positions; more finds more, slower
    proposed_photographs: float = 0.05  # higher, since none of their positions are blank paper
    min_threshold: float = 0.15  # from background's evidence (0) to an example's (1); bounds time
    max_threshold: float = 0.6  # on the same scale; bounds the instances that are missed
    # The least evidence, for each leaf, between those two. Examples of mixed angles or proportions
    # may fit a template no better than blank paper does, and less then inflates its strengths.
    least_span: float = 4.0
    leaves: LeafConfig = field(default_factory=LeafConfig)
    posed: PosedConfig = field(default_factory=PosedConfig)
    joint: JointConfig = field(default_factory=JointConfig)
