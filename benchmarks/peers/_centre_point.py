"""A centre-point detector (Zhou et al., 2019), fine-tuned from an ImageNet ResNet-18.

It is the network up to its third stage, with a map at a stride of 8 px for each class's centres,
and four for the box. It learns from randomly turned crops, and searches at three sizes. Unlabelled
instances in a crop count as background, as they would for a user who had not labelled them.
"""

import math

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from ._protocol import Detections, Training
from ._ranking import peaks, rank

WEIGHTS = "timm/resnet18.a1_in1k"
STRIDE = 8
CROP = 128
STEPS = 500
BATCH = 16
RATE = 1e-3
# Objects are learned at sizes in this range, in pixels, and an image is searched at these zooms.
SIZES = 24, 96
ZOOMS = 1, 0.5, 0.25
# The share of the crops that are anywhere on a page, and not at an example.
ANYWHERE = 0.3
MEAN, DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = (
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.conv2, self.bn2 = (
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut[: 2 * (stride > 1)])

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        return (change + self.downsample(maps)).relu_()


class _Network(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(_Block(inputs, outputs), _Block(outputs, outputs))
            for inputs, outputs in ((64, 64), (64, 128), (128, 256))
        )
        self.load_state_dict(load_file(hf_hub_download(WEIGHTS, "model.safetensors")), strict=False)
        self.lateral, self.top = nn.Conv2d(128, 96, 1), nn.Conv2d(256, 96, 1)
        mixing = nn.Conv2d(96, 96, 3, padding=1), nn.BatchNorm2d(96), nn.ReLU()
        self.head = nn.Sequential(*mixing, nn.Conv2d(96, classes + 4, 1))
        self.head[-1].bias.data[:classes] = -4

    def forward(self, pictures: np.ndarray) -> torch.Tensor:
        maps = torch.from_numpy((pictures - MEAN) / DEVIATION).permute(0, 3, 1, 2)
        second = self.layer2(
            self.layer1(functional.max_pool2d(self.bn1(self.conv1(maps)).relu_(), 3, 2, 1))
        )
        third = functional.interpolate(
            self.top(self.layer3(second)), second.shape[2:], mode="bilinear"
        )
        return self.head(self.lateral(second) + third)


class CentrePoint:
    """Its images are red, green and blue."""

    name = "ResNet-18, fine-tuned"

    def fit(self, training: Training) -> None:
        torch.manual_seed(0)
        rng, self._labels = (
            np.random.default_rng(0),
            sorted({e for own in training.labels for e in own}),
        )
        self._network = _Network(len(self._labels)).to(memory_format=torch.channels_last)
        optimiser = torch.optim.AdamW(self._network.parameters(), RATE)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, STEPS, pct_start=0.1)
        examples = [(n, k) for n, own in enumerate(training.labels) for k in range(len(own))]
        for _ in range(STEPS):
            made = [
                self._crop(training, *examples[n], rng)
                for n in rng.integers(len(examples), size=BATCH)
            ]
            crops, *targets = map(np.array, zip(*made, strict=True))
            optimiser.zero_grad()
            _loss(self._network(crops), *map(torch.from_numpy, targets)).backward()
            optimiser.step()
            schedule.step()
        self._network.eval()

    @torch.inference_mode()
    def detect(self, image: np.ndarray) -> Detections:
        found = []
        for zoom in ZOOMS:
            seen = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            maps = self._network(seen[None])[0].contiguous()
            for label, heat in zip(self._labels, maps.sigmoid().numpy(), strict=False):
                places, scores = peaks(heat, 0.02)
                moves = maps[-4:].numpy()[:, places[:, 1], places[:, 0]].T
                centres, halves = (
                    STRIDE * (places + 0.5 + moves[:, :2]),
                    SIZES[0] * np.exp(moves[:, 2:]),
                )
                found.append(
                    (np.hstack([centres - halves, centres + halves]) / zoom, scores, label)
                )
        return rank(found, 0.4)

    def _crop(
        self, training: Training, page: int, box: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """A picture, the heat of its centres, and the moves to its boxes."""
        image, boxes = training.images[page], training.boxes[page]
        centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        size = math.sqrt(sides[box].prod())
        zoom = min(math.exp(rng.uniform(*np.log(SIZES))) / size, 1.6)
        middle = centres[box] + rng.uniform(-0.3, 0.3, 2) * CROP / zoom
        middle = rng.uniform(0, image.shape[1::-1]) if rng.random() < ANYWHERE else middle
        # Mostly by quarter turns, at which a box is still tight.
        angle = 90 * rng.integers(4) + rng.uniform(-45, 45) * (rng.random() < 0.5)
        linear = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2] * (rng.choice([-1, 1]), 1)
        matrix = np.column_stack([linear, CROP / 2 - linear @ middle])
        source = cv2.blur(image, (round(1 / zoom),) * 2) if zoom < 0.6 else image
        crop = cv2.warpAffine(source, matrix, (CROP, CROP), borderMode=cv2.BORDER_CONSTANT)
        crop = (crop * np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.05, 3))).clip(0, 255)

        y, x = np.indices((CROP // STRIDE,) * 2) + 0.5
        heat, moves = (
            np.zeros((len(self._labels), *y.shape), np.float32),
            np.zeros((4, *y.shape), np.float32),
        )
        for centre, own, label in zip(centres, sides, training.labels[page], strict=True):
            # The box around the ellipse inside the old one.
            centre, own = matrix @ (*centre, 1) / STRIDE, np.hypot(*(linear * own).T)
            spread = np.maximum(own / STRIDE / 6, 0.6)
            bump = np.exp(
                -(((x - centre[0]) / spread[0]) ** 2 + ((y - centre[1]) / spread[1]) ** 2) / 2
            )
            bump[(abs(x - centre[0]) <= 0.5) & (abs(y - centre[1]) <= 0.5)] = 1
            nearest = bump > heat.max(axis=0)
            moves[:2, nearest] = centre[0] - x[nearest], centre[1] - y[nearest]
            moves[2:, nearest] = np.log(own / 2 / SIZES[0])[:, None]
            np.maximum(
                own_heat := heat[self._labels.index(label)], bump, out=own_heat, casting="unsafe"
            )
        return crop.astype(np.float32), heat, moves


def _loss(maps: torch.Tensor, heat: torch.Tensor, moves: torch.Tensor) -> torch.Tensor:
    """The focal loss of the centres, and the absolute error of the boxes near them."""
    odds, centre, near = maps[:, :-4], heat == 1, heat.amax(1, keepdim=True) ** 2
    missed = -functional.logsigmoid(odds) * (-odds).sigmoid() ** 2
    false = -functional.logsigmoid(-odds) * odds.sigmoid() ** 2 * (1 - heat) ** 4
    errors = ((maps[:, -4:] - moves).abs() * near).sum() / (near.sum() + 1)
    return torch.where(centre, missed, false).sum() / (centre.sum() + 1) + errors
