"""`nox` runs every check. `nox -s tests -- -k cards` passes arguments to pytest."""

import nox

nox.options.reuse_existing_virtualenvs = True


@nox.session
def tests(session: nox.Session) -> None:
    """ruff, mypy, import direction and pytest, in one environment, since torch is slow to install."""
    session.install("-e", ".[train,ray,s3,dev]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports", "--no-logo")
    session.run("pytest", *session.posargs)
