"""`python -m tvmscript_cli` is the `tvmscript` command."""

from tvmscript_cli import main

raise SystemExit(main())
