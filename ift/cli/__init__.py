"""The `ift` command. Modules here import the library only inside functions, so help is instant."""

from ift.cli.interruption import interruptible

with interruptible():
    import click

    from ift.cli.census import census
    from ift.cli.d3po import d3po
    from ift.cli.demo import demo
    from ift.cli.detect import detect
    from ift.cli.messages import FriendlyGroup
    from ift.cli.reconstruct import reconstruct
    from ift.cli.resolve import resolve


@click.group(cls=FriendlyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ift")
def main() -> None:
    """Bayesian inference of fields, in any dimension and on the sphere."""


main.add_command(census)
main.add_command(d3po)
main.add_command(demo)
main.add_command(detect)
main.add_command(reconstruct)
main.add_command(resolve)
