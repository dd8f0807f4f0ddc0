from ift.cli import main

main(prog_name="ift")
