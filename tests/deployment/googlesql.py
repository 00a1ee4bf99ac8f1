"""A stand-in for BigQuery, as a DB-API connection.

GoogleSQL's reference engine checks the types of every statement, and runs every query. It has no storage, so this
module keeps the tables, the views and INFORMATION_SCHEMA. It also applies three rules that only BigQuery has.
"""

import re
from datetime import UTC, date, datetime, timedelta
from functools import cache
from unittest import mock

import sqlglot
from sqlglot import exp

from tests.deployment.engines import ZONE

MAX_VIEW_CHARACTERS = 256 * 1024
_NAME = r"`(?:[^`\\]|\\.)*`"
_PATH = rf"{_NAME}\.(?:{_NAME}|INFORMATION_SCHEMA\.\w+)"
_CATALOG = {
    "TABLES": ["table_name STRING", "table_type STRING"],
    "VIEWS": ["table_name STRING", "view_definition STRING"],
    "TABLE_OPTIONS": ["table_name STRING", "option_name STRING", "option_value STRING"],
    "COLUMNS": ["table_name STRING", "column_name STRING", "ordinal_position INT64", "data_type STRING"],
}


@cache
def _engine():
    import wasmtime
    from zetasql import types
    from zetasql.core import ZetaSqlLocalService

    def quick_to_compile():
        config = wasmtime.Config()
        config.cranelift_opt_level, config.cache = "none", True
        return config

    with mock.patch("zetasql.core.wasm_client.Config", quick_to_compile):
        service = ZetaSqlLocalService.get_instance()
    language = types.LanguageOptions.maximum_features()
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
    language.supported_statement_kinds = []  # all
    return service, language, types


def _python(proto):
    match kind := proto.WhichOneof("value"):
        case None:
            return None
        case "date_value":
            return date(1970, 1, 1) + timedelta(proto.date_value)
        case "timestamp_value":
            return proto.timestamp_value.ToDatetime(UTC)
        case "datetime_value":
            bits, nanos = proto.datetime_value.bit_field_datetime_seconds, proto.datetime_value.nanos
            parts = [bits >> shift & (1 << n) - 1 for shift, n in ((26, 14), (22, 4), (17, 5), (12, 5), (6, 6), (0, 6))]
            return datetime(*parts, nanos // 1000)
    return getattr(proto, kind)


def _type_name(kind):
    return _engine()[2].TypeKind(kind).name.removeprefix("TYPE_").replace("DOUBLE", "FLOAT64")


def _needs_equalities(query):
    for join in sqlglot.parse_one(query, "bigquery").find_all(exp.Join):
        on = join.args.get("on")
        parts = on.flatten() if isinstance(on, exp.And) else [on]
        if join.side and not any(isinstance(each, exp.EQ) for each in parts):
            raise ValueError(f"An outer join needs an equality: {join.sql('bigquery')}")


class Connection:
    def __init__(self, dataset):
        self.datasets, self.dataset = {dataset}, dataset
        self.tables, self.views, self.options = {}, {}, {}  # by `dataset`.`name`
        self.description, self._rows = None, []

    def cursor(self):
        return self

    def close(self):
        pass

    commit = close

    def fetchall(self):
        rows, self._rows = self._rows, []
        return rows

    def fetchmany(self, _):
        return self.fetchall()

    def execute(self, sql, parameters=()):
        self.description, self._rows = None, []
        sql = re.sub(r"\A(--.*\n)*", "", sql)
        if found := re.match(rf"(?s)CREATE OR REPLACE VIEW ({_PATH}) AS (.*)", sql):
            if len(found[2]) > MAX_VIEW_CHARACTERS:
                raise ValueError("The view is too large")
            self._analyse(sql, default_dataset=False)
            self.views[found[1]] = found[2]
        elif found := re.match(rf"(?s)CREATE TABLE (IF NOT EXISTS )?({_PATH}) (OPTIONS \(.*?\]\) )?AS (.*)", sql):
            self._analyse(sql)
            if found[2] not in self.tables:
                self.tables[found[2]], self.options[found[2]] = self._evaluate(found[4]), found[3]
        elif found := re.match(rf"DROP (VIEW|TABLE) (IF EXISTS )?({_PATH})", sql):
            (self.views if found[1] == "VIEW" else self.tables).pop(found[3], None)
        elif found := re.match(
            rf"(?s)MERGE ({_PATH}) AS t USING \((.*)\) AS s ON FALSE WHEN NOT MATCHED BY SOURCE", sql
        ):
            self._analyse(sql)
            self.tables[found[1]] = self._evaluate(found[2])
        else:
            columns, content = self._evaluate(sql, parameters)
            self.description = [(column.name,) for column in columns]
            self._rows = [tuple(map(_python, row.cell)) for row in content.table_data.row]
        return self

    def _analyse(self, sql, default_dataset=True):
        sql, arguments, _ = self._request(sql, (), default_dataset, with_rows=False)
        service, _, types = _engine()
        request = types.AnalyzeRequest(sql_statement=sql, **arguments).to_proto()
        service.wasm_client.call_grpc_func("ZetaSqlLocalService_Analyze", request, types.AnalyzeResponse._PROTO_CLASS)

    def _evaluate(self, sql, parameters=(), default_dataset=True):
        service, _, types = _engine()
        if " LEFT JOIN " in " ".join(sql.split()):
            _needs_equalities(sql)
        sql, arguments, contents = self._request(sql, parameters, default_dataset, with_rows=True)
        field = {int: "int64_value", float: "double_value", str: "string_value"}
        # The package's own classes cannot hold a DATETIME or a parameter, so these stay protocol buffers.
        request = types.EvaluateQueryRequest(sql=sql, **arguments).to_proto()
        for i, each in enumerate(parameters):
            setattr(request.params.add(name=f"p{i + 1}").value, field[type(each)], each)
        for name, content in contents.items():
            request.table_content[name].CopyFrom(content)
        answer = types.EvaluateQueryResponse._PROTO_CLASS
        response = service.wasm_client.call_grpc_func("ZetaSqlLocalService_EvaluateQuery", request, answer)
        return response.prepared.columns, response.content

    def _request(self, sql, parameters, default_dataset, with_rows):
        """The statement with a plain name for each table, and a catalog of those. A view has no default dataset."""
        _, language, types = _engine()
        paths = [*self.tables, *self.views, *(f"`{d}`.INFORMATION_SCHEMA.{v}" for d in self.datasets for v in _CATALOG)]
        tables, contents = [], {}
        for i, path in enumerate(paths):
            dataset, name = path.split(".", 1)
            is_default = default_dataset and dataset == f"`{self.dataset}`"
            bare = rf"|{re.escape(name)}|{re.escape(name[1:-1])}\b" * is_default
            mention = re.compile(
                rf"\b(FROM|JOIN|MERGE) (?:{re.escape(path)}|{re.escape(path.replace('`', ''))}\b{bare})"
            )
            sql, n_mentions = mention.subn(rf"\1 table_{i}", sql)
            if n_mentions:
                columns, contents[f"table_{i}"] = self._relation(path, with_rows)
                listed = [
                    types.SimpleColumn(name=each.name, type=types.Type.from_proto(each.type), is_writable_column=True)
                    for each in columns
                ]
                tables.append(types.SimpleTable(name=f"table_{i}", serialization_id=i + 1, column=listed))
        functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
        kinds = {int: types.TypeKind.TYPE_INT64, float: types.TypeKind.TYPE_DOUBLE, str: types.TypeKind.TYPE_STRING}
        declared = [
            types.AnalyzerOptions.QueryParameter(name=f"p{i + 1}", type=types.Type(type_kind=kinds[type(each)]))
            for i, each in enumerate(parameters)
        ]
        options = types.AnalyzerOptions(language_options=language, query_parameters=declared, default_timezone=ZONE)
        catalog = types.SimpleCatalog(name="project", table=tables, builtin_function_options=functions)
        return sql, {"options": options, "simple_catalog": catalog}, contents

    def _relation(self, path, with_rows):
        if path in self.tables:
            return self.tables[path]
        if path in self.views:
            return self._evaluate(f"{self.views[path]}{' LIMIT 0' * (not with_rows)}", default_dataset=False)
        dataset, _, kind = path.split(".")
        own = {each: each.split(".", 1)[1][1:-1] for each in (*self.tables, *self.views) if each.startswith(dataset)}
        rows = {
            "TABLES": [(name, "VIEW" if each in self.views else "BASE TABLE") for each, name in own.items()],
            "VIEWS": [(name, self.views[each][-100:]) for each, name in own.items() if each in self.views],
            "TABLE_OPTIONS": [
                (name, "labels", self.options[each]) for each, name in own.items() if self.options.get(each)
            ],
            "COLUMNS": [
                (name, column.name, i + 1, _type_name(column.type.type_kind))
                for each, name in own.items()
                for i, column in enumerate(self.tables.get(each, [()])[0])
            ],
        }[kind]
        return self._evaluate(f"SELECT * FROM UNNEST(ARRAY<STRUCT<{', '.join(_CATALOG[kind])}>>{rows!r})")
