"""`stack check` through a container, where Graphviz is."""

import os


def test_it_draws_a_dag_into_a_file_of_the_users_own(stack, tmp_path):
    file = tmp_path / "smoke.png"
    # The tests' own DAGs may hold mistakes on purpose, so the exit code says nothing here.
    done = stack.cli("check", "--image", "smoke", "-o", file, check=False)
    assert f"Wrote {file}." in done.stdout, done.stderr
    image = file.read_bytes()
    assert image.startswith(b"\x89PNG\r\n\x1a\n") and b"IEND" in image[-12:]
    assert file.stat().st_uid == os.getuid()
