import pytest

from stackctl.deploy import decisions, targets
from stackctl.errors import Problem
from stackctl.scaffold import deployment
from support.deploying import write
from support.isolation import ROOT


def target(folder, text):
    write(folder, {"targets/eu-1.env": text})
    return targets.read(folder, "eu-1")


def test_a_target(tmp_path):
    read = target(tmp_path, "# Europe\r\nDEPLOY_HOST=me@a\r\nDEPLOY_WORKERS='b ssh://c:22=x,y'\r\nA='$1 #2'\r\n")
    assert (read.host, read.folder, read.lines) == ("me@a", "./airflow-eu-1", {"A": "A='$1 #2'"})
    assert read.workers == {"b": "remote", "ssh://c:22": "x,y"}


@pytest.mark.parametrize(("given", "used"), [("~/a b/", "./a b"), ("/srv/a", "/srv/a"), ("-a", "./-a")])
def test_a_folder(tmp_path, given, used):
    assert target(tmp_path, f"DEPLOY_HOST=a\nDEPLOY_FOLDER='{given}'").folder == used


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Set DEPLOY_HOST"),
        ("DEPLOY_HOST=-v", "Set DEPLOY_HOST"),
        ("DEPLOY_HOST=a:2222", "ssh://server:port"),
        ("DEPLOY_HOST=a\nADMIN_PASSWORD=b", "ADMIN_PASSWORD is a secret"),
        ("DEPLOY_HOST=a\nAIRFLOW_CONN_CRM=postgres://me:word@crm/crm", "AIRFLOW_CONN_CRM is a secret"),
        ("DEPLOY_HOST=a\nCRM_TOKEN=abc", "CRM_TOKEN is a secret"),
        ("DEPLOY_HOST=a\nAIRFLOW_CONN_S3=aws://?aws_secret_access_key=abc", "is a secret"),
        ("DEPLOY_HOST=a\nA='${B}'", "double quotes"),
        ("DEPLOY_HOST=a\nDEPLOY_PATH=b", "DEPLOY_PATH is unknown"),
        ("DEPLOY_HOST=a\nWORKER_SLOTS: 4", "Line 2"),
        ("DEPLOY_HOST=a\nDEPLOY_WORKERS=b,c", "DEPLOY_WORKERS"),
        *((f"DEPLOY_HOST=a\nDEPLOY_FOLDER={folder}", "its own") for folder in ("/", "~", "~/", ".", "a/..", "~bob/a")),
        ("DEPLOY_HOST=a\nDEPLOY_FOLDER=a:b", "colon"),
    ],
)
def test_a_mistake_in_a_target_is_named(tmp_path, text, cause):
    with pytest.raises(Problem, match=f"targets/eu-1.env: .*{cause}"):
        target(tmp_path, text)


@pytest.mark.parametrize(("name", "cause"), [("eu", "are: eu-1"), ("", "name"), ("../a", "name"), ("a b", "name")])
def test_a_wrong_name(tmp_path, name, cause):
    target(tmp_path, "DEPLOY_HOST=a")
    with pytest.raises(Problem, match=cause):
        targets.read(tmp_path, name)


@pytest.mark.parametrize("name", ["docker-compose.yml", "remote-worker/docker-compose.yml"])
def test_a_server_mounts_no_code_but_through_its_commits(name):
    compose = decisions.mounting_commits(name, (ROOT / name).read_text())
    assert "/.deploy/code:/opt/commits/dags:ro,z" in compose
    assert "/opt/airflow/dags" not in compose
    assert "/opt/airflow/include" not in compose


def test_the_versions_of_a_real_deployment_are_found():
    files = deployment.owners_files("a") | deployment.our_files("a", samples=False)
    found = decisions.versions(files["requirements/airflow.txt"].decode(), files["docker-compose.yml"].decode())
    assert set(found) == {"apache-airflow", "apache-airflow-providers-fab", "the stack"}
    assert decisions.downgrades(found, found) == []
    assert decisions.downgrades({"a": "3.10.0"}, {"a": "3.9.1"}) == ["a from 3.9.1 to 3.10.0"]
    assert decisions.downgrades({"a": "3.9.1"}, {"a": "3.10.0"}) == []


@pytest.mark.parametrize(
    ("line", "fixed"),
    [
        ('searchpath="/usr/local/airflow/include"', True),
        ("f\"{os.environ['AIRFLOW_HOME']}/dags/dbt\"", True),
        ("cd /opt/airflow/dags && make", True),
        ('HOME = os.environ["AIRFLOW_HOME"]', True),
        ('open("include/a.sql")', True),
        ('run([sys.executable, "-m", "include.load"])', True),
        ('template_searchpath=["include"]', True),
        ('ROOT / "include/a.sql"', False),
        ('options = {"include": True}', False),
        ("# In /opt/airflow/dags", False),
        ('"/opt/airflow/data/a.csv"', False),
        ('Path(__file__).parents[1] / "include"', False),
    ],
)
def test_a_fixed_path_is_noticed(line, fixed):
    assert bool(decisions.FIXED_PATH.search(line.encode())) == fixed


def test_a_dag_is_behind_until_a_parse_that_began_after_the_switch_has_ended():
    def dag(name, ended, took):
        parse = {"last_parsed_time": f"1970-01-01T00:00:{ended}Z", "last_parse_duration": took}
        return {"dag_id": name, "relative_fileloc": f"{name}.py", **parse}

    dags = [dag("before", 10, 1), dag("during", 21, 3), dag("after", 25, 1)]
    names = ["before", "during", "after"]
    assert decisions.not_yet_read(dags, names, {"include/a.sql"}, 20) == {"before", "during"}
    assert decisions.not_yet_read(dags, names, {"dags/during.py", "dags/after.py"}, 20) == {"during"}
    assert decisions.not_yet_read(dags, [*names, "new"], set(), 20) == {"new"}


def test_runs_in_words():
    runs = [("b", "2026-03-02T00"), ("b", "2026-03-01T00"), ("a", None), ("smoke", None)]
    assert decisions.runs_in_words({"dag_id": dag, "logical_date": day} for dag, day in runs) == [
        "a: 1 run",
        "b: 2 runs, for 2026-03-01 to 2026-03-02",
    ]
