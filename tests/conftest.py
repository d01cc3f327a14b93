"""No test, and no process that one starts, touches the user's own cache folder."""

import tempfile

import pytest


def pytest_configure(config):
    # Not a fixture, since some test modules parse and compile as they are imported.
    folder, patch = tempfile.TemporaryDirectory(prefix="tvmscript-cache-"), pytest.MonkeyPatch()
    patch.setenv("XDG_CACHE_HOME", folder.name)
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
