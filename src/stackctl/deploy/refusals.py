"""Deploys that would do harm, and so never begin."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stackctl import defaults
from stackctl.deploy import decisions, env_file, services, targets
from stackctl.deploy.decisions import CODE
from stackctl.deploy.server import Change, Release, Server, shown
from stackctl.errors import Problem
from stackctl.stack import Stack
from stackkit.settings import SettingError
from stackkit.settings.env_file import parse


def refusal(release: Release, cause: object) -> Problem:
    return Problem(f"{cause}\n{release.commit[:7]} was refused, and nothing was changed on {release.target}.")


@contextmanager
def refusing(release: Release) -> Iterator[None]:
    try:
        yield
    except (Problem, SettingError, OSError, UnicodeDecodeError) as problem:
        raise refusal(release, problem) from None


def refuse_anothers_folder(server: Server, release: Release, upload: Path) -> None:
    if any((server.root / name).exists() and not (server.root / name).is_symlink() for name in CODE):
        raise Problem(
            f"{server.root} holds a deployment that was put there by hand. Run `scripts/stack down` there, and move "
            "out everything but .env, backups/ and incoming/. The data is in Docker's volumes, and stays."
        )
    ours, theirs = (defaults.chosen_at_init(folder).get("IMAGE_PREFIX") for folder in (upload, server.root))
    if theirs and theirs != ours:
        raise Problem(
            f"{server.root} holds the deployment {theirs}, and this is {ours}. Choose another DEPLOY_FOLDER. "
            "To replace it after all, delete its docker-compose.yml first."
        )
    there = shown(server.root)
    # If the other target's file is gone, it was renamed.
    if there and there.target != release.target and (upload / f"targets/{there.target}.env").exists():
        raise Problem(f"{server.root} belongs to the target {there.target}. Choose another DEPLOY_FOLDER.")


def refuse_a_bad_move(server: Server, release: Release, change: Change) -> None:
    before, project = Stack(server.root).project, server.project(change.env)
    if not server.present:
        services.refuse_anothers_project(Stack(server.root, {"COMPOSE_PROJECT_NAME": project}))
    elif project != before:
        raise Problem(f"The Compose project would change from {before} to {project}, which has no data.")
    for earlier in server.history[-1:]:
        if upgrades := decisions.downgrades(server.versions(earlier.commit), server.versions(release.commit)):
            raise Problem(f"This commit is from before the upgrade of {' and '.join(upgrades)}. See: stack rollback")
    own = env_file.own(change.env)
    for name in parse(change.env).unusable:
        if name not in own:
            raise Problem(f"{name} in targets/{release.target}.env uses a ${{NAME}} that the server's .env lacks.")
    declared = env_file.values("\n".join(targets.read(server.tree(release.commit), release.target).lines.values()))
    for name in (name for name, value in declared.items() if own.get(name, value) != value):
        print(f"{name} is set in the server's .env too, and that value wins.")
