from sqlrel.cli.main import main

main()
