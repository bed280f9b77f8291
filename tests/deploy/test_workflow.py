"""The CI workflow that `stack init` writes."""

import os
import subprocess

import pytest
import yaml

from stackctl.scaffold import deployment
from support.backups import programs

PATH = ".github/workflows/stack.yml"
WORKFLOW = deployment.owners_files("a")[PATH]


@pytest.mark.long
def test_actionlint_finds_nothing(tmp_path):
    deployment.write(tmp_path, {PATH: WORKFLOW})
    done = subprocess.run([programs("actionlint") / "actionlint", tmp_path / PATH], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_keeps_the_key_private_and_will_not_deploy_without_the_host_key(tmp_path):
    step = yaml.safe_load(WORKFLOW)["jobs"]["deploy"]["steps"][1]

    def set_up(**secrets):
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)} | secrets
        return subprocess.run(["bash", "-ec", step["run"]], env=environment, capture_output=True, text=True)

    assert "Set the secret DEPLOY_KNOWN_HOSTS" in set_up(KEY="a", KNOWN_HOSTS="").stderr
    assert set_up(KEY="a\nb", KNOWN_HOSTS="c").returncode == 0
    key = tmp_path / ".ssh/id_ed25519"
    assert (key.read_text(), key.stat().st_mode & 0o777) == ("a\nb\n", 0o600)
