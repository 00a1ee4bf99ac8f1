"""Replaces a view or a table on PostgreSQL, and leaves its grants, policies, indexes and settings as they were.

This is PL/pgSQL, which sqlglot cannot build. A printed script and `--apply` run the same blocks.
"""

from textwrap import indent

from sqlrel.schema.tables import SCORED_AT
from sqlrel.sql.dialects.objects import MARK

# Queries for the statements that give a new relation what the one called `old` has now.
_OPTIONS = """\
SELECT format('ALTER TABLE %s SET (%s = %L)', old, option_name, option_value) AS step
FROM pg_class, pg_options_to_table(reloptions) WHERE oid = old"""
_ATTACHED = f"""\
SELECT format('ALTER TABLE %s OWNER TO %s', old, relowner::regrole) FROM pg_class WHERE oid = old
UNION ALL
SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, old,
  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
  CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
FROM (
  SELECT '' AS columns, coalesce(relacl, acldefault('r', relowner)) AS rights FROM pg_class WHERE oid = old
  UNION ALL
  SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = old AND NOT attisdropped
) AS granted, aclexplode(rights)
UNION ALL
SELECT format('COMMENT ON %s %s IS %L', CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, old, description)
FROM pg_class JOIN pg_description ON (objoid, classoid, objsubid) = (oid, 'pg_class'::regclass, 0) WHERE oid = old
UNION ALL
SELECT format('COMMENT ON COLUMN %s.%I IS %L', old, attname, col_description(old, attnum))
FROM pg_attribute WHERE attrelid = old AND attnum > 0 AND col_description(old, attnum) IS NOT NULL
UNION ALL
SELECT format('ALTER TABLE %s %s ROW LEVEL SECURITY', old, how)
FROM pg_class, LATERAL (VALUES ('ENABLE', relrowsecurity), ('FORCE', relforcerowsecurity)) AS s (how, is_on)
WHERE oid = old AND is_on
UNION ALL
SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', policyname, old, permissive, cmd,
  (SELECT string_agg(quote_ident(role), ', ') FROM unnest(roles) AS role),
  'USING (' || qual || ')', 'WITH CHECK (' || with_check || ')')
FROM pg_policies JOIN pg_namespace AS n ON nspname = schemaname
JOIN pg_class AS c ON (relnamespace, relname) = (n.oid, tablename) WHERE c.oid = old
UNION ALL
SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', old, conname, pg_get_constraintdef(oid))
FROM pg_constraint WHERE conrelid = old AND contype <> 't'
UNION ALL
SELECT pg_get_indexdef(indexrelid) FROM pg_index
WHERE indrelid = old AND strpos(indexrelid::regclass::text, '{MARK}') = 0
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND conrelid = old)
UNION ALL
SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = old AND NOT tgisinternal
UNION ALL
SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = old AND rulename <> '_RETURN'"""


def dollar_quoted(code: str) -> str:
    """As a PostgreSQL string, which no name in the code can end."""
    tag = "$$"
    while tag in code:
        tag = f"$_{tag[1:]}"
    return f"{tag}\n{code}\n{tag}"


def replace_view(name: str, literal: str, body: str) -> str:
    """`literal` is the name as a string. In place, a view also keeps those that others have built on it."""
    return _block(
        literal,
        f"  definition text := {dollar_quoted(f'CREATE OR REPLACE VIEW {name} AS {body}')};\n",
        f"""\
BEGIN
  EXECUTE definition;
EXCEPTION WHEN invalid_table_definition THEN -- it has other columns
  kept := kept || ARRAY(
{indent(_ATTACHED, "    ")});
  DROP VIEW {name};
  EXECUTE definition;
{indent(_revoke_defaults(literal), "  ")}
END;
-- Otherwise its readers would get past row-level security. A setting of your own is restored after this one.
IF old IS NULL OR {_reads_protected_rows(literal)} THEN
  {as_invoker(name)}
END IF;""",
    )


def replace_procedure(signature: str, literal: str, body: str) -> str:
    return "DO " + dollar_quoted(f"""\
DECLARE
  kept text := (
    SELECT concat(CASE WHEN prosecdef THEN 'SECURITY DEFINER ' END, (
      SELECT string_agg(format('SET %s = %L', option_name, option_value), ' ')
      FROM pg_options_to_table(proconfig) WHERE option_name <> 'search_path'))
    FROM pg_proc WHERE oid = to_regprocedure({literal}));
BEGIN
CREATE OR REPLACE PROCEDURE {signature} LANGUAGE plpgsql
SET jit = off SET search_path FROM CURRENT AS {dollar_quoted(body)};
IF kept <> '' THEN EXECUTE format('ALTER PROCEDURE %s %s', {literal}, kept); END IF;
END""")


def as_invoker(view: str) -> str:
    setting = f"ALTER VIEW {view} SET (security_invoker = true)"
    return f"IF current_setting('server_version_num')::int >= 150000 THEN {setting}; END IF;"


def shape_table(name: str, literal: str, view_literal: str, create: list[str]) -> str:
    """Makes the table, unless it has the view's columns already. Ours are those before SCORED_AT."""
    stamp = f"(SELECT attnum FROM pg_attribute WHERE attrelid = old AND attname = '{SCORED_AT}')"
    columns = "SELECT (attname, atttypid, atttypmod)::text FROM pg_attribute WHERE NOT attisdropped AND attnum > 0"
    steps = "\n".join(f"  {statement};" for statement in create)
    return _block(
        literal,
        "",
        f"""\
IF ARRAY({columns} AND attrelid = {view_literal}::regclass ORDER BY attnum)
  <> ARRAY({columns} AND attrelid = old AND attnum < {stamp} ORDER BY attnum)
THEN
  IF EXISTS ({columns} AND attrelid = old AND attnum > {stamp})
    OR EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = old)
  THEN
    RAISE EXCEPTION 'This model needs other columns in %, which has a column or a publication of yours. %', old,
      'Remove that for the export, or choose another prefix';
  END IF;
  kept := kept || ARRAY(
{indent(_ATTACHED, "    ")});
  IF old IS NOT NULL THEN DROP TABLE {name}; END IF;
{steps}
  IF old IS NOT NULL THEN
{indent(_revoke_defaults(literal), "    ")}
  ELSIF {_reads_protected_rows(view_literal)} THEN
    ALTER TABLE {name} ENABLE ROW LEVEL SECURITY; -- with no policy yet, only its owner sees the scores
  END IF;
ELSE
  kept := '{{}}';
END IF;
-- Where changes are published, rows cannot be deleted without it.
IF (SELECT relreplident = 'd' FROM pg_class WHERE oid = {literal}::regclass) THEN
  ALTER TABLE {name} REPLICA IDENTITY FULL;
END IF;""",
    )


def _block(literal: str, declarations: str, statements: str) -> str:
    return "DO " + dollar_quoted(f"""\
DECLARE
{declarations}  old regclass := to_regclass(CASE cardinality(parse_ident({literal}))
    WHEN 1 THEN format('%I.', current_schema()) ELSE '' END || {literal});
  kept text[] := ARRAY(
{indent(_OPTIONS, "    ")});
  restoring text;
BEGIN
{statements}
FOREACH restoring IN ARRAY kept LOOP
  BEGIN
    EXECUTE restoring;
  EXCEPTION WHEN undefined_column THEN
    CONTINUE WHEN restoring ~ '^(GRANT|COMMENT)'; -- these go with their column
    RAISE EXCEPTION 'This model lacks a column that you refer to. Undo this, or choose another prefix: %', restoring;
  END;
END LOOP;
END""")


def _revoke_defaults(literal: str) -> str:
    """Default privileges would give the new relation readers that the old one did not have."""
    return f"""\
kept := ARRAY(
  SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', oid::regclass,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
  FROM pg_class, aclexplode(relacl) WHERE oid = {literal}::regclass) || kept;"""


def _reads_protected_rows(view_literal: str) -> str:
    return f"""EXISTS (
  SELECT FROM pg_rewrite AS r JOIN pg_depend ON objid = r.oid JOIN pg_class AS c ON c.oid = refobjid
  WHERE ev_class = {view_literal}::regclass AND c.relrowsecurity)"""
