"""What a build trains: the caller's `model`, as an estimator and as a recipe that the database can keep."""

import json
from typing import TYPE_CHECKING, Any

from ...errors import InputError
from ...model.encoder import Encoder
from ..catalog.definition import Definition

if TYPE_CHECKING:
    from ...learn.links import Links

# {"method": ..., "parameters": ...}. Parameters of None stand for the defaults of an index.
Recipe = dict[str, Any]


def trained(model: Any) -> Encoder | None:
    """The encoder of a model that needs no training."""
    if isinstance(model, Encoder | None):
        return model
    if not isinstance(model, str | dict) and not hasattr(model, "takes_pairs"):
        raise InputError(f"model must be one of our estimators, a loaded model or a method's name, not {model!r}.")
    return getattr(model, "encoder_", None)


def declared(model: Any, n_bits: int | None) -> tuple[Recipe | None, int | None]:
    """The recipe and the width that `create_index`'s arguments ask for."""
    if encoder := trained(model):
        if n_bits not in (None, encoder.n_bits):
            raise InputError(f"n_bits is {n_bits}, but the codes have {encoder.n_bits} bits.")
        return None, encoder.n_bits
    if model is None:
        return None, n_bits
    if isinstance(model, str):
        _method(model)
        return {"method": model, "parameters": None}, n_bits
    from ...learn import METHODS

    name = next((name for name, method in METHODS.items() if type(model) is method), None)
    return (name and _recipe(name, model)) or None, model.n_bits if n_bits is None else n_bits


def fit(
    definition: Definition,
    model: Any,
    n_bits: int | None,
    X: Any,
    y: Any,
    scopes: list[Any],
    links: "Links | None" = None,
) -> tuple[Encoder, Recipe]:
    """Train `model`: a method's name, a recipe, an estimator, or None for the default. Labels belong to their scope."""
    from sklearn.base import clone

    if isinstance(model, dict) and model["parameters"] is None:
        model = model["method"]
    if model is None or isinstance(model, str):
        estimator = _method(model or "dvcsh")(n_bits=definition.default_bits, random_state=0)
        if "normalize" in estimator.get_params():
            # An inner product ranks alike at any length of the query.
            estimator.set_params(normalize=definition.metric != "l2")
    else:
        estimator = _method(model["method"])(**model["parameters"]) if isinstance(model, dict) else clone(model)
    if n_bits is not None:
        estimator.set_params(n_bits=n_bits)
    if estimator.unlabelled is not None:
        estimator.set_params(unlabelled=str(estimator.unlabelled))  # labels are read as text
    if y and len(set(scopes)) > 1:
        y = _classes(X, y, scopes, estimator.unlabelled)
    encoder = estimator.fit(X, y, **(links.as_arguments() if links else {})).encoder_
    return encoder, _recipe(encoder.method, estimator)


def require_pairs_taken(method: str) -> None:
    from ...learn import METHODS

    if not _method(method).takes_pairs:
        able = ", ".join(name for name, other in METHODS.items() if other.takes_pairs)
        raise InputError(f"Method {method!r} cannot learn from pairs.", hint=f"These can: {able}.")


def _classes(X: Any, y: list[Any], scopes: list[Any], unlabelled: str | None) -> list[Any]:
    """`y` again, with one name for each class of all the scopes."""
    from ...learn.scopes import classes_across

    has_sets = any(isinstance(label, frozenset) for label in y)
    sets = [set((label or ()) if has_sets else [label]) - {None, unlabelled} for label in y]
    names = [[f"class {number}" for number in own] for own in classes_across(X, sets, scopes)]
    return [None if not own else frozenset(own) if has_sets else own[0] for own in names]


def _method(name: str) -> Any:
    from ...learn import METHODS

    if name not in METHODS:
        raise InputError(f"There is no method {name!r}.", hint=f"The methods are {', '.join(METHODS)}.")
    return METHODS[name]


def _recipe(method: str, estimator: Any) -> Recipe:
    # A parameter that JSON cannot hold, such as a random generator, is left to its default next time.
    plain = json.loads(json.dumps(estimator.get_params(deep=False), default=lambda _: {}))
    return {"method": method, "parameters": {name: setting for name, setting in plain.items() if setting != {}}}
