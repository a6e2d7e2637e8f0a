"""What `net show` writes: all of a network's pictures, as one page or as one image."""

import base64
import io

import jinja2
import numpy as np
from PIL import Image
from torch import nn

from partwise.nn._chain import layer_chain
from partwise.nn._classifier import Classifier, count_parameters
from partwise.nn._layer import GaussianConv2d
from partwise.nn._pictures import WIDTH, filters_picture, reconstructions_picture

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ name }}</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: {{ width }}px; margin: 2em auto;
       padding: 0 1em; color: #222; background: #fff; overflow-wrap: anywhere }
img { display: block; max-width: 100%; margin: 1.5em 0 }
</style>
<h1>{{ name }}</h1>
<p>{{ "{:,}".format(parameters) }} parameters, for images of {{ shape[2] }} &times; {{ shape[1] }}
px in {{ "colour" if shape[0] == 3 else "grey" }}. Classes: {{ labels | join(", ") }}.</p>
<p>Red is positive and blue is negative. Each feature is scaled to its own largest value.
{% if components %}
A component is a dot at its mean and a circle of one standard deviation, fainter for a smaller
weight. A reconstruction follows a feature's components down to the pixels: its blobs ask for light
(red) and dark (blue), and its boundaries part the two.
{% else %}
The filters are dense, so there are no components to draw or to reconstruct from.
{% endif %}
</p>
{% for title, png in pictures.items() %}
<img alt="{{ title }}" src="data:image/png;base64,{{ png }}">
{% endfor %}
</html>
"""


def as_html(network: Classifier, name: str) -> bytes:
    """A page that needs no other file."""
    parameters, components = count_parameters(network)
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(_PAGE)
    encoded = {title: base64.b64encode(png).decode() for title, png in _pictures(network).items()}
    text = page.render(
        name=name,
        width=WIDTH,
        parameters=parameters,
        components=components,
        shape=network.input_shape,
        labels=network.labels,
        pictures=encoded,
    )
    return text.encode(errors="replace")


def as_png(network: Classifier) -> bytes:
    parts = [Image.open(io.BytesIO(png)).convert("RGB") for png in _pictures(network).values()]
    file = io.BytesIO()
    Image.fromarray(np.vstack([np.asarray(part) for part in parts])).save(file, "PNG")
    return file.getvalue()


def _pictures(network: Classifier) -> dict[str, bytes]:
    pictures, all_gaussian = {}, True
    layers = [layer for layer in network if isinstance(layer, GaussianConv2d | nn.Conv2d)]
    for number, layer in enumerate(layers):
        title = "Layer {}: filters of {} x {}".format(number, *layer.kernel_size)
        if isinstance(layer, GaussianConv2d):
            title += f", with {int(layer.weight.count_nonzero()):,} components"
        else:
            all_gaussian = False
        pictures[title] = filters_picture(layer, title)
        if all_gaussian:
            chain = layer_chain(network, number)
            title = "Layer {}: mean reconstructions, over {} x {} px".format(number, *chain.field)
            pictures[title] = reconstructions_picture(chain, title)
    return pictures
