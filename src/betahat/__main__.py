from betahat.cli.main import run

run()
