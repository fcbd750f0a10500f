"""The files in model-metadata/: what they say of the models, and a draft of the ensemble's own."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from hedgecast.errors import InputError
from hedgecast.messages import Message, gist, safe
from hedgecast.tables.hub.config import Config, read_json

HUB_ENSEMBLE, DESIGNATED = "ensemble_of_hub_models", "designated_model"
_USUALLY_REQUIRED = ("team_name", "model_contributors", "license")


def path_of(root: Path, model: str) -> Path:
    """A model's metadata file under either of its extensions, or the path that a new one gets."""
    paths = [root / "model-metadata" / f"{model}.{extension}" for extension in ("yml", "yaml")]
    return next(filter(Path.exists, paths), paths[0])


def read(root: Path, models: list[str]) -> tuple[dict[str, dict[str, Any]], list[Message]]:
    """The fields of each model that has a metadata file, and a warning for each file that cannot be read."""
    found, warnings = {}, []
    for model in models:
        if (path := path_of(root, model)).exists():
            try:
                found[model] = dict(yaml.safe_load(path.read_bytes()))
            except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
                text = (
                    f"{path} cannot be read as YAML fields: {gist(error)}. Correct it; until then, "
                    f"{model} counts as a model with no metadata."
                )
                warnings.append(Message("hub-metadata-unreadable", text))
    return found, warnings


def draft(config: Config, model_id: str, rule: str) -> str:
    """The ensemble's metadata as YAML. A required field that only its team can fill in is left empty."""
    from hedgecast import __version__

    schema: dict[str, Any] = {}
    with suppress(InputError):  # Without the hub's schema, the draft has the usual fields.
        schema = read_json(config.root / "hub-config" / "model-metadata-schema.json")
    team, _, model = model_id.partition("-")
    known = {
        "team_abbr": team,
        "model_abbr": model,
        "model_name": f"{model_id} online ensemble",
        "model_version": __version__,
        "data_inputs": "The forecasts of the hub's other models, and the hub's target data.",
        "methods": "A combination of the hub's models, made by hedgecast from the data known in each round.",
        "methods_long": (
            f"hedgecast {__version__} with the rule {rule}. Each target and output type is combined on its own. "
            "A round uses only the versions of the target data that were out before its deadline. Samples are "
            "whole trajectories, drawn from the models in proportion to their weights."
        ),
        "ensemble_of_models": True,
        HUB_ENSEMBLE: True,
        DESIGNATED: False,
    }
    declared: dict[str, Any] = schema.get("properties") or dict.fromkeys(known)
    if "model_id" in declared and "model_abbr" not in declared:
        known["model_id"] = model_id
    fields = {name: value for name, value in known.items() if name in declared}
    lines = ["# A draft. Check it, and fill in the empty fields, before you submit it.\n"]
    lines.append(yaml.safe_dump(fields, sort_keys=False, width=110))
    for name in schema.get("required", _USUALLY_REQUIRED):
        if name not in fields:
            about = declared.get(name) or {}
            hint = ", ".join(map(str, about.get("enum") or ())) or about.get("description") or "to fill in"
            lines.append(yaml.safe_dump({name: None}).removesuffix("null\n") + f" # {safe(hint)}\n")
    return "".join(lines)
