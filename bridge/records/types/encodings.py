"""PostgreSQL's server encodings, as Python's codecs."""

from bridge.errors import SetupError
from bridge.records.types import euc

_CODECS = {
    "UTF8": "utf-8",
    # It declares nothing about the bytes. Those that are not UTF-8 stop the bridge.
    "SQL_ASCII": "utf-8",
    "EUC_CN": "gb2312",
    "EUC_JP": euc.PREFIX + "euc_jp",
    "EUC_JIS_2004": euc.PREFIX + "euc_jis_2004",
    "EUC_KR": euc.PREFIX + "euc_kr",
    "KOI8R": "koi8-r",
    "KOI8U": "koi8-u",
    **{f"ISO_8859_{part}": f"iso8859-{part}" for part in range(5, 9)},
    **{f"LATIN{at}": f"iso8859-{part}" for at, part in enumerate((1, 2, 3, 4, 9, 10, 13, 14, 15, 16), 1)},
    **{f"WIN{page}": f"cp{page}" for page in (866, 874, *range(1250, 1259))},
}


def python_encoding(server_encoding: str) -> str:
    try:
        return _CODECS[server_encoding.upper()]
    except KeyError:
        raise SetupError(
            f"The database's encoding is {server_encoding}, which walbridge cannot decode.",
            "Dump the database, and restore it into one that was created with ENCODING 'UTF8'.",
        ) from None
