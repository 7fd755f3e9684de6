"""The parts of the build that pyproject.toml cannot express."""

from glob import glob

from setuptools import Extension, find_packages, setup

setup(
    # The top-level schemas/ folder is installed as bridge/schemas/.
    packages=[*find_packages(include=["bridge", "bridge.*"]), "bridge.schemas"],
    package_dir={"bridge.schemas": "schemas"},
    package_data={"": ["py.typed", "*.pyi", "*.avsc", "*.lock", "*.properties", "**/*.sql"]},
    include_package_data=False,
    ext_modules=[
        Extension(
            "bridge.records._compiled",
            ["bridge/records/_compiled.pyx"],
            depends=sorted(glob("bridge/records/*.pxi")),
            extra_compile_args=["-O3"],
            # With no compiler the install still succeeds, and the Python transcoder takes over.
            optional=True,
        )
    ],
)
