"""The tuned values of training, stage by stage."""

from dataclasses import dataclass, field

from partwise._training.data.config import AugmentConfig, DataConfig
from partwise._training.templates.config import TemplateConfig


@dataclass(frozen=True)
class TrainConfig:
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    data: DataConfig = field(default_factory=DataConfig)
    templates: TemplateConfig = field(default_factory=TemplateConfig)
