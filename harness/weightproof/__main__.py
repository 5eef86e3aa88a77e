from weightproof.cli import main

main(prog_name="weightproof")
