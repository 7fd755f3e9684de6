"""The Python packages that only the local stack and its downloads use.

`pip install` brings them, and the container images leave them out.
"""

from importlib.util import find_spec

from bridge.errors import SetupError

# The name to import, and the name to install.
LOCAL_ONLY = {"avro": "avro", "pooch": "pooch", "psutil": "psutil", "rattler": "py-rattler"}


def require(purpose: str, *modules: str) -> None:
    if missing := [LOCAL_ONLY[module] for module in modules if find_spec(module) is None]:
        raise SetupError(
            f"{purpose} needs {' and '.join(missing)}, which this installation leaves out.",
            f"Run it outside the container image, or: pip install {' '.join(LOCAL_ONLY.values())}",
        )
