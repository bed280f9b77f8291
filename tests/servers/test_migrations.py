import psycopg
import pytest

from stackops import migrations


@pytest.fixture
def database(new_database):
    dsn = new_database(migrated=False)
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield dsn, connection


@pytest.fixture
def write(tmp_path):
    (tmp_path / "orders/migrations").mkdir(parents=True)
    return lambda name, text: (tmp_path / "orders/migrations" / name).write_text(text)


def tables(connection):
    return {name for (name,) in connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")}


@pytest.mark.parametrize(
    "text",
    [
        "CREATE TABLE a (note text DEFAULT '100% $$ \\ {}'); INSERT INTO a DEFAULT VALUES; SELECT 1",
        "-- Wrapped\nBEGIN;\nCREATE TABLE a (id int);\nCOMMIT;\n",
        "CREATE TABLE a (id int); COMMIT; CREATE TABLE b (id int);",
        "SELECT 1 AS id INTO a",
        "DO $$ BEGIN CREATE TABLE a (id int); END $$",
    ],
)
def test_a_rehearsal_of_a_good_migration_passes_and_leaves_nothing(database, write, tmp_path, text):
    _, connection = database
    write("1.sql", text)
    migrations.rehearse(connection, [tmp_path])
    assert tables(connection) == set()


def test_a_rehearsal_finds_what_only_the_real_rows_refuse(database, write, tmp_path):
    dsn, connection = database
    write("1.sql", "CREATE TABLE a AS VALUES (1), (1)")
    migrations.migrate(dsn, [tmp_path])
    write("2.sql", "BEGIN; CREATE UNIQUE INDEX ON a (column1); COMMIT;")
    with pytest.raises(migrations.MigrationFailed, match=r"orders/2\.sql failed .* could not create unique index"):
        migrations.rehearse(connection, [tmp_path])


def test_h1_an_edit_to_an_applied_migration_is_refused_also_if_0_1_applied_it(database, write, tmp_path):
    dsn, connection = database
    write("1.sql", "CREATE TABLE a (id int)")
    migrations.migrate(dsn, [tmp_path])
    connection.execute("ALTER TABLE stack_migrations DROP digest")
    assert migrations.migrate(dsn, [tmp_path]) == []
    write("1.sql", "-- A comment\r\nCREATE TABLE a (\r\n  id int\r\n)")
    assert migrations.migrate(dsn, [tmp_path]) == []
    write("1.sql", "CREATE TABLE a (id int, note text)")
    with pytest.raises(migrations.MigrationFailed, match="was edited after it had run"):
        migrations.migrate(dsn, [tmp_path])


def test_a_rehearsal_tries_a_draft_as_it_is_now_and_keeps_the_scratch_warehouse(postgres, write, tmp_path):
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as server:
        server.execute("DROP DATABASE IF EXISTS warehouse_test WITH (FORCE)")
        server.execute("CREATE ROLE drafter LOGIN PASSWORD 'secret'")
        server.execute("CREATE DATABASE warehouse_test OWNER drafter")
    dsn = f"postgresql://drafter:secret@{postgres.rpartition('@')[2]}/warehouse_test"
    write("1.sql", "CREATE TABLE a (id int)")
    migrations.migrate(dsn, [tmp_path], as_drafts=True)
    with psycopg.connect(dsn, autocommit=True) as connection:
        (tmp_path / "orders/migrations/1.sql").rename(tmp_path / "orders/migrations/2.sql")
        migrations.rehearse(connection, [tmp_path])
        write("2.sql", "CRATE TABLE a (id int)")
        with pytest.raises(migrations.MigrationFailed, match="syntax error"):
            migrations.rehearse(connection, [tmp_path])
        assert "a" in tables(connection)
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as server:
        server.execute("DROP DATABASE warehouse_test WITH (FORCE)")
