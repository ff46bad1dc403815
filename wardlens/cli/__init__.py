"""The `wardlens` command. Each command imports what is heavy only when it runs."""

import sys

import typer

from ehrcohort.errors import WardlensError, plain_message
from wardlens.cli import answers, download, evaluation, export, records, serving, training
from wardlens.cli.terminal import printable

app = typer.Typer(
    help="Explains two clinical models, patient by patient. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    # Pretty tracebacks print local variables, which hold records.
    pretty_exceptions_enable=False,
)
app.command()(serving.serve)
app.command("import")(records.import_records)
app.command()(training.train)
app.command()(evaluation.evaluate)
app.command()(records.show)
app.command()(answers.recommend)
app.command()(answers.predict)
app.command()(export.export)
app.command()(records.simulate)
app.command()(download.download)
app.command()(records.rules)


def main() -> None:
    try:
        app()
    except (WardlensError, OSError) as error:
        sys.exit(printable(plain_message(error) or str(error)))
