"""The parts of the build that pyproject.toml cannot express."""

from glob import glob

from setuptools import Extension, find_packages, setup

setup(
    # The top-level schemas/ folder is installed as bridge/schemas/.
    packages=[*find_packages(include=["bridge", "bridge.*"]), "bridge.schemas"],
    package_dir={"bridge.schemas": "schemas"},
    package_data={"": ["py.typed", "*.pyi", "*.avsc", "*.lock", "*.properties", "**/*.sql", "static/*"]},
    include_package_data=False,
    ext_modules=[
        Extension(
            name,
            [name.replace(".", "/") + ".pyx"],
            depends=sorted(glob(name.rpartition(".")[0].replace(".", "/") + "/*.pxi")),
            extra_compile_args=["-O3"],
            # With no compiler the install still succeeds, and the plain Python twins take over.
            optional=True,
        )
        for name in ("bridge.records._compiled", "bridge.postgres._copy_data", "bridge.kafka._enqueue")
    ],
)
