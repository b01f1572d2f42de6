"""`python -m acir`."""

from acir.cli.main import main

main()
