"""The folder of a dbt project: where its models and macros are, and which of its files sqlrel may replace."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import yaml

from sqlrel.errors import SqlrelError, warn
from sqlrel.files import read_text, write_text
from sqlrel.sql.dialect import MARK

NOTICE = "Written by sqlrel, which replaces this file on every export."
_SETTINGS = {"name": "sqlrel", "version": "1.0.0", "config-version": 2, "profile": "sqlrel"}
_NAMES_SCHEMAS = re.compile(r"\bmacro\s+(\w+__)?generate_schema_name\s*\(")
_SCHEMA_MACRO = f"""{{# {NOTICE} #}}
{{# sqlrel's models go in the very schema that they name. All others go where dbt puts them. #}}
{{% macro default__generate_schema_name(custom_schema_name, node) -%}}
  {{%- if custom_schema_name and node and node.config.meta.get('{MARK}') -%}}
    {{{{ custom_schema_name }}}}
  {{%- else -%}}
    {{{{ dbt.default__generate_schema_name(custom_schema_name, node) }}}}
  {{%- endif -%}}
{{%- endmacro %}}
"""


class Project:
    """An existing one, or the one that `update` starts."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser()
        self.file = self.folder / "dbt_project.yml"
        self._settings = self._read_settings() if self.file.exists() else {}
        self.models = self._own_folder("model-paths", "models")

    def schema_macro(self, schema: str) -> dict[Path, str]:
        """The file that keeps dbt from putting the target's schema before ours, unless the project has a rule."""
        files = (file for folder in self._folders("macro-paths", "macros") for file in sorted(folder.rglob("*.sql")))
        for file in files:
            if not is_ours(file) and _NAMES_SCHEMAS.search(read_text(file, "dbt file")):
                warn(f"{file} names this project's schemas, so it decides what becomes of the schema {schema!r}.")
                return {}
        return {self._own_folder("macro-paths", "macros") / "generate_schema_name.sql": _SCHEMA_MACRO}

    def update(self, files: Mapping[Path, str], earlier: Iterable[Path]) -> tuple[list[Path], list[Path]]:
        """Writes the files, and removes those of `earlier` that are ours and not among them. It gives both lists."""
        for path in files:
            if path.exists() and not is_ours(path):
                raise SqlrelError(f"{path} exists, and sqlrel did not write it. Choose another prefix, or remove it.")
        files = files if self.file.exists() else {**files, self.file: as_yaml(_SETTINGS)}
        stale = sorted(path for path in earlier if path not in files and is_ours(path))
        try:
            for path in files:
                path.parent.mkdir(parents=True, exist_ok=True)
            for path, text in files.items():
                write_text(path, text, kind=None)
            for path in stale:
                path.unlink()
        except OSError as error:
            raise SqlrelError(f"Cannot change {error.filename}: {error.strerror}.") from None
        return list(files), stale

    def _read_settings(self) -> dict[str, object]:
        try:
            settings = yaml.safe_load(read_text(self.file, "dbt project file"))
        except yaml.YAMLError as error:
            raise SqlrelError(f"{self.file} is not valid YAML. Repair it: {' '.join(str(error).split())}") from None
        return settings if isinstance(settings, dict) else {}

    def _folders(self, setting: str, default: str) -> list[Path]:
        names = self._settings.get(setting, [default])
        if not (isinstance(names, list) and names and all(isinstance(n, str) and "{" not in n for n in names)):
            raise SqlrelError(f"{self.file}: {setting} must list at least one folder, without Jinja, not {names!r}.")
        return [self.folder / name for name in names]

    def _own_folder(self, setting: str, default: str) -> Path:
        """In the first of the project's folders, unless another has one already."""
        choices = [folder / "sqlrel" for folder in self._folders(setting, default)]
        return next((each for each in choices if each.is_dir()), choices[0])


def is_ours(path: Path) -> bool:
    return path.is_file() and NOTICE in read_text(path, "dbt file").partition("\n")[0]


def as_yaml(document: object) -> str:
    """As JSON, which is a subset."""
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
