"""The JSON Schema of a job file, for editors."""

from __future__ import annotations

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from metered_fetch.job.model import Job
from metered_fetch.job.outline import keys_of
from metered_fetch.job.values import Section

_BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "y", "n", "t", "f", "1", "0")


def meanings(section: type[Section]) -> dict[str, str]:
    """Return the text under each key in the source. Pydantic could read it, but would at every import."""
    texts = {}
    for owner in reversed(section.__mro__[: section.__mro__.index(Section)]):
        for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(owner)).body[0])):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    texts[name] = inspect.cleandoc(text)
    return dict(zip(keys_of(section), map(texts.__getitem__, section.model_fields), strict=True))


class _AsTyped(GenerateJsonSchema):
    """An editor gives each scalar a type by its look, where the loader goes by its key."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        made = super().model_schema(schema)
        for key, meaning in meanings(schema["cls"]).items():
            made["properties"][key]["description"] = meaning
        return made

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": r"^[+-]?\d[\d_]*$"}

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        words = {spell(word) for word in _BOOLEAN_WORDS for spell in (str.lower, str.title, str.upper)}
        return {"anyOf": [{"type": "boolean"}, {"enum": [0, 1, *sorted(words)]}]}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        values = self.generate_inner(schema.get("values_schema", core_schema.any_schema()))
        return {"type": "object", "additionalProperties": _or_empty(values) if values else True}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """Return a schema that accepts every job that the loader accepts. `check` finds more mistakes."""
    schema = Job.model_json_schema(schema_generator=_AsTyped)
    for section in (schema, *schema["$defs"].values()):
        settings = section["properties"]
        for name, setting in settings.items():
            notes = {key: setting.pop(key) for key in ("description",) if key in setting}
            setting.pop("default", None)  # In seconds and fractions, which no file may say.
            settings[name] = notes | _or_empty(setting)
        if "json" in settings:
            settings["json_body" if "form" in settings else "jmespath"] = settings["json"]
    schema["$defs"]["UrlFile"]["type"] = ["object", "string"]
    del schema["$defs"]["Values"]["type"]
    # defaults.yaml may supply any key but the id.
    schema["required"] = ["id"]
    return {"$schema": _AsTyped.schema_dialect, **schema, "title": "metered-fetch job"}


def _or_empty(schema: JsonSchemaValue) -> JsonSchemaValue:
    choices = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
    return {"anyOf": [*(choice for choice in choices if choice != {"type": "null"}), {"type": "null"}]}
