from crlmaze.cli import main

main()
