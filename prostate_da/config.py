"""A run's settings, from a YAML file or a mapping, checked before any work."""

import re
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, ValidationError, field_validator

from prostate_da.adaptation.settings import Count, FitSettings, Matching
from prostate_da.errors import Finding, InputError, located, raise_errors
from prostate_da.features.recipe import FeatureRecipe

SPACING_RANGE_MM = (0.2, 5.0)
_PAPER_FILE = Path(__file__).with_name("paper.yaml")
_REMOVED = "atlas", "features.excess", "features.correct_bias"


def _unquoted(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _as_list(value: Any) -> Any:
    """`t2, adc` and a lone number are lists as people type them."""
    if isinstance(value, str):
        value = value.replace(",", " ").replace(";", " ").split()
    if isinstance(value, list):
        return [_unquoted(each) for each in value]
    return [value] if isinstance(value, int) else value


class Settings(FitSettings):
    """docs/settings.md explains each."""

    sequences: Annotated[tuple[str, ...] | None, BeforeValidator(_as_list)] = None
    lesion_labels: Annotated[tuple[Count, ...], BeforeValidator(_as_list)] = ()
    zone_names: dict[int, str] = {}  # noqa: RUF012 (pydantic copies it)
    features: FeatureRecipe = FeatureRecipe()
    comparisons: bool = True

    @field_validator("features", "matching", "zone_names", mode="before")
    @classmethod
    def _blank_section(cls, section: Any) -> Any:
        """A heading whose lines are all commented out."""
        return {} if section is None else section

    @field_validator("k", mode="before")
    @classmethod
    def _quoted_count(cls, k: Any) -> Any:
        return _unquoted(k)

    @field_validator("sequences")
    @classmethod
    def _lower_case(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return tuple(name.lower() for name in names) if names else None

    @field_validator("features")
    @classmethod
    def _plausible_spacing(cls, recipe: FeatureRecipe) -> FeatureRecipe:
        if not SPACING_RANGE_MM[0] <= recipe.spacing_mm <= SPACING_RANGE_MM[1]:
            raise ValueError("spacing_mm should be from {} to {}".format(*SPACING_RANGE_MM))
        return recipe

    @property
    def storage_key(self) -> str:
        """Settings that share it store the same exams and labels."""
        return self.model_dump_json(include={"sequences", "lesion_labels", "features"})

    @property
    def ranking_key(self) -> str:
        """Settings that share it draw and scale the same samples, and so rank them alike."""
        drawn_by = {"seed", "matching", "robust_scaling", "training_voxels", "cancer_share"}
        scaled_by = self.adaptation if self.adaptation in ("auto", "none", "combat") else "scaling"
        return self.storage_key + self.model_dump_json(include=drawn_by) + scaled_by


Config = str | Path | Mapping[str, Any] | Settings | None


def load_settings(config: Config) -> Settings:
    if isinstance(config, Settings):
        return config
    if config is None or isinstance(config, Mapping):
        return _validated(dict(config or {}))
    with located(file=config):
        return _validated(_read_yaml(Path(config)))


class _Loader(yaml.SafeLoader):
    """Without a word, PyYAML lets the last of two equal keys win, and reads 010 as 8."""

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        """A whole number in base ten. Anything else, such as 1:30 or a date, stays text."""
        digits = node.value.replace("_", "")
        return int(digits) if digits.lstrip("+-").isdecimal() else node.value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        names = [str(key.value) for key, _ in node.value]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"{name} is set twice", "Keep one of them.")
        for key, value in node.value:
            if str(key.value).endswith("voxels") and re.fullmatch(r"\d+\.000", str(value.value)):
                message = f"{key.value} is {value.value}, where the point may mark thousands"
                raise InputError(message, "Write the number in digits alone.")
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_decimal)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = yaml.load(stream, _Loader)
    except InputError:
        raise
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(
            f"the settings cannot be read ({' '.join(str(error).split())})",
            "Expected a YAML file in UTF-8, with lines such as `k: 20`, indented with spaces.",
        ) from error
    if not isinstance(content, dict | None):
        raise InputError(
            f"the file holds {str(content)[:60]!r}; expected settings",
            "Write each as `name: value`, with a space after the colon.",
        )
    return content or {}


def _with_preset(content: dict[str, Any]) -> dict[str, Any]:
    name = content.pop("preset", "default")
    if name not in ("default", "paper"):
        raise InputError(f"the setting preset is {name!r}; it should be default or paper")
    preset = _read_yaml(_PAPER_FILE) if name == "paper" else {}
    sections = {
        key: section | (content.get(key) or {})
        for key, section in preset.items()
        if isinstance(section, dict) and isinstance(content.get(key), dict | None)
    }
    return preset | content | sections


def _validated(content: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(_with_preset(content))
    except ValidationError as error:
        raise_errors([_explained(problem) for problem in error.errors()])
        raise


def _explained(problem: Any) -> Finding:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] not in ("extra_forbidden", "unexpected_keyword_argument"):
        expected = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        message = f"the setting {name} is {problem['input']!r}; {expected}"
        return Finding("error", message, "docs/settings.md lists the settings.")
    if name in _REMOVED:
        message = f"the setting {name} was removed, with the step that it controlled"
        return Finding("error", message, "Delete it.")
    known = [
        "preset",
        *Settings.model_fields,
        *(f"matching.{each}" for each in Matching.model_fields),
        *(f"features.{each.name}" for each in fields(FeatureRecipe)),
    ]
    if name in known:
        remedy = "Write {0}: {{{1}: ...}}, or indent {1} below {0}.".format(*name.split("."))
        return Finding("error", f"the setting {name} must stand within its section", remedy)
    in_a_section = [each for each in known if each.endswith(f".{name.lower()}")]
    nearest = get_close_matches(name.lower(), in_a_section or known, n=1, cutoff=0)[0]
    return Finding("error", f"there is no setting {name}", f"The nearest is {nearest}.")
