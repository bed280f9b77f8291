"""A backup restores wherever it could be taken, and what belongs to other roles survives."""

import psycopg
import pytest

from stackops.backup import rehearsal
from stackops.errors import Problem
from support.backups import sql

SAVED, BOTH = (["saved"], ["saved"]), (["saved", "later"], ["saved", "later"])
EVERY_KIND = """
    CREATE SCHEMA "Odd name";
    CREATE TYPE mood AS ENUM ('good');
    CREATE TYPE span AS RANGE (subtype = float8);
    CREATE DOMAIN amount AS numeric CHECK (VALUE >= 0);
    CREATE FUNCTION twice(amount) RETURNS numeric LANGUAGE sql IMMUTABLE AS 'SELECT 2 * $1';
    CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
    CREATE TABLE "Odd name"."é's" (id serial, sale int REFERENCES sales, m mood, a amount, t text)
        PARTITION BY RANGE (id);
    CREATE TABLE part PARTITION OF "Odd name"."é's" DEFAULT;
    INSERT INTO "Odd name"."é's" (sale, m, a, t) VALUES (1, 'good', 4, E'é\\nCOMMIT;\\n');
    CREATE STATISTICS both_columns ON id, note FROM sales;
    CREATE MATERIALIZED VIEW doubled AS SELECT twice(a), t FROM part;
    ALTER TABLE sales ALTER note SET (n_distinct = 5);
    COMMENT ON TABLE part IS 'A remark';
    SELECT lo_from_bytea(4242, 'large');
"""


def go_back(machine):
    backup = machine.back_up()
    machine.work("later")
    machine.restore(backup)
    assert machine.state() == SAVED
    return backup


def on(server, new_machine):
    return new_machine(METADATA_URL=server.new_database(), WAREHOUSE_URL=server.new_database()).fill()


def test_every_kind_of_object_comes_back_on_a_server_without_a_superuser_and_newer_ones_go(
    new_machine, outside, capsys
):
    machine = on(outside, new_machine)
    machine.sql("warehouse", EVERY_KIND)
    backup = machine.back_up()
    machine.sql(
        "warehouse", "CREATE SCHEMA newer; CREATE TABLE newer.t (); DELETE FROM part; SELECT lo_put(4242, 0, 'x')"
    )
    machine.restore(backup)
    query = "SELECT twice, t, lo_get(4242), obj_description('part'::regclass), to_regnamespace('newer') FROM doubled"
    assert machine.sql("warehouse", query) == [(8, "é\nCOMMIT;\n", b"large", "A remark", None)]
    assert "Not restored" not in capsys.readouterr().out


def test_h2_with_pg_stat_statements_in_place_on_a_new_machine_and_in_a_rehearsal(new_machine):
    machine = new_machine().fill()
    sql(f"{machine.server.url}/warehouse", "CREATE EXTENSION pg_stat_statements")
    machine.sql("warehouse", "CREATE VIEW slow AS SELECT query FROM pg_stat_statements")
    machine.sql("warehouse", "CREATE EXTENSION citext; CREATE TABLE names AS SELECT 'Ann'::citext AS name")
    backup = go_back(machine)
    rehearsal.rehearse(machine.vault, backup)

    machine = new_machine()
    machine.restore(backup)
    assert machine.state() == SAVED
    assert machine.sql("warehouse", "SELECT to_regclass('slow')::text FROM names WHERE name = 'ANN'") == [("slow",)]


def test_h2_an_extension_that_the_role_may_not_install_is_named_and_does_not_stop_it(new_machine, outside, capsys):
    machine = on(outside, new_machine)
    sql(outside.as_superuser(machine.url("warehouse")), "CREATE EXTENSION pg_stat_statements")
    backup = go_back(machine)
    assert "Not restored" not in capsys.readouterr().out
    machine = new_machine(WAREHOUSE_URL=outside.new_database())
    machine.restore(backup)
    assert machine.state() == SAVED
    assert 'permission denied to create extension "pg_stat_statements"' in capsys.readouterr().out


def test_h2_as_the_user_postgres(new_machine, outside):
    urls = [outside.as_superuser(outside.new_database()) for _ in range(2)]
    backup = go_back(new_machine(METADATA_URL=urls[0], WAREHOUSE_URL=urls[1]).fill())
    (machine := new_machine()).restore(backup)
    assert machine.state() == SAVED


@pytest.mark.parametrize(
    "how", ["ALTER SCHEMA public OWNER TO CURRENT_USER", "DROP SCHEMA public; CREATE SCHEMA public"]
)
def test_h2_owning_public(new_machine, outside, how):
    machine = new_machine(WAREHOUSE_URL=outside.new_database())
    machine.sql("warehouse", how)
    go_back(machine.fill())


def test_tables_that_were_handed_to_a_group_are_restored_and_stay_the_groups(new_machine, outside):
    group = outside.new_role("owners")
    login = outside.new_role("loader", f"IN ROLE {group}")
    machine = new_machine(WAREHOUSE_URL=outside.as_role(login, outside.new_database(group))).fill()
    machine.sql("warehouse", f"REASSIGN OWNED BY {login} TO {group}")
    go_back(machine)
    assert machine.sql("warehouse", "SELECT tableowner FROM pg_tables WHERE tablename = 'sales'") == [(group,)]


def test_one_database_for_both(new_machine, outside):
    url = outside.new_database()
    machine = new_machine(METADATA_URL=url, WAREHOUSE_URL=url)
    machine.sql("warehouse", "CREATE TABLE sales (id serial, note text)")
    machine.sql("metadata", "CREATE TABLE dag_run (dag_id text, day timestamptz, state text, end_date timestamptz)")
    machine.work("saved")
    backup = go_back(machine)
    with pytest.raises(Problem, match="are one database"):
        machine.restore(backup, "metadata")


@pytest.fixture
def shared(new_machine, outside):
    """An outside warehouse, and the URL of an analyst who has a schema in it and may read `sales`."""
    machine, analyst = on(outside, new_machine), outside.new_role("analyst")
    sql(outside.as_superuser(machine.url("warehouse")), f"CREATE SCHEMA theirs AUTHORIZATION {analyst}")
    machine.sql("warehouse", f"GRANT SELECT, REFERENCES ON sales TO {analyst}")
    return machine, outside.as_role(analyst, machine.url("warehouse"))


def test_h3_another_roles_view_of_our_tables_survives_and_shows_the_restored_rows(shared):
    machine, analyst = shared
    machine.sql(
        "warehouse",
        """CREATE TABLE shops (id int PRIMARY KEY); INSERT INTO shops VALUES (1);
        ALTER TABLE sales ADD shop int DEFAULT 1 REFERENCES shops;
        CREATE TABLE lines (sale int REFERENCES sales); INSERT INTO lines VALUES (1);
        CREATE FUNCTION count_line() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO public.lines VALUES (NEW.id); RETURN NEW; END';
        CREATE TRIGGER counting AFTER INSERT ON sales FOR EACH ROW EXECUTE FUNCTION count_line();
        CREATE VIEW notes AS SELECT note FROM sales; GRANT SELECT ON notes TO PUBLIC""",
    )
    sql(analyst, "CREATE VIEW theirs.report AS SELECT upper(note) FROM notes")
    go_back(machine)
    assert sql(analyst, "TABLE theirs.report") == [("SAVED",)]
    machine.work("next")
    assert machine.sql("warehouse", "TABLE lines") == [(1,), (2,)]
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        machine.sql("warehouse", "DELETE FROM shops")


def test_h3_a_restore_that_would_have_to_drop_their_view_is_refused_and_names_it(shared):
    machine, analyst = shared
    backup = machine.back_up()
    machine.work("later")
    machine.sql("warehouse", "ALTER TABLE sales ADD amount int")
    sql(analyst, "CREATE VIEW theirs.report AS SELECT amount FROM sales")
    with pytest.raises(Problem, match=r"(?s)public\.sales.*the view theirs\.report.*Nothing was changed"):
        machine.restore(backup)
    assert machine.state() == BOTH
    sql(analyst, "DROP VIEW theirs.report")
    machine.restore(backup)
    assert machine.state() == SAVED


def test_h3_their_foreign_key_is_neither_dropped_nor_left_dangling(shared):
    machine, analyst = shared
    backup = machine.back_up()
    machine.work("later")
    sql(analyst, "CREATE TABLE theirs.remarks (sale int REFERENCES sales); INSERT INTO theirs.remarks VALUES (2)")
    with pytest.raises(Problem, match='"remarks" references "sales"'):
        machine.restore(backup)
    assert machine.state() == BOTH


def test_h2_a_failed_restore_does_not_turn_back_the_ids_of_a_table_that_stayed(shared, monkeypatch):
    machine, analyst = shared
    sql(analyst, "CREATE VIEW theirs.report AS TABLE sales")
    backup = machine.back_up()
    machine.work("later")

    def full_disk(_):
        raise Problem("The disk is full.")

    monkeypatch.setattr("stackops.backup.journal.write", full_disk)
    with pytest.raises(Problem, match="Nothing was changed"):
        machine.restore(backup)
    assert machine.sql("warehouse", "INSERT INTO sales DEFAULT VALUES RETURNING id") == [(3,)]


def test_h4_another_roles_tables_do_not_stop_a_backup_and_are_not_rewound(shared, new_machine, capsys):
    machine, analyst = shared
    sql(
        analyst,
        """GRANT USAGE ON SCHEMA theirs TO PUBLIC;
        CREATE TABLE theirs."Private *" (id serial PRIMARY KEY); CREATE VIEW theirs.peek AS TABLE theirs."Private *";
        CREATE TABLE theirs.guarded (id int); ALTER TABLE theirs.guarded ENABLE ROW LEVEL SECURITY;
        CREATE TABLE theirs.rates (id serial, rate int); INSERT INTO theirs.rates (rate) VALUES (1);
        GRANT SELECT ON theirs.rates, theirs.guarded TO PUBLIC; SELECT lo_create(0)""",
    )
    machine.sql("warehouse", "CREATE VIEW priced AS SELECT rate FROM theirs.rates")
    backup = machine.back_up()
    assert 'theirs."Private *"' in capsys.readouterr().err
    sql(analyst, 'UPDATE theirs.rates SET rate = 2; INSERT INTO theirs."Private *" DEFAULT VALUES')
    machine.work("later")
    machine.restore(backup)
    assert machine.state() == SAVED
    assert (machine.sql("warehouse", "TABLE priced"), sql(analyst, "TABLE theirs.peek")) == ([(2,)], [(1,)])
    assert sql(analyst, "SELECT note FROM sales") == [("saved",)]

    (machine := new_machine()).restore(backup)
    assert machine.state() == SAVED
    assert machine.sql("warehouse", "TABLE priced") == [(1,)]
    assert "does not exist" in capsys.readouterr().out  # The analyst, to whom `sales` was granted.


def test_h4_what_the_superuser_put_into_the_bundled_warehouse_reaches_a_new_machine(new_machine):
    machine = new_machine().fill()
    sql(
        f"{machine.server.url}/warehouse",
        """CREATE TABLE by_hand AS SELECT 42; CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE nothing (line text) SERVER files OPTIONS (filename '/dev/null');
        CREATE VIEW of_nothing AS TABLE nothing; CREATE PUBLICATION feed FOR TABLE sales""",
    )
    backup = go_back(machine)
    assert machine.sql("warehouse", "SELECT tablename FROM pg_publication_tables") == [("sales",)]
    (machine := new_machine()).restore(backup)
    assert machine.state() == SAVED
    assert machine.sql("warehouse", "TABLE by_hand") == [(42,)]


def test_h4_postgres_18_and_a_rehearsal_on_its_own_server(new_machine, outside_18):
    owner = outside_18.new_role("loader")
    machine = new_machine(WAREHOUSE_URL=outside_18.new_database(owner)).fill()
    rehearsal.rehearse(machine.vault, machine.back_up())  # In the bundled Postgres 17.
    machine.sql("warehouse", "ALTER TABLE sales ADD key uuid DEFAULT uuidv7()")
    backup = go_back(machine)
    with pytest.raises(Problem, match=r"(?s)uuidv7.*permission denied to create database"):
        rehearsal.rehearse(machine.vault, backup)
    sql(f"{outside_18.url}/postgres", f"ALTER ROLE {owner} CREATEDB")
    rehearsal.rehearse(machine.vault, backup)
    assert machine.sql("warehouse", "SELECT datname FROM pg_database WHERE datname LIKE 'rehearsal%'") == []


def test_a_backup_of_postgres_17_restores_on_18(new_machine, outside_18):
    machine = new_machine().fill()
    machine.sql("warehouse", EVERY_KIND)
    backup = machine.back_up()
    machine = new_machine(METADATA_URL=outside_18.new_database(), WAREHOUSE_URL=outside_18.new_database())
    machine.restore(backup)
    assert machine.state() == SAVED
