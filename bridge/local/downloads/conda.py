"""Programs from conda-forge, installed into the cache without conda."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from bridge.errors import SetupError
from bridge.local.downloads.cache import cache_folder, fill_once, say
from bridge.local.downloads.packages import require

CHANNEL = "conda-forge"


def environment(specs: Sequence[str], parent: Path | None = None) -> Path:
    """The prefix of an environment that holds `specs`, such as "etcd=3.6.5"."""
    digest = hashlib.sha256(" ".join(specs).encode()).hexdigest()[:8]
    name = re.sub(r"[^\w.]+", "-", specs[0])
    prefix = (parent or cache_folder()) / "conda" / f"{name}-{digest}"
    return fill_once(prefix, lambda folder: _install(specs, folder))


def _install(specs: Sequence[str], prefix: Path) -> None:
    require(f"Fetching {specs[0]}", "rattler")
    import rattler

    async def solve_and_install() -> None:
        downloads = prefix.parent / "downloads"
        records = await rattler.solve(
            [CHANNEL],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        say(f"  {len(records)} packages, {sum(record.size or 0 for record in records) >> 20} MiB")
        # The installer checks each package against the SHA-256 in the channel's index.
        await rattler.install(records, prefix, cache_dir=downloads / "packages")

    wanted = ", ".join(specs)
    say(f"Fetching {wanted} from {CHANNEL}")
    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's exceptions share no base class
        reason = " ".join(str(error).split())[:300]
        raise SetupError(
            f"Cannot fetch {wanted} from {CHANNEL}: {reason}",
            f"Check that this machine can reach {CHANNEL}, directly or through HTTPS_PROXY.",
        ) from None
