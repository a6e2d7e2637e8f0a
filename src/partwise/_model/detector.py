"""Everything that learning produces: leaves, shared parts, templates and their classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require
from partwise._model.classes import ClassModel
from partwise._model.cnn import Cnn
from partwise._model.discovery import BLOCK_LEVELS, Discovery
from partwise._model.dpi import commonest
from partwise._model.edges import Edges
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import Leaves
from partwise._model.patterns import PITCH, STEP
from partwise._model.poses import Ranges
from partwise._model.templates import LaterTemplates, Templates, TemplateSet


@dataclass(frozen=True, eq=False)
class Detector:
    leaves: Leaves | Edges
    template_set: TemplateSet | LaterTemplates
    classes: tuple[ClassModel, ...]
    ranges: Ranges  # searched by default, for the classes that have none of their own
    discovery: Discovery | None = None  # its blocks are the first of the hierarchy's
    cnns: tuple[Cnn, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.template_set, TemplateSet):  # a later one never comes from a file
            require(len(self.leaves) == self.hierarchy.leaves, "the counts of leaves differ")
            require(self.hierarchy.fits(np.int16, 128), "an object has too many leaves")
            self._check_templates()
            self._check_discovery()
            if self.templates.posed.any():
                self._check_posed()
        self._check_heads()

    @property
    def hierarchy(self) -> Hierarchy:
        return self.template_set.made.hierarchy

    @property
    def templates(self) -> Templates:
        return self.template_set.made.templates

    @property
    def signed(self) -> bool:
        """Whether dark on light differs from light on dark."""
        return isinstance(self.leaves, Leaves) and self.leaves.signed

    @property
    def dpi(self) -> float | None:
        """The resolution that its parts are sought at: that of most classes."""
        return commonest(each.dpi for each in self.classes)

    @cached_property
    def sees_color(self) -> bool:
        """Whether colour counts for any class."""
        return any(each.calibration.color or each.backbone_head for each in self.classes)

    @property
    def rigid(self) -> NDArray[np.bool_]:
        """For each class."""
        return np.array([each.rigid for each in self.classes])

    @property
    def trained_mirrored(self) -> NDArray[np.bool_]:
        """For each class, whether it was trained on mirror images too."""
        labels = self.templates.label[self.templates.mirrored & ~self.templates.posed]
        return np.isin(np.arange(len(self.classes)), labels) & ~self.rigid

    def _check_templates(self) -> None:
        templates, label = self.templates, self.templates.label
        require(len(templates) == self.hierarchy.sizes[-1], "the counts of templates differ")
        every = np.arange(len(self.classes))
        require(np.array_equal(np.unique(label), every), "templates and classes do not match")
        require(np.diff(label) >= 0, "templates are not in the order of their classes")
        trained = np.isin(every, label[~templates.posed & ~templates.mirrored])
        require(trained | self.rigid, "a deformable class has no trained template")
        counts = np.array([len(each.sought) for each in self.classes])[label]
        known = (templates.exemplar >= 0) & (templates.exemplar < counts)
        require(known, "a template is of an unknown example")

    def _check_discovery(self) -> None:
        sizes = self.discovery.hierarchy.sizes if self.discovery else []
        if sizes:
            own = self.hierarchy.sizes[:-1]
            require(len(own) == BLOCK_LEVELS + 1, "discovered classes are not made of blocks")
            require(np.less_equal(sizes[: len(own)], own), "discovered parts are missing")
        for census in (each.census for each in self.classes if each.census):
            known = census.level < len(sizes) and census.part < sizes[census.level]
            require(known, "a class grew from an unknown part")

    def _check_heads(self) -> None:
        for linear in (each.linear_head for each in self.classes if each.linear_head):
            fits = linear.weights.shape[-1] == len(self.leaves)
            require(fits, "a linear head is for other leaves")
        for head in (each.cnn_head for each in self.classes if each.cnn_head):
            require(0 <= head.cnn < len(self.cnns), "a CNN head has no CNN")
            fits = head.weights.shape[1] == self.cnns[head.cnn].depth
            require(fits, "a CNN head is for another CNN")

    def _check_posed(self) -> None:
        hierarchy, patterns = self.hierarchy, self.templates.patterns
        plain = [len(each.prior) == len(each) and not each.prior.any() for each in hierarchy.levels]
        require(len(plain) > 1 and all(plain), "posed templates need parts of one alternative")
        require(hierarchy.steps[-1] == STEP, f"posed templates need roots {STEP} cells apart")
        margins = hierarchy.confined.margins.repeat(np.diff(patterns.first), axis=0)
        inside = PITCH * np.abs(patterns.site.astype(int)) <= margins
        require(inside, "a pattern leaves its template")
