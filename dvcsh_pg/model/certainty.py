"""How well the classifier of a model knows a vector. Codes cannot tell, since they are made of its probabilities."""

from ..vectors import Floats
from .encoder import Encoder

# The inputs and the rank of the weights of the default learner's first layers.
_CLASSIFIER = [((0,), 0), ((1,), 2), ((2,), 2)]


def has_classifier(encoder: Encoder) -> bool:
    layers = encoder.layers[:3]
    return (
        [(layer.inputs, 0 if layer.weights is None else layer.weights.ndim) for layer in layers] == _CLASSIFIER
        and all(layer.kind == "plain" for layer in layers)
        and (layers[1].activation, layers[1].unit) == ("relu", False)
        and layers[2].activation in ("open_exp", "shifted_exp", "sigmoid")
    )


def top_logit(encoder: Encoder, vectors: Floats) -> Floats:
    """The largest logit of a vector, or of each row, as SQL's top_logit. It is low for an unknown class."""
    first, hidden, classes = encoder.layers[:3]
    assert classes.weights is not None and classes.bias is not None
    logits: Floats = hidden([vectors, first([vectors])]) @ classes.weights.T + classes.bias
    return logits.max(axis=-1)
