"""A deploy and a rollback, as they run on the server."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from stackctl.deploy import decisions, env_file, services, ssh, workers
from stackctl.deploy.decisions import Effort
from stackctl.deploy.refusals import refusal, refuse_a_bad_move, refuse_anothers_folder, refusing
from stackctl.deploy.server import Change, Release, Server, shown
from stackctl.deploy.workers import Workers
from stackctl.errors import Problem
from stackctl.stack import Stack

LOG = "last.log"


def receive(upload: Path) -> int:
    """`upload` is the commit that has just arrived, in .deploy/."""
    order = json.loads((upload / ssh.ORDER).read_text())
    release, server = Release.of(order["release"]), Server(upload.parents[1], worker="step" in order)
    lock = server.lock()
    with refusing(release):
        refuse_anothers_folder(server, release, upload)
        server.keep(upload, release.commit, ignored=ssh.ORDER)
    if server.worker:
        return _to_the_end(server, lock, lambda: workers.obey(server, release, order))
    return _to_the_end(server, lock, lambda: deploy(server, release))


def roll_back(root: Path, *, dry_run: bool, restore: bool) -> int:
    server = Server(root)
    if dry_run:
        _rollback(server, dry_run=True, restore=restore)
        return 0
    return _to_the_end(server, server.lock(), lambda: _rollback(server, dry_run=False, restore=restore))


def _to_the_end(server: Server, lock: int, work: Callable[[], None]) -> int:
    def then_prune() -> None:
        try:
            work()
        finally:
            server.prune()

    return ssh.outlasting(then_prune, server.home / LOG, lock)


class Move:
    """From what is on the server to one commit."""

    def __init__(self, server: Server, release: Release, *, going_back: bool = False) -> None:
        self.server, self.release, self.going_back = server, release, going_back
        self.change = server.change(release)
        self.workers = Workers(server, release, going_back=going_back)
        self.effort = _effort(server, self.change)
        self.new_image = False
        self.began = self.switched = 0.0  # When it first changed something, and when the files were in place.
        self.stack_lock = ExitStack()

    @property
    def stack(self) -> Stack:
        return Stack(self.server.root)

    @contextmanager
    def tried(self) -> Iterator[None]:
        """Raises, with nothing changed, if the commit would not work."""
        with self.stack_lock, ExitStack() as trial:
            with refusing(self.release):
                self.stack_lock.callback(os.close, self.stack.lock())
                stage = trial.enter_context(self.server.staged(self.release, self.change))
                options = {"only_code": self.effort == Effort.SWITCH, "only_imports": self.going_back}
                queues = ",".join(self.workers.target.workers.values())
                result = trial.enter_context(services.tried(self.server.root, stage, queues=queues, **options))
                self.release.dags, self.new_image = result.dags, result.new_image
                self.workers.prepare(self.change.env)
            yield

    def switch(self, backup: str = "") -> None:
        restart = bool(backup) or self.new_image or self.effort == Effort.RESTART
        count = services.worker_count(self.stack)
        with ExitStack() as held:
            fault = "" if restart else held.enter_context(self.server.between_tasks(self.change))
            if fault and not self.going_back:
                raise Problem(fault)
            self.began = time.time()
            self.server.begin(self.release.commit)
            if restart:
                self.workers.stop()
                services.stop(self.stack)
            if backup:
                self.stack_lock.close()
                services.restore(self.stack, backup)
            print(f"Switching to {self.release}")
            self.server.switch(self.release, self.change)
        self.switched = time.time()
        if restart or self.effort > Effort.SWITCH:
            self.stack_lock.close()  # `stack up` takes it.
            services.start(self.stack, count)
        self.workers.switch()

    def prove(self) -> None:
        changed = self.change.code_written | self.change.code_removed
        services.wait_until_read(self.stack, self.release.dags, changed, self.switched)
        services.smoke(self.stack)


def _effort(server: Server, change: Change) -> Effort:
    """Nobody knows how far a deploy came that was cut short."""
    return Effort.RESTART if server.unfinished else _needed(server, change)


def _needed(server: Server, change: Change) -> Effort:
    if change.kept_in_memory:
        return Effort.RESTART
    needed = decisions.effort({*change.plan.write, *change.code_written}, {*change.plan.remove, *change.code_removed})
    same = env_file.values(change.env) == env_file.values(env_file.read(server.root))
    settled = same and server.applied == server.digest_of_settings()
    if needed == Effort.SWITCH and not (settled and services.is_well(Stack(server.root))):
        return Effort.UP
    return needed


def deploy(server: Server, release: Release) -> None:
    earlier = server.history
    again = bool(earlier) and earlier[-1].commit == release.commit
    with refusing(release):
        move = Move(server, release)
        refuse_a_bad_move(server, release, move.change)
    if again:  # Two deploys of one commit are one step back.
        release.at, release.backup = earlier[-1].at, earlier[-1].backup
        print(f"{release.target} has {release} already. Making sure that it works")
    with move.tried():
        try:
            move.switch()
            move.prove()
        except Exception as error:
            move.stack_lock.close()
            if not move.began:
                raise refusal(release, error) from None
            print(error if isinstance(error, Problem) else repr(error))
            raise Problem(_take_back(server, move)) from None
        release.backup = release.backup or services.backup_since(move.stack, move.began)
        server.finish([*(earlier[:-1] if again else earlier), release], server.digest_of_settings())
    print(f"{release.target} runs {release}." + " Nothing was restarted." * (move.effort == Effort.SWITCH))


def _take_back(server: Server, failed: Move) -> str:
    """Returns how things stand."""
    bad, advice = failed.release, f"Try: stack doctor --target {failed.release.target}"
    if not server.history:
        return f"{bad} does not work, and there is no earlier commit. It is left in place for you to look at. {advice}"
    good = server.history[-1]
    print(f"Going back to {good}")
    upgraded = decisions.downgrades(server.versions(bad.commit), server.versions(good.commit))
    backup = services.backup_since(failed.stack, failed.began) if upgraded else ""
    try:
        back = Move(server, good, going_back=True)
        back.new_image, back.effort = failed.new_image, _needed(server, back.change)
        back.switch(backup)
        server.finish(server.history, server.digest_of_settings())
        back.prove()
    except (Problem, OSError) as problem:
        return f"{bad} does not work, and {good} has not come back either. {problem} {advice}"
    if not backup and bad.at:
        _say_what_stays(server, bad, good)
    return f"{bad} does not work, and was taken back. {good.target} runs {good} again.{_behind(back)}"


def _rollback(server: Server, *, dry_run: bool, restore: bool) -> None:
    # After a deploy that was cut short, the way back leads to the last that ended well.
    history = server.history if server.unfinished else server.history[:-1]
    newer = shown(server.root)
    if not history or not newer:
        raise Problem("There is no earlier commit on this server. Name one: stack deploy TARGET --commit COMMIT")
    older = history[-1]
    print(f"From {newer} back to {older}")
    backup = ""
    if upgrades := decisions.downgrades(server.versions(newer.commit), server.versions(older.commit)):
        backup = server.history[-1].backup
        if server.unfinished:
            backup = services.backup_since(Stack(server.root), datetime.fromisoformat(newer.at).timestamp())
        cause = f"A rollback cannot undo the upgrade of {' and '.join(upgrades)}, which has changed Airflow's database."
        if not backup or not Path(backup).exists():
            raise Problem(f"{cause} The backup from before it is gone, so deploy a correction. Nothing was changed.")
        loss = f"Airflow's database and a bundled warehouse go back to {backup}, after a safety backup."
        if not restore:
            raise Problem(f"{cause}\nWith --restore, {loss}\nNothing was changed.")
        print(loss)
    elif restore:
        raise Problem("--restore is for going back over an upgrade, and there is none. Nothing was changed.")
    if dry_run:
        return _say_what_stays(server, newer, older)
    with refusing(older):
        move = Move(server, older, going_back=True)
    with move.tried():
        try:
            move.switch(backup)
            server.finish(history, server.digest_of_settings())
            if not backup:
                _say_what_stays(server, newer, older)
            move.prove()
        except Problem as problem:
            advice = f"Try: stack doctor --target {older.target}"
            raise Problem(f"{problem} The rollback to {older} has not ended well. {advice}") from None
    if move.workers.behind:
        raise Problem(f"{older.target} runs {older} again.{_behind(move)}")
    return print(f"{older.target} runs {older} again.")


def _behind(move: Move) -> str:
    hosts = ", ".join(move.workers.behind)
    return (
        hosts and f" The worker on {hosts} does not. Once it answers, deploy with: --commit {move.release.commit[:7]}"
    )


def _say_what_stays(server: Server, newer: Release, older: Release) -> None:
    lines = []
    if left := decisions.migrations_left(server.code_of(newer.commit), server.code_of(older.commit)):
        lines += ["A migration that has run stays applied. To undo one, deploy another:", *(f"  {m}" for m in left)]
    runs = services.runs_since(Stack(server.root), newer.at)
    ran = ["Airflow cannot say now which runs those were."] if runs is None else decisions.runs_in_words(runs)
    if ran:
        lines += [f"What tasks have written since {newer.commit[:7]} was deployed stays, also in other systems:"]
        lines += [*(f"  {line}" for line in ran), f"To see what should run again: stack stale --target {older.target}"]
    print(*lines or [f"{newer.commit[:7]} leaves nothing behind: it had no migration and ran no task."], sep="\n")
