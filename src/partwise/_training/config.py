"""The tuned values of training, stage by stage."""

from dataclasses import dataclass, field

from partwise._training.data.config import AugmentConfig, DataConfig
from partwise._training.scorers.config import ScorerConfig
from partwise._training.templates.config import TemplateConfig


@dataclass(frozen=True)
class TrainConfig:
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    data: DataConfig = field(default_factory=DataConfig)
    templates: TemplateConfig = field(default_factory=TemplateConfig)
    scorers: ScorerConfig = field(default_factory=ScorerConfig)
    # A class is rigid if the outline of one of its examples usually fits another with these log
    # odds. Lower trains fewer classes, and leaves more handwriting to a scorer that suits print.
    rigid_odds: float = 4.0
    # Classes that are trained together. More share their work, and take more memory.
    lot: int = 100
