"""Which of a hub's models are combined, by the options and by what model-metadata/ says of them."""

from dataclasses import dataclass

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message, listed
from hedgecast.tables.hub import metadata
from hedgecast.tables.hub.config import Config
from hedgecast.tables.hub.metadata import DESIGNATED, HUB_ENSEMBLE
from hedgecast.tables.options import Options, names
from hedgecast.tables.vocabulary import COMBINED, find

ALL_DESIGNATED = "designated"  # a word for --experts; it cannot be a model id, which has a hyphen


@dataclass(frozen=True)
class Roster:
    experts: list[str]
    own: list[str]  # hedgecast's own earlier output, which is never an expert
    ensembles: list[str]  # left out, because they are made from the hub's other models
    reference: str | None
    baseline: str | None
    issued: str | None  # the ensemble itself, if its earlier files count toward a promise
    notes: list[Message]
    warnings: list[Message]

    @classmethod
    def of(
        cls, everyone: list[str], config: Config, options: Options, model_id: str, resumed: bool
    ) -> "Roster":
        """`resumed` says that the ensemble is written into this hub, where its earlier files stand."""
        folder = config.model_output
        own = [name for name in everyone if name == model_id or name.startswith(f"{COMBINED}-")]
        stated, warnings = metadata.read(config.root, [name for name in everyone if name not in own])

        def stating(field: str, answer: bool) -> list[str]:
            return [name for name in everyone if stated.get(name, {}).get(field) is answer]

        def named(given: list[str], option: str) -> set[str]:
            return {find(name, everyone, option, f"the models in {folder}") for name in given}

        asked = names(options.experts)
        wanted = named([name for name in asked if name != ALL_DESIGNATED], "--experts")
        if mine := sorted(wanted.intersection(own)):
            raise SettingError(
                f"--experts names {listed(mine)}, which is the ensemble itself. Take it off the list."
            )
        out = {*own, *named(names(options.ignore), "--ignore")}
        eligible = stating(DESIGNATED, True) if ALL_DESIGNATED in asked else [] if asked else everyone
        ensembles = [name for name in stating(HUB_ENSEMBLE, True) if name not in out | wanted]
        experts = sorted({*eligible, *wanted} - {*out, *ensembles})
        if not experts:
            cure = "Put files there as MODEL/ROUND-MODEL.csv."
            if everyone:
                cure = f"Check --experts and --ignore, and {HUB_ENSEMBLE} and {DESIGNATED} in model-metadata."
            raise InputError(f"There is no model to combine in {folder}. {cure}")

        notes = []
        if left_out := [name for name in ensembles if name in eligible]:
            text = (
                f"Not combined, because model-metadata says that they are made from the hub's other models: "
                f"{listed(left_out)}. To use one all the same, list it in --experts."
            )
            notes.append(Message("hub-ensembles-left-out", text))
        guessed = [name for name in experts if name.lower().endswith(("-ensemble", "-hubensemble"))]
        if guessed and not asked and not any(HUB_ENSEMBLE in fields for fields in stated.values()):
            text = f"If {listed(guessed)} is made from the other models, leave it out with --ignore."
            notes.append(Message("hub-ensembles-unknown", text))
        if undesignated := [name for name in stating(DESIGNATED, False) if name in {*experts} - wanted]:
            text = (
                f"Combined, though their teams have not designated them for a hub's ensemble: "
                f"{listed(undesignated)}. To leave them out, pass --experts {ALL_DESIGNATED}."
            )
            notes.append(Message("hub-models-not-designated", text))
        baselines = (name for name in sorted(everyone, key=len) if name.lower().endswith("baseline"))
        reference = None if options.reference is None else named([options.reference], "--reference").pop()
        baseline = (
            next(baselines, None)
            if options.baseline is None
            else named([options.baseline], "--baseline").pop()
        )
        issued = model_id if resumed and model_id in own and options.never_worse_than is not None else None
        return cls(experts, own, ensembles, reference, baseline, issued, notes, warnings)

    @property
    def rivals(self) -> list[str]:
        """The models that are scored beside the ensemble, but not combined."""
        compared = {*self.ensembles, self.reference, self.baseline, self.issued} - {*self.experts}
        return sorted(filter(None, compared))
