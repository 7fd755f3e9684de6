"""A pytest plugin: which tests share a worker, in what order they start, and which ones `--quick` runs."""

import pytest

# A Spark session costs each worker half a minute, and one worker alone would finish long after the others.
# So there are two: one for these files, and one for every other file that uses Spark, in any folder.
SECOND_SPARK = {
    f"spark/test_{name}.py"
    for name in (
        "load",
        "read_changes",
        "read_outputs",
        "security",
        "source_access",
        "types",
        "verify",
        "verify_types",
    )
}
# Their tests start servers or other programs, or run long. In starting order.
SLOW_FOLDERS = (
    "demo",
    "faults",
    "simulation",
    "differential",
    "unattended",
    "upgrade",
    "guest",
    "e2e",
    "outputs",
    "console",
    "deploy",
    "local",
)
SERVER_FIXTURES = {"stack", "postgres_version", "postgres_with_extensions", "secure_servers", "spark"}
# What `--quick` runs on real servers.
QUICK_FILES = {"e2e/test_pipeline.py", "protocol/test_real_plugins.py"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="the tests that need no server, and a few that do")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file's tests stay together and in order. Long work starts first, so that short work fills the end."""
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)
    fixtures = {}
    for item in items:
        fixtures.setdefault(_file(item), set()).update(item.fixturenames)
    places = {file: _place(file, used) for file, used in fixtures.items()}
    items.sort(key=lambda item: places[_file(item)])
    for item in items:
        item.add_marker(pytest.mark.xdist_group(places[_file(item)][1]))


def _file(item):
    return f"{item.path.parent.name}/{item.path.name}"


def _is_quick(item):
    needs_servers = item.path.parent.name in SLOW_FOLDERS or SERVER_FIXTURES.intersection(item.fixturenames)
    return _file(item) in QUICK_FILES or not needs_servers


def _place(file, fixtures):
    """The file's rank in the starting order, and its group."""
    # One of Spark's tests needs the secure servers too, and they are costly to start twice.
    if "secure_servers" in fixtures or ("spark" in fixtures and file in SECOND_SPARK):
        return -1, "spark-2"
    if "spark" in fixtures:
        return -1, "spark-1"
    folder = file.partition("/")[0]
    if folder in SLOW_FOLDERS:
        return SLOW_FOLDERS.index(folder), file
    return len(SLOW_FOLDERS) + fixtures.isdisjoint(SERVER_FIXTURES), file
