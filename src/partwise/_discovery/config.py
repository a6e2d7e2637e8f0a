"""The options of discovery, and the tuned values that an experiment would vary.

*Lift* is how many times as often something occurs as it would by chance. *Similarity* is a cosine
(`matching.py`), and *separation* is how well instances are told from near misses (`reranking.py`).
"""

from dataclasses import KW_ONLY, dataclass

from partwise._model.edges import Edges

# The fewest occurrences that count as repetition, for a part, a shape or a class. It is not an
# option, since the held-out statistics need about this many.
MIN_INSTANCES = 4


@dataclass(frozen=True)
class DiscoveryConfig:
    """The first five fields are the user's, and `partwise.discover` describes them."""

    classes: int
    size: float | None
    seed: int
    either_polarity: bool
    edges: Edges | None
    _: KW_ONLY

    # The cells in the sample. More find rarer shapes, and take more time and memory.
    max_sample_cells: int = 12_000_000
    # The pages in the sample. This is the limit that a pile of small images reaches first.
    max_sample_pages: int = 3000

    # The sizes of the dictionaries of levels 1 and 2. Larger ones fit better, and search slower.
    max_blocks: tuple[int, int] = (256, 400)
    # The lift that makes a block of 2 x 2 neighbours a part. Lower lets in texture and noise.
    min_block_lift: float = 3.0
    # The size of each higher dictionary. Larger ones seed more shapes, and take longer.
    max_pairs: int = 200
    # The lift that makes a pair a part. Lower lets in chance neighbours.
    min_pair_lift: float = 6.0
    # The share of its rarer child's detections in a pair. Lower joins neighbours in a text or grid.
    min_pair_support: float = 0.15

    # The shapes that enter each round of completion. More find rarer ones, and take longer.
    shapes_per_round: tuple[int, ...] = (450, 140, 90)
    # An instance's similarity, as a share of the best matches'. Lower adds look-alikes to the mean.
    instance_similarity_ratio: float = 0.7
    # The same for its score after re-ranking. Lower gives more instances, and more false ones.
    instance_score_ratio: float = 0.42
    # The median similarity of a shape's instances to their mean. Lower lets in chance texture.
    min_similarity: float = 0.25
    # The cells along a shape's longer side. Lower lets in specks and single blocks.
    min_shape_cells: int = 10

    # Instances of two shapes coincide above this IoU. Lower merges shapes that only touch.
    duplicate_iou: float = 0.3
    # A shape is a duplicate if over this share of its instances coincide with better shapes'.
    # Higher leaves two classes of one thing, each trained against the other's instances.
    duplicate_share: float = 0.25
    # It is also one if its mean has this cosine with a better one's. Lower merges look-alikes.
    duplicate_cosine: float = 0.85
    # A shape is dropped if this share of its instances lie in larger shapes. Lower loses those
    # that are both a symbol and a part of one.
    contained_share: float = 0.7
    # A shape is a group if smaller ones cover this share of it. Lower breaks up compound symbols.
    group_coverage: float = 0.55

    # From this separation all of a shape's instances may be labelled, and the rest of its pages be
    # background. Lower trains against missed instances.
    exhaustive_separation: float = 0.88
    # The most examples of such a class. More cover more variation, and train slower.
    max_examples: int = 140
    # The examples of any other class. More cover more variation, and more of them are wrong.
    examples: int = 40
    # Those come from this share of its instances, best first. Higher is more varied, and noisier.
    example_share: float = 0.8
    # The templates of a class. Few will do, as its examples are more alike than a user's.
    templates: int = 3
    # The sizes that a class is sought at in drawings. Wider is slower, with more false matches.
    drawing_scales: tuple[float, float] = (0.85, 1.18)
    # The same in photographs, whose subjects are nearer and further.
    photograph_scales: tuple[float, float] = (0.7, 1.4)
    # Rounds of self-training on photographs. Each brings in more sizes, and costs one training.
    self_training_rounds: int = 2
