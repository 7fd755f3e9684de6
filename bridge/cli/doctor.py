"""`walbridge doctor`."""

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def doctor(config_file: ConfigFile = DEFAULT_CONFIG) -> None:
    """Check every precondition, and print the remedy for each that fails."""
    config = configure(config_file)

    from bridge.runtime.doctor import examine

    heading, levels = "", []
    for part, finding in examine(config):
        if part != heading:
            heading = part
            typer.secho(part, bold=True)
        levels.append(finding.level)
        first, *rest = finding.lines
        typer.echo(f"  {typer.style(f'{finding.level:7}', fg=_COLOURS[finding.level])} {first}")
        for line in rest:
            typer.echo(f"  {'':7} {line}")
    typer.echo(f"{levels.count('failed')} failed, {levels.count('warning')} warning(s).")
    raise typer.Exit(1 if "failed" in levels else 0)
