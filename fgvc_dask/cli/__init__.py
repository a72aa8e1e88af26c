"""The command line. Each command imports its pipeline when it runs, so ``--help`` is quick."""
