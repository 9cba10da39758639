//! The catalog queries that spell each kind of object as its DDL. `ObjectRow` in `native_objects` has their columns.
//!
//! They run with only the schema itself on the search path, so the server prints its objects' names without it.

use super::schemas::{IS_LOCAL_PARTITION, is_not_of_extension};
use super::version::Version;
use crate::connector::model::Phase;

const UNSUPPORTED: &str = "'xdb cannot write the statement that creates it'";

/// `namespace` is an expression for the schema's oid, and `name` is a literal of its name.
pub fn object_queries(namespace: &str, name: &str, version: Version) -> Vec<(Phase, String)> {
    let relations = format!("c.relnamespace = {namespace} AND {}", is_not_of_extension("pg_class", "c.oid"));
    let qualified = format!("format('%I.%I', {name}, c.relname)");
    vec![
        (Phase::Tables, extensions(namespace)),
        (Phase::Tables, collations(namespace)),
        (Phase::Tables, types(namespace)),
        (Phase::Tables, sequences(&relations)),
        (Phase::Tables, routines(namespace, name)),
        (Phase::Tables, tables(&relations, version)),
        (Phase::Tables, sequence_owners(&relations)),
        (Phase::Tables, unsupported(namespace)),
        (Phase::Indexes, indexes(&relations, &qualified)),
        (Phase::ForeignKeys, late_constraints(&relations)),
        (Phase::ForeignKeys, partition_checks(&relations)),
        (Phase::ForeignKeys, extended_statistics(&relations, name)),
        (Phase::Statistics, analyses(&relations)),
        (Phase::Programs, views(&relations)),
        (Phase::Programs, triggers(&relations, &qualified)),
        (Phase::Programs, rules(&relations, &qualified)),
        (Phase::Programs, policies(&relations)),
        (Phase::Programs, schema_itself(namespace)),
    ]
}

/// Gives the id of each object, and of each object that it needs. Defaults and checks count as their table.
pub fn dependencies(namespace: &str) -> String {
    format!(
        "WITH relation AS (
             SELECT oid, reltype, CASE WHEN relkind IN ('i', 'I') THEN 'index ' || oid WHEN relkind = 'c' THEN 'type ' || reltype
                                       WHEN relkind = 'S' THEN 'sequence ' || relname ELSE 'relation ' || relname END AS id
             FROM pg_class c WHERE relnamespace = {namespace} AND {}),
         object (classid, objid, id) AS (
             SELECT 'pg_class'::regclass, oid, id FROM relation
             UNION ALL SELECT 'pg_type'::regclass, unnest(ARRAY[t.oid, typarray]), coalesce(id, 'type ' || t.oid)
                 FROM pg_type t LEFT JOIN relation ON reltype = t.oid WHERE typnamespace = {namespace} AND typarray <> 0
             UNION ALL SELECT 'pg_proc'::regclass, oid, 'routine ' || oid FROM pg_proc WHERE pronamespace = {namespace}
             UNION ALL SELECT 'pg_collation'::regclass, oid, 'collation ' || oid FROM pg_collation WHERE collnamespace = {namespace}
             UNION ALL SELECT 'pg_attrdef'::regclass, d.oid, id FROM pg_attrdef d JOIN relation r ON r.oid = adrelid
             UNION ALL SELECT 'pg_constraint'::regclass, k.oid,
                     CASE WHEN contypid <> 0 THEN 'type ' || contypid WHEN contype IN ('p', 'u', 'x') THEN 'index ' || conindid
                          WHEN contype = 'f' OR NOT convalidated THEN 'constraint ' || k.oid ELSE id END
                 FROM pg_constraint k LEFT JOIN relation r ON r.oid = conrelid WHERE connamespace = {namespace}
             UNION ALL SELECT 'pg_rewrite'::regclass, w.oid, CASE WHEN rulename = '_RETURN' THEN id ELSE 'rule ' || w.oid END
                 FROM pg_rewrite w JOIN relation r ON r.oid = ev_class
             UNION ALL SELECT 'pg_trigger'::regclass, oid, 'trigger ' || oid FROM pg_trigger WHERE NOT tgisinternal
             UNION ALL SELECT 'pg_policy'::regclass, oid, 'policy ' || oid FROM pg_policy
             UNION ALL SELECT classid, objid, 'extension ' || extname
                 FROM pg_depend JOIN pg_extension e ON e.oid = refobjid AND deptype = 'e'
                 WHERE extnamespace <> 'pg_catalog'::regnamespace)
         SELECT DISTINCT a.id AS user, b.id AS used FROM pg_depend d
         JOIN object a ON (a.classid::oid, a.objid) = (d.classid, d.objid)
         JOIN object b ON (b.classid::oid, b.objid) = (d.refclassid, d.refobjid)
         WHERE deptype IN ('n', 'a') AND a.id <> b.id AND a.id !~ '^(sequence|extension) ' ORDER BY 1, 2",
        is_not_of_extension("pg_class", "c.oid")
    )
}

/// Gives the columns `owner` and `grants`. `columns` adds grants that are made on single columns.
fn rights(owner: &str, acl: &str, columns: &str) -> String {
    format!(
        "nullif(pg_get_userbyid({owner}), current_user) AS owner,
         (SELECT coalesce(json_agg(json_build_object('role', pg_get_userbyid(nullif(grantee, 0)), 'privilege', privilege,
                                                     'is_grantable', is_grantable)) FILTER (WHERE grantee <> {owner}),
                          CASE WHEN {acl} IS NOT NULL THEN '[]'::json END)
          FROM (SELECT grantee, privilege_type, is_grantable FROM aclexplode({acl}) {columns})
              AS given (grantee, privilege, is_grantable)) AS grants"
    )
}

fn relation_rights() -> String {
    let columns = "UNION ALL SELECT grantee, format('%s (%I)', privilege_type, attname), is_grantable
                   FROM pg_attribute, aclexplode(attacl) WHERE attrelid = c.oid AND NOT attisdropped";
    format!("obj_description(c.oid, 'pg_class') AS comment, {}", rights("relowner", "relacl", columns))
}

/// Gives the clause for a collation that is not its type's own.
fn collate(collation: &str, ty: &str) -> String {
    format!(
        "(SELECT ' COLLATE ' || CASE WHEN pg_collation_is_visible(k.oid) THEN '' ELSE collnamespace::regnamespace || '.' END
                || quote_ident(collname)
          FROM pg_collation k WHERE k.oid = {collation} AND k.oid <> (SELECT typcollation FROM pg_type WHERE oid = {ty}))"
    )
}

/// Gives `(name='value', …)`, or NULL.
fn options(list: &str) -> String {
    format!(
        "(SELECT '(' || string_agg(format('%s=%L', option_name, option_value), ', ') || ')' FROM pg_options_to_table({list}))"
    )
}

const SEQUENCE_OPTIONS: &str = "concat('START WITH ', seqstart, ' INCREMENT BY ', seqincrement, ' MINVALUE ', seqmin,
    ' MAXVALUE ', seqmax, ' CACHE ', seqcache, CASE WHEN seqcycle THEN ' CYCLE' END)";

/// From version 18 on, a column's `NOT NULL` is a constraint with a name.
const NOT_NULL_CONSTRAINT: &str =
    "FROM pg_constraint WHERE conrelid = attrelid AND contype = 'n' AND conkey = ARRAY[attnum]";

const COLUMN_COMMENTS: &str = "ARRAY(SELECT format('COMMENT ON COLUMN %I.%I IS %L', c.relname, attname, description)
    FROM pg_description JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
    WHERE classoid = 'pg_class'::regclass AND objoid = c.oid ORDER BY attnum)";

/// An extension of another schema is created there, if something needs it.
fn extensions(namespace: &str) -> String {
    format!(
        "SELECT 'extension ' || extname AS id, 'extension' AS kind, extname AS name, extnamespace <> {namespace} AS is_on_demand,
            ARRAY[concat('CREATE EXTENSION IF NOT EXISTS ', quote_ident(extname),
                         CASE WHEN extnamespace <> {namespace} THEN ' SCHEMA ' || extnamespace::regnamespace END)] AS statements
         FROM pg_extension WHERE extnamespace <> 'pg_catalog'::regnamespace ORDER BY oid"
    )
}

fn collations(namespace: &str) -> String {
    format!(
        "SELECT 'collation ' || oid AS id, 'collation' AS kind, collname AS name, 'COLLATION ' || quote_ident(collname) AS target,
            obj_description(oid, 'pg_collation') AS comment,
            ARRAY[format('CREATE COLLATION %I (provider = %s, locale = %L%s)', collname,
                CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
                coalesce(to_json(k) ->> 'colllocale', to_json(k) ->> 'colliculocale', collcollate),
                CASE to_json(k) ->> 'collisdeterministic' WHEN 'false' THEN ', deterministic = false' END)] AS statements
         FROM pg_collation k WHERE collnamespace = {namespace} AND {} ORDER BY collname",
        is_not_of_extension("pg_collation", "k.oid")
    )
}

fn types(namespace: &str) -> String {
    format!(
        "SELECT 'type ' || t.oid AS id, lower(word) AS kind, typname AS name, word || ' ' || quote_ident(typname) AS target,
            obj_description(t.oid, 'pg_type') AS comment, {},
            EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_type'::regclass
                    AND refobjid IN (t.oid, typarray)) AS is_modelled,
            CASE WHEN typtype = 'b' THEN {UNSUPPORTED} END AS obstacle,
            ARRAY[concat('CREATE ', word, ' ', quote_ident(typname), ' AS ', CASE typtype
                WHEN 'e' THEN 'ENUM (' || array_to_string(ARRAY(
                    SELECT quote_literal(enumlabel) FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder), ', ') || ')'
                WHEN 'd' THEN concat(format_type(typbasetype, typtypmod), {}, CASE WHEN typnotnull THEN ' NOT NULL' END,
                    ' DEFAULT ' || pg_get_expr(typdefaultbin, 0))
                WHEN 'r' THEN (SELECT concat('RANGE (subtype = ', format_type(rngsubtype, NULL),
                    ', subtype_diff = ' || nullif(rngsubdiff::text, '-'), ')') FROM pg_range WHERE rngtypid = t.oid)
                ELSE '(' || array_to_string(ARRAY(
                    SELECT concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod), {}) FROM pg_attribute
                    WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum), ', ') || ')' END,
                (SELECT string_agg(format('; ALTER DOMAIN %I ADD CONSTRAINT %I %s', typname, conname, pg_get_constraintdef(oid)),
                                   '' ORDER BY conname)
                 FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'))] AS statements
         FROM pg_type t LEFT JOIN pg_class c ON c.oid = typrelid,
             LATERAL (SELECT CASE typtype WHEN 'd' THEN 'DOMAIN' ELSE 'TYPE' END) AS keyword (word)
         WHERE typnamespace = {namespace} AND typtype IN ('b', 'c', 'd', 'e', 'r') AND typinput <> 'array_in'::regproc
             AND coalesce(relkind, 'c') = 'c' AND {} ORDER BY typname",
        rights("typowner", "typacl", ""),
        collate("t.typcollation", "t.typbasetype"),
        collate("attcollation", "atttypid"),
        is_not_of_extension("pg_type", "t.oid")
    )
}

/// An identity's sequence is a part of its column. A serial's is carried with its table, and changes owner with it.
fn sequences(relations: &str) -> String {
    format!(
        "SELECT id, kind, name, target, comment, CASE WHEN NOT is_on_demand THEN owner END AS owner, grants, statements,
            is_on_demand, is_modelled FROM (
         SELECT 'sequence ' || relname AS id, 'sequence' AS kind, relname AS name, 'SEQUENCE ' || quote_ident(relname) AS target,
            {}, deptype IS NOT NULL AS is_on_demand,
            EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND refobjid = c.oid) AS is_modelled,
            ARRAY[format('CREATE %sSEQUENCE %I AS %s %s', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END,
                         relname, seqtypid::regtype, {SEQUENCE_OPTIONS})] AS statements
         FROM pg_class c JOIN pg_sequence ON seqrelid = c.oid
         LEFT JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = classid AND deptype IN ('a', 'i')
         WHERE {relations} AND deptype IS DISTINCT FROM 'i') AS sequence ORDER BY name",
        relation_rights()
    )
}

fn sequence_owners(relations: &str) -> String {
    format!(
        "SELECT 'owner of ' || s.relname AS id, 'sequence' AS kind, s.relname AS name, 'relation ' || c.relname AS part_of,
            'sequence ' || s.relname AS needs, true AS is_modelled,
            ARRAY[format('ALTER SEQUENCE %I OWNED BY %I.%I', s.relname, c.relname, attname)] AS statements
         FROM pg_class s JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = s.oid AND refclassid = classid AND deptype = 'a'
         JOIN pg_class c ON c.oid = refobjid JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
         WHERE s.relkind = 'S' AND {relations} ORDER BY s.relname"
    )
}

fn routines(namespace: &str, name: &str) -> String {
    format!(
        "SELECT 'routine ' || p.oid AS id, lower(word) AS kind, proname AS name,
            format('%s %I(%s)', word, proname, arguments) AS target, obj_description(p.oid, 'pg_proc') AS comment, {},
            CASE WHEN aggkind <> 'n' OR aggmtransfn::oid <> 0 THEN {UNSUPPORTED} END AS obstacle,
            ARRAY[CASE WHEN prokind = 'a' THEN format('CREATE AGGREGATE %I(%s) (%s)', proname, arguments, concat_ws(', ',
                'SFUNC = ' || aggtransfn::text, 'STYPE = ' || format_type(aggtranstype, NULL), 'SSPACE = ' || nullif(aggtransspace, 0),
                'INITCOND = ' || quote_literal(agginitval), 'FINALFUNC = ' || nullif(aggfinalfn::text, '-'),
                CASE WHEN aggfinalextra THEN 'FINALFUNC_EXTRA' END, 'COMBINEFUNC = ' || nullif(aggcombinefn::text, '-'),
                'SERIALFUNC = ' || nullif(aggserialfn::text, '-'), 'DESERIALFUNC = ' || nullif(aggdeserialfn::text, '-'),
                (SELECT 'SORTOP = ' || oprname FROM pg_operator WHERE oid = aggsortop),
                CASE proparallel WHEN 's' THEN 'PARALLEL = safe' WHEN 'r' THEN 'PARALLEL = restricted' END))
              ELSE 'CREATE ' || word || ' '
                  || substr(pg_get_functiondef(p.oid), length(format('CREATE OR REPLACE %s %I.', word, {name})) + 1) END] AS statements
         FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid,
             LATERAL (SELECT CASE prokind WHEN 'a' THEN 'AGGREGATE' WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END,
                 CASE WHEN prokind = 'a' AND pronargs = 0 THEN '*' ELSE pg_get_function_identity_arguments(p.oid) END)
                 AS head (word, arguments)
         WHERE pronamespace = {namespace}
             AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype IN ('e', 'i'))
         ORDER BY proname, p.oid",
        rights("proowner", "proacl", "")
    )
}

/// A partition is created with all its columns, and attached in the same transaction. A child of another table names
/// only its own columns. A table's partitions in other schemas come along into this one.
fn tables(relations: &str, version: Version) -> String {
    let is_generated = version.is_generated();
    let column = format!(
        "concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod), {},
            CASE WHEN {is_generated} THEN format(' GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid),
                    CASE to_json(a) ->> 'attgenerated' WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
                ELSE ' DEFAULT ' || pg_get_expr(adbin, adrelid) END,
            (SELECT format(' GENERATED %s AS IDENTITY (SEQUENCE NAME %I %s)',
                    CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.relname, {SEQUENCE_OPTIONS})
             FROM pg_depend JOIN pg_sequence ON seqrelid = objid JOIN pg_class s ON s.oid = objid
             WHERE classid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum AND deptype = 'i'),
            (SELECT ' CONSTRAINT ' || quote_ident(conname) {NOT_NULL_CONSTRAINT}), CASE WHEN attnotnull THEN ' NOT NULL' END)",
        collate("attcollation", "atttypid")
    );
    let attributes = "FROM pg_attribute a LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum";
    let of_table = "attrelid = c.oid AND attnum > 0 AND NOT attisdropped";
    format!(
        "SELECT 'relation ' || c.relname AS id, CASE WHEN parent IS NULL THEN 'table' ELSE 'partition' END AS kind,
            c.relname AS name, 'TABLE ' || quote_ident(c.relname) AS target, 'relation ' || parent AS part_of,
            true AS is_modelled, {},
            ARRAY[concat('CREATE ', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, 'TABLE ', quote_ident(c.relname), ' (',
                array_to_string(
                    ARRAY(SELECT {column} {attributes} WHERE {of_table} AND (attislocal OR c.relispartition) ORDER BY attnum)
                    || ARRAY(SELECT format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)) FROM pg_constraint
                             WHERE conrelid = c.oid AND contype = 'c' AND convalidated AND (conislocal OR c.relispartition)
                             ORDER BY conname), ', '), ')',
                (SELECT ' INHERITS (' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) || ')'
                 FROM pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition),
                ' PARTITION BY ' || pg_get_partkeydef(c.oid), ' WITH ' || {},
                '; ALTER TABLE ONLY ' || quote_ident(parent) || ' ATTACH PARTITION ' || quote_ident(c.relname) || ' '
                    || pg_get_expr(relpartbound, c.oid)),
                format('ALTER TABLE ONLY %I REPLICA IDENTITY ', c.relname)
                    || CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END]
            || ARRAY(SELECT format('ALTER TABLE ONLY %I ALTER COLUMN %I SET %s', c.relname, attname, change)
                     {attributes} JOIN pg_type t ON t.oid = atttypid, unnest(ARRAY[
                         CASE WHEN NOT (attislocal OR c.relispartition OR {is_generated})
                             THEN 'DEFAULT ' || pg_get_expr(adbin, adrelid) END,
                         CASE WHEN attnotnull AND NOT (attislocal OR c.relispartition)
                             AND NOT EXISTS (SELECT {NOT_NULL_CONSTRAINT} AND NOT conislocal) THEN 'NOT NULL' END,
                         'STATISTICS ' || nullif(attstattarget, -1), {},
                         'STORAGE ' || CASE nullif(attstorage, typstorage) WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'
                             WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
                         'COMPRESSION ' || CASE to_json(a) ->> 'attcompression' WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END])
                         AS change
                     WHERE {of_table} AND change IS NOT NULL ORDER BY attnum)
            || ARRAY(SELECT format('COMMENT ON CONSTRAINT %I ON %I IS %L', conname, c.relname, description)
                     FROM pg_constraint k JOIN pg_description ON classoid = 'pg_constraint'::regclass AND objoid = k.oid
                     WHERE conrelid = c.oid AND contype = 'c' AND convalidated)
            || {COLUMN_COMMENTS} AS statements
         FROM pg_class c, LATERAL (SELECT (SELECT p.relname::text FROM pg_inherits JOIN pg_class p ON p.oid = inhparent
             WHERE inhrelid = c.oid AND c.relispartition AND (({IS_LOCAL_PARTITION}) OR NOT ({relations})))) AS above (parent)
         WHERE relkind IN ('r', 'p') AND (({relations}) OR c.relispartition AND EXISTS (
             SELECT FROM pg_class root WHERE root.oid = {} AND {}))
         ORDER BY c.relname",
        relation_rights(),
        options("c.reloptions"),
        options("attoptions"),
        version.partition_root("c.oid"),
        relations.replace("c.", "root.")
    )
}

/// Finds foreign tables, tablespaces, operators and the like, so that they are reported.
fn unsupported(namespace: &str) -> String {
    format!(
        "SELECT classid || ' ' || objid AS id, type AS kind, identity AS name, {UNSUPPORTED} AS obstacle, NULL AS part_of
         FROM pg_depend d, pg_identify_object(classid, objid, 0)
         WHERE refclassid = 'pg_namespace'::regclass AND refobjid = {namespace}
             AND classid::regclass::text NOT IN ('pg_class', 'pg_type', 'pg_proc', 'pg_extension', 'pg_collation', 'pg_statistic_ext')
             AND NOT EXISTS (SELECT FROM pg_depend e WHERE (e.classid, e.objid) = (d.classid, d.objid) AND e.deptype = 'e')
         UNION ALL SELECT 'relation ' || relname, 'foreign table', relname, 'its rows are stored elsewhere', NULL
         FROM pg_class WHERE relnamespace = {namespace} AND relkind = 'f'
         UNION ALL SELECT 'tablespace of ' || relname, 'tablespace', spcname, 'the table is in the default tablespace',
             'relation ' || relname
         FROM pg_class JOIN pg_tablespace s ON s.oid = reltablespace WHERE relnamespace = {namespace} AND relkind IN ('r', 'p')"
    )
}

/// The index of a partitioned table becomes valid once those of all its partitions are attached to it.
fn indexes(relations: &str, qualified: &str) -> String {
    format!(
        "SELECT 'index ' || i.oid AS id, 'index' AS kind, i.relname AS name, 'relation ' || c.relname AS part_of,
            'INDEX ' || quote_ident(i.relname) AS target, obj_description(i.oid, 'pg_class') AS comment,
            'index ' || p.oid AS needs, c.relkind <> 'm' AND (NOT c.relispartition OR p.oid IS NOT NULL) AS is_modelled,
            CASE WHEN NOT indisvalid THEN 'the source''s index is invalid' END AS obstacle,
            ARRAY[CASE WHEN k.oid IS NULL THEN overlay(definition PLACING quote_ident(c.relname)
                          FROM strpos(definition, ' ' || {qualified} || ' USING ') + 1 FOR length({qualified}))
                      ELSE format('ALTER TABLE ONLY %I ADD CONSTRAINT %I %s', c.relname, conname, pg_get_constraintdef(k.oid)) END,
                CASE WHEN contype IN ('p', 'u') THEN format('ALTER INDEX %I SET ', i.relname) || {} END,
                'ALTER INDEX ' || quote_ident(p.relname) || ' ATTACH PARTITION ' || quote_ident(i.relname),
                CASE WHEN indisclustered THEN format('ALTER TABLE %I CLUSTER ON %I', c.relname, i.relname) END,
                CASE WHEN indisreplident THEN format('ALTER TABLE ONLY %I REPLICA IDENTITY USING INDEX %I', c.relname, i.relname) END,
                'COMMENT ON CONSTRAINT ' || quote_ident(conname) || ' ON ' || quote_ident(c.relname) || ' IS '
                    || quote_literal(obj_description(k.oid, 'pg_constraint'))] AS statements
         FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class c ON c.oid = indrelid
         LEFT JOIN pg_constraint k ON conindid = i.oid AND conrelid = c.oid AND contype IN ('p', 'u', 'x')
         LEFT JOIN pg_inherits ON inhrelid = i.oid
         LEFT JOIN pg_class p ON p.oid = inhparent AND p.relnamespace = c.relnamespace, pg_get_indexdef(i.oid) AS definition
         WHERE {relations} ORDER BY c.relname, NOT indisprimary, i.relname",
        options("i.reloptions")
    )
}

/// Finds the foreign keys, and the checks that older rows may not meet.
fn late_constraints(relations: &str) -> String {
    format!(
        "SELECT 'constraint ' || k.oid AS id, CASE contype WHEN 'f' THEN 'foreign key' ELSE 'check' END AS kind, conname AS name,
            'relation ' || relname AS part_of, format('CONSTRAINT %I ON %I', conname, relname) AS target,
            obj_description(k.oid, 'pg_constraint') AS comment, NOT relispartition AS is_modelled,
            ARRAY[format('ALTER TABLE %I ADD CONSTRAINT %I %s', relname, conname, pg_get_constraintdef(k.oid))] AS statements
         FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
         WHERE {relations} AND conparentid = 0 AND (contype = 'f' OR contype = 'c' AND NOT convalidated AND conislocal)
         ORDER BY relname, conname"
    )
}

/// These are created with their partitions. They are listed so that a copy without partitions reports them.
fn partition_checks(relations: &str) -> String {
    format!(
        "SELECT 'check ' || k.oid AS id, 'check' AS kind, conname AS name, 'relation ' || relname AS part_of
         FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
         WHERE {relations} AND relispartition AND contype = 'c' AND convalidated AND coninhcount = 0"
    )
}

fn extended_statistics(relations: &str, name: &str) -> String {
    format!(
        "SELECT 'statistics ' || s.oid AS id, 'statistics' AS kind, stxname AS name, 'relation ' || relname AS part_of,
            ARRAY[replace(pg_get_statisticsobjdef(s.oid),
                format('CREATE STATISTICS %I.', {name}), 'CREATE STATISTICS ')] AS statements
         FROM pg_statistic_ext s JOIN pg_class c ON c.oid = stxrelid WHERE {relations} ORDER BY stxname"
    )
}

fn analyses(relations: &str) -> String {
    format!(
        "SELECT 'analysis of ' || relname AS id, 'statistics' AS kind, relname AS name, 'relation ' || relname AS part_of,
            true AS is_modelled, ARRAY['ANALYZE ' || quote_ident(relname)] AS statements
         FROM pg_class c WHERE {relations} AND relkind IN ('r', 'p') AND NOT ({IS_LOCAL_PARTITION}) ORDER BY relname"
    )
}

fn views(relations: &str) -> String {
    format!(
        "SELECT 'relation ' || relname AS id, lower(word) AS kind, relname AS name, word || ' ' || quote_ident(relname) AS target, {},
            ARRAY[concat('CREATE ', word, ' ', quote_ident(relname), ' WITH ' || {}, ' AS', rtrim(pg_get_viewdef(c.oid), ';'),
                         CASE WHEN NOT relispopulated THEN ' WITH NO DATA' END)]
            || ARRAY(SELECT format('ALTER VIEW %I ALTER COLUMN %I SET DEFAULT %s', relname, attname, pg_get_expr(adbin, adrelid))
                     FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE adrelid = c.oid)
            || {COLUMN_COMMENTS} AS statements
         FROM pg_class c, LATERAL (SELECT CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END) AS keyword (word)
         WHERE {relations} AND relkind IN ('v', 'm') ORDER BY relname",
        relation_rights(),
        options("reloptions")
    )
}

/// Gives the statement that disables a trigger or a rule, or makes it fire on a replica.
fn firing(state: &str, keyword: &str, name: &str) -> String {
    format!(
        "'ALTER TABLE ' || quote_ident(relname)
            || CASE {state} WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS' END
            || ' {keyword} ' || quote_ident({name})"
    )
}

/// A partition's copy of its table's trigger is created with that trigger, and may then be disabled by itself.
fn triggers(relations: &str, qualified: &str) -> String {
    format!(
        "SELECT 'trigger ' || t.oid AS id, 'trigger' AS kind, tgname AS name, 'relation ' || relname AS part_of,
            format('TRIGGER %I ON %I', tgname, relname) AS target, obj_description(t.oid, 'pg_trigger') AS comment,
            ARRAY[replace(pg_get_triggerdef(t.oid), ' ON ' || {qualified} || ' ', ' ON ' || quote_ident(relname) || ' '), {firing}]
            || ARRAY(SELECT {firing} FROM pg_trigger copy JOIN pg_class ON pg_class.oid = copy.tgrelid
                     WHERE relispartition AND relnamespace = c.relnamespace AND copy.tgname = t.tgname AND copy.oid IN (
                         WITH RECURSIVE below (id) AS (SELECT t.oid UNION SELECT objid FROM pg_depend, below
                             WHERE classid = 'pg_trigger'::regclass AND refclassid = classid AND refobjid = id)
                         SELECT id FROM below WHERE id <> t.oid)) AS statements
         FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
         WHERE {relations} AND NOT tgisinternal AND coalesce(to_json(t) ->> 'tgparentid', '0') = '0' ORDER BY relname, tgname",
        firing = firing("tgenabled", "TRIGGER", "tgname")
    )
}

fn rules(relations: &str, qualified: &str) -> String {
    format!(
        "SELECT 'rule ' || r.oid AS id, 'rule' AS kind, rulename AS name, 'relation ' || relname AS part_of,
            format('RULE %I ON %I', rulename, relname) AS target, obj_description(r.oid, 'pg_rewrite') AS comment,
            ARRAY[rtrim(replace(pg_get_ruledef(r.oid), ' TO ' || {qualified}, ' TO ' || quote_ident(relname)), ';'), {}]
                AS statements
         FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class WHERE {relations} AND rulename <> '_RETURN'
         ORDER BY relname, rulename",
        firing("ev_enabled", "RULE", "rulename")
    )
}

/// Row security is turned on by itself, so a table whose policy cannot be created hides its rows rather than shows them.
fn policies(relations: &str) -> String {
    format!(
        "SELECT 'policy ' || p.oid AS id, 'policy' AS kind, polname AS name, 'relation ' || relname AS part_of,
            ARRAY[concat(format('CREATE POLICY %I ON %I', polname, relname), CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END,
                ' FOR ' || CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' END,
                (SELECT ' TO ' || string_agg(quote_ident(rolname), ', ') FROM pg_roles WHERE oid = ANY (polroles)),
                ' USING (' || pg_get_expr(polqual, polrelid) || ')',
                ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')] AS statements
         FROM pg_policy p JOIN pg_class c ON c.oid = polrelid WHERE {relations}
         UNION ALL SELECT 'row security of ' || relname, 'row security', relname, 'relation ' || relname,
            ARRAY[CASE WHEN relrowsecurity THEN format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', relname) END,
                  CASE WHEN relforcerowsecurity THEN format('ALTER TABLE %I FORCE ROW LEVEL SECURITY', relname) END]
         FROM pg_class c WHERE {relations} AND (relrowsecurity OR relforcerowsecurity)"
    )
}

/// Finds the schema's own grants, comment and owner. Its new name is known only where the statement runs. What every
/// schema named `public` has needs no report in another engine.
fn schema_itself(namespace: &str) -> String {
    format!(
        "SELECT id, kind, name, is_modelled, ARRAY['DO ' || quote_literal(format(
                'BEGIN EXECUTE format(%L, current_schema(), %L); END', template, argument))]
            AS statements
         FROM pg_namespace n, LATERAL (
             SELECT 'privileges ' || role, 'privileges', role, grantee = 0 AND nspname = 'public',
                 'GRANT ' || privilege_type || ' ON SCHEMA %I TO ' || CASE grantee WHEN 0 THEN '%s' ELSE '%I' END, role
             FROM aclexplode(nspacl), coalesce(pg_get_userbyid(nullif(grantee, 0))::text, 'PUBLIC') AS role
             WHERE grantee <> nspowner AND NOT (grantee = 0 AND nspname = 'public' AND privilege_type = 'CREATE')
             UNION ALL SELECT 'comment of the schema', 'comment', nspname, false, 'COMMENT ON SCHEMA %I IS %L', remark
             FROM obj_description(n.oid, 'pg_namespace') AS remark WHERE remark <> 'standard public schema'
             UNION ALL SELECT 'owner of the schema', 'owner', role, true, 'ALTER SCHEMA %I OWNER TO %I', role
             FROM pg_get_userbyid(nspowner) AS role WHERE role <> current_user AND nspname <> 'public'
         ) AS fact (id, kind, name, is_modelled, template, argument) WHERE n.oid = {namespace}"
    )
}
