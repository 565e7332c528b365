from tokmill.cli.main import main

main()
