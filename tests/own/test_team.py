"""docs/team.md, word for word: a laptop with no stack, a real sshd, and a Compose project as the server.

The tests are one story, in order.
"""

import json
import re
import subprocess

import pytest

from stackctl import docker, images
from stackctl.deploy.server import shown
from stackctl.stack import Stack
from support import browser
from support.deploying import write
from support.deployment import Deployment, free_port
from support.installing import build_wheel, install, run
from support.isolation import IMAGE_PREFIX, ROOT
from support.sshd import running_sshd
from support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.stack]

SECTIONS = {
    section.partition("\n")[0]: blocks
    for section in (ROOT / "docs/team.md").read_text().split("\n## ")
    if (blocks := re.findall(r"(?ms)^```sh\n(.*?)^```", section))
}
TARGET = "targets/production.env"
# A task reads one word as it starts, waits, and only then looks at three other files.
DAGS = """
import os
import subprocess
import time
from pathlib import Path

from airflow.sdk import DAG, task

import stackkit

WORD = "{word}"


def wait_for(name):
    while not Path("/opt/airflow/data", name).exists():
        time.sleep(0.2)


def words():
    from include.word import WORD as imported

    command = "python -c 'from include.word import WORD; print(WORD)'"
    child = subprocess.check_output(command, shell=True, cwd="/tmp", text=True)  # As a BashOperator does.
    return " ".join([WORD, imported, child.strip(), Path(__file__).with_name("word.txt").read_text()])


with DAG("held", **stackkit.daily(description=WORD)):

    @task
    def work():
        day = stackkit.business_day()
        stackkit.output_path("began", str(day)).touch()
        wait_for("go")
        stackkit.output_path("words", str(day)).write_text(words())

    work()

with DAG("filler"):
    for number in range(8):
        task(wait_for, task_id=f"fill_{{number}}")("enough")

with DAG("speaker"):

    @task
    def say(dag_run=None):
        print(f"The words are {{words()}}, and the token is {{len(os.environ.get('CRM_TOKEN', ''))}} long.")

    say()
"""
REMOTE_DAG = """
from pathlib import Path

from airflow.sdk import DAG, task

with DAG("far"):

    @task(queue="remote")
    def say():
        print(f"The word is {Path(__file__).with_name('word.txt').read_text()}.")

    say()
"""
GIT_BUNDLE = """
cd "$(mktemp -d)" && git init -q -b main repo && echo fetched > repo/a.py && git -C repo add . &&
git -C repo -c user.name=Test -c user.email=test@example.com commit -qm One && ssh -V &&
AIRFLOW_CONN_OTHER='{"conn_type": "git", "host": "'$PWD'/repo"}' python -c '
from airflow.providers.git.bundles.git import GitDagBundle
bundle = GitDagBundle(name="other", git_conn_id="other", tracking_ref="main")
bundle.initialize()
print((bundle.path / "a.py").read_text())'
"""


def saying(word):
    return {"dags/held.py": DAGS.format(word=word), "dags/word.txt": word, "include/word.py": f"WORD = {word!r}\n"}


class Team:
    def __init__(self, folder, server, bases):
        self.laptop, self.server, self.bases = folder / "pipelines", server, bases

    def follow(self, heading):
        cwd = self.laptop if self.laptop.exists() else self.laptop.parent
        return "".join(self.shown(run("sh", "-ec", block, cwd=cwd, check=False)) for block in SECTIONS[heading])

    def shown(self, done, code=0):
        print(said := done.stdout + done.stderr)
        assert done.returncode == code, f"{done.args}:\n{said}"
        return said

    def stack(self, *arguments, code=0):
        return self.shown(run("scripts/stack", *arguments, cwd=self.laptop, check=False), code)

    def git(self, *arguments):
        return run("git", *arguments, cwd=self.laptop).stdout.strip()

    def deploy(self, files, code=0):
        """A commit that does not stay on the server does not stay in git either."""
        write(self.laptop, files)
        self.git("add", "-A")
        self.git("commit", "-m", "Change")
        try:
            return self.stack("deploy", "production", code=code)
        finally:
            if code:
                self.git("reset", "--hard", "HEAD~")

    def text(self, name):
        return (self.laptop / name).read_text()

    def commit_there(self):
        return shown(self.server.root).commit

    def on_the_worker(self, script):
        return self.server.exec("airflow-worker", "sh", "-c", f"cd /opt/airflow/data; {script}", check=False).stdout

    def speaks(self, dag_id):
        run_id = self.server.trigger(dag_id)
        assert self.server.finish(dag_id, run_id) == "success", self.server.log(dag_id, run_id, "say")
        return self.server.log(dag_id, run_id, "say")


def starts(stack):
    running = [each for each in stack.containers() if each.up]
    times = docker.run("inspect", "--format={{.State.StartedAt}}", *(each.id for each in running)).stdout.split()
    return {each.service: time for each, time in zip(running, times, strict=True)}


def remove_images(prefix):
    listing = docker.run("images", "--format={{.Repository}}", f"--filter=reference={prefix}-*").stdout.split()
    if listing:
        docker.run("rmi", "--no-prune", *listing, check=False)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    command = install(build_wheel(ROOT, folder / "dist"), folder / "venv")
    (folder / "bin").mkdir()
    (folder / "bin/stack").symlink_to(command)
    # The other tests' base images, so that their layers are used again.
    bases = images.ensure_bases(Stack(folder, {"IMAGE_PREFIX": IMAGE_PREFIX}))
    with running_sshd(folder / "sshd") as sshd, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{folder}/bin:{sshd.path}")
        write(folder, {"gitconfig": "[user]\nname = Test\nemail = test@example.com\n"})
        patch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
        (root := sshd.home / "airflow-production").mkdir()
        server = Deployment(root, source=None, GATEWAY_PORT=free_port(), **bases)
        server.write_settings({name: value for name, value in server.settings().items() if name != "IMAGE_PREFIX"})
        try:
            yield Team(folder, server, bases)
        finally:
            for container in server.control.containers():
                print(f"--- {container.service} is {container.state}\n{container.log(15)}")
            if (root / "docker-compose.yml").exists():
                server.destroy()
            else:
                label = f"--filter=label=com.docker.compose.project={server.control.project}"
                for kind in ("volume", "network"):
                    docker.run(kind, "rm", *docker.run(kind, "ls", "--quiet", label).stdout.split(), check=False)
            remove_images(server.control.project)


@pytest.fixture
def live(team):
    assert shown(team.server.root), "The first deploy failed."
    return team


def test_a_first_deploy(team):
    assert list(SECTIONS) == [
        *("Make the repository", "Name a target", "Deploy", "Work on a target", "Change the DAGs", "Go back")
    ]
    team.follow("Make the repository")
    team.follow("Name a target")
    write(team.laptop, saying("one"))
    said = team.follow("Deploy")
    commit = team.git("rev-parse", "HEAD")
    assert said.count(f"production runs {commit[:7]} (Start with orders)") == 2  # From deploy, and from status.
    assert "a deferred task resumed" in said
    assert team.server.secret("admin_password") in said
    assert json.loads(team.stack("status", "--json", "--target=production"))["deployed"]["commit"] == commit
    assert not docker.run("ps", "-aq", f"--filter=label=com.docker.compose.project.working_dir={team.laptop}").stdout
    assert team.git("status", "--short") == ""


def test_a_task_has_the_commits_files_and_the_servers_secret(live):
    assert "The words are one one one one, and the token is 16 long." in live.speaks("speaker")


def test_the_page_shows_the_commit(live):
    with browser.chromium() as chromium:
        page = browser.new_page(chromium, live.server.api.url, browser.admin(live.server))
        frame = browser.open_pipelines(page, "2024-02-28")
        browser.expect(frame.locator("#deployed")).to_have_text(f"production · {live.commit_there()[:7]}")
        browser.screenshot(page, "deployed")


def test_commands_address_the_target(live):
    said = live.follow("Work on a target")
    assert "Every period of orders is right." in said
    assert live.on_the_worker("cat orders/2024-02-29.txt").startswith("2024-02-29 was a Thursday")


def test_a_git_bundle_can_be_fetched(live):
    assert "fetched" in live.server.exec("airflow-dag-processor", "sh", "-c", GIT_BUNDLE).stdout


def test_a_change_to_dags_during_a_backfill_restarts_nothing_and_mixes_nothing(live):
    before = starts(live.server.control)
    live.server.pause("held", False)
    command = "scripts/stack backfill held --from 2024-01-01 --to 2024-01-02 --target production"
    with subprocess.Popen(command.split(), cwd=live.laptop, stdout=subprocess.PIPE, text=True) as backfill:
        try:
            began = wait_until(lambda: live.on_the_worker("ls began | grep 2024").split(), "the backfill to begin")
            write(live.laptop, saying("two"))
            said = live.follow("Change the DAGs")
            assert backfill.poll() is None
        finally:
            live.on_the_worker("touch go")
        report = backfill.communicate(timeout=300)[0]
    assert f"OUTDATED held {began[0]}: Its code has changed" in report  # It ended well, and with the earlier code.
    assert "FAILED" not in report
    assert "Nothing was restarted" in said
    assert "a deferred task resumed" in said
    assert starts(live.server.control) == before
    assert live.server.api.get("/dags/held")["description"] == "two"
    assert not live.server.api.get("/dags/returns")["is_stale"]
    assert live.on_the_worker(f"cat words/{began[0]}") == "one one one one"
    assert len(set(live.on_the_worker("cat words/2024-01-02").split())) == 1
    live.stack("backfill", "held", "--stale", "--target=production")
    assert live.on_the_worker(f"cat words/{began[0]}") == "two two two two"
    assert "two two two two" in live.speaks("speaker")
    assert "Every period of orders is right." in live.stack("stale", "orders", "--target=production")


def test_workers_that_are_full_do_not_fail_the_smoke_test(live):
    run_id = live.server.trigger("filler")
    try:
        wait_until(lambda: set(live.server.task_states("filler", run_id).values()) == {"running"}, "every slot")
        assert "skipped the rest" in live.stack("smoke", "--unless-busy", "--target=production")
    finally:
        live.on_the_worker("touch enough")
    assert live.server.finish("filler", run_id) == "success"


def test_a_commit_with_an_import_error_is_refused(live):
    before = starts(live.server.control), live.commit_there()
    said = live.deploy(saying("three") | {"dags/broken.py": "import not_there\n"}, code=1)
    assert "not_there" in said
    assert "was refused, and nothing was changed" in said
    assert (starts(live.server.control), live.commit_there()) == before
    assert live.on_the_worker("cat ../dags/word.txt") == "two"
    assert live.server.api.get("/importErrors")["total_entries"] == 0


def test_a_commit_that_fails_the_smoke_test_is_taken_back(live):
    before, commit = starts(live.server.control), live.commit_there()
    smoke = "dags/maintenance/smoke_dag.py"
    broken = live.text(smoke).replace('print(f"The word', 'raise RuntimeError(f"The word')
    slots = live.text(TARGET).replace("WORKER_SLOTS=8", "WORKER_SLOTS=3")
    said = live.deploy(saying("three") | {smoke: broken, TARGET: slots}, code=1)
    assert "FAILED  the task echo failed" in said
    assert f"was taken back. production runs {commit[:7]}" in said
    assert live.commit_there() == commit
    assert live.server.api.get("/dags/held")["description"] == "two"
    assert live.on_the_worker("cat ../dags/word.txt; echo $AIRFLOW__CELERY__WORKER_CONCURRENCY") == "two8\n"
    assert {service for service, at in starts(live.server.control).items() if at != before[service]} == {
        "airflow-worker"
    }


def test_a_rollback_says_what_it_cannot_undo(live):
    commit, migration = live.commit_there(), "dags/orders/migrations/200_notes.sql"
    live.deploy(saying("four") | {migration: "CREATE TABLE notes (note text);"})
    assert "four four four four" in live.speaks("speaker")
    before = starts(live.server.control)
    said = live.follow("Go back")
    assert (said.count(migration), said.count("speaker: 1 run")) == (2, 2)
    assert live.commit_there() == commit
    assert starts(live.server.control) == before
    assert "two two two two" in live.speaks("speaker")
    assert live.server.sql("SELECT count(*) FROM notes") == [{"count": "0"}]
    live.git("reset", "--hard", commit)


def test_a_worker_on_another_machine_gets_each_commit(live, request):
    main = live.server.control
    project, link = f"{main.project}-far", f"{main.project}-link"
    root = main.root.with_name("airflow-production-worker")
    settings = live.bases | {"COMPOSE_PROJECT_NAME": project, "WORKER_SLOTS": "2"}
    network = f"networks:\n  link: {{external: true, name: {link}}}\n"
    tunnel = f"services:\n  tunnel:\n    networks: {{link: {{}}}}\n{network}"
    gateway = f"services:\n  gateway:\n    networks: {{default: {{}}, link: {{aliases: [main-machine]}}}}\n{network}"
    write(root, {".env": "".join(f"{name}={value}\n" for name, value in settings.items())})
    write(root, {"remote-worker/docker-compose.override.yml": tunnel})
    remote = Stack(root / "remote-worker", {"COMPOSE_PROJECT_NAME": f"{project}-remote"})

    def clean_up():
        for container in remote.containers():
            print(f"--- remote {container.service} is {container.state}\n{container.log(15)}")
        remote.compose("down", "--volumes", "--timeout=0", check=False)
        for container in (each for each in main.containers() if each.service == "gateway"):
            docker.run("rm", "--force", container.id)
        docker.run("network", "rm", link)

    docker.run("network", "create", "--internal", link)
    request.addfinalizer(clean_up)
    workers = "COMPOSE_PROFILES=gateway\nDEPLOY_WORKERS=worker.example.com\nDEPLOY_GATEWAY=main-machine:8444\n"
    live.deploy(
        {TARGET: live.text(TARGET) + workers, "docker-compose.override.yml": gateway, "dags/far.py": REMOTE_DAG}
    )

    def hears(word):
        run_id = live.server.trigger("far")
        assert live.server.finish("far", run_id) == "success"
        assert live.server.task("far", run_id, "say")["hostname"] == remote.container("airflow-worker").id
        log = lambda: live.server.log("far", run_id, "say")  # noqa: E731
        wait_until(lambda: f"The word is {word}." in log(), log)

    hears("two")
    before = starts(remote), starts(main)
    live.deploy(saying("five"))
    hears("five")
    assert (starts(remote), starts(main)) == before
    assert shown(root).commit == live.commit_there() == live.git("rev-parse", "HEAD")
